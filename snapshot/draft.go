package snapshot

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/entries"
)

// sortMemory is how many bytes of keyed changes a draft holds before it writes them to a file.
const sortMemory = 64 << 20

// A Draft gathers changes to the states of a snapshot, and checks each against the schemas that the snapshot
// stores. [Draft.Finish] turns it into an [Edit]. After any error the draft must be thrown away.
//
// It keeps keyed changes in the scratch folder of its reader, which must stay open.
type Draft struct {
	reader *Reader
	// patches has one for each state that was named, in that order.
	patches      []*draftPatch
	byName       map[string]*draftPatch
	sorter       *entries.Sorter
	erasedGroups []uint32
	erasedKeys   []*weirpb.ErasedKey
	// puts counts the entries that the draft puts.
	puts int64
	// entry and key are buffers for the change that is being encoded.
	entry entries.Entry
	key   []byte
}

// A draftPatch is the changes to one state.
type draftPatch struct {
	*view
	stored *weirpb.Patch
	// number is the patch's place in the draft. In the sorter it takes the place of the state's name.
	number uint16
	items  []draftItem
}

// NewDraft returns a draft that changes nothing yet.
func (r *Reader) NewDraft() *Draft {
	return &Draft{reader: r, byName: map[string]*draftPatch{}, sorter: entries.NewSorter(r.scratch, sortMemory)}
}

func (d *Draft) patchOf(v *view) *draftPatch {
	if d.byName[v.name] == nil {
		p := &draftPatch{view: v, number: uint16(len(d.patches)), stored: &weirpb.Patch{Operator: v.operator.Id, KeySchema: v.operator.KeySchema, State: v.State}}
		d.patches, d.byName[v.name] = append(d.patches, p), p
	}
	return d.byName[v.name]
}

// patchNamed returns the patch of "operator/state", or of the only state of an operator.
func (d *Draft) patchNamed(selector string) (*draftPatch, error) {
	if p := d.byName[selector]; p != nil {
		return p, nil
	}
	views, err := d.reader.views(selector)
	switch {
	case err != nil:
		return nil, err
	case len(views) != 1 || selector == "":
		var names []string
		for _, v := range views {
			names = append(names, v.name)
		}
		return nil, fmt.Errorf("name one state, as operator/state; %s", plan.Holding(names))
	}
	d.byName[selector] = d.patchOf(views[0])
	return d.byName[selector], nil
}

// A Target names what one key holds, as a person types it.
type Target struct {
	// State is "operator/state", an operator's id, or the empty string for all states.
	State string
	// Key and MapKey are as for [Reader.Lookup]. If JSON is set, they are as for [Reader.LookupJSON].
	Key    string
	MapKey *string
	JSON   bool
	// Index tells apart the splits of one name.
	Index *int
}

func (t Target) encode(schema *codec.Schema, text string) ([]byte, error) {
	if t.JSON {
		return schema.ParseKeyJSON(nil, []byte(text))
	}
	return schema.ParseKey(text)
}

// asJSON returns the JSON of a typed key.
func (t Target) asJSON(schema *codec.Schema, text string) (json.RawMessage, error) {
	if schema == nil {
		return nil, errors.New("it has no such keys")
	}
	key, err := t.encode(schema, text)
	if err != nil {
		return nil, err
	}
	return schema.AppendKeyJSON(nil, key)
}

// Set gives a key a value in one state. The value is JSON, though a string or a time needs no quotes. For a
// list it is an array, which takes the place of the key's whole list.
func (d *Draft) Set(ctx context.Context, t Target, value string) error {
	p, err := d.patchNamed(t.State)
	if err != nil {
		return err
	}
	return p.blame(d.set(ctx, p, t, value))
}

func (d *Draft) set(ctx context.Context, p *draftPatch, t Target, value string) (err error) {
	e := &Entry{Address: Address{Index: t.Index}, Value: []byte(value)}
	e.Key, err = t.asJSON(p.keySchema(), t.Key)
	if err == nil && t.MapKey != nil {
		e.MapKey, err = t.asJSON(p.mapKey, *t.MapKey)
	}
	if err != nil {
		return err
	}
	if p.Kind == weirpb.State_LIST {
		return d.setList(ctx, p, t, e)
	}
	if _, notJSON := p.parseValue(nil, e.Value); notJSON != nil {
		e.Value, _ = splitName.Schema().AppendKeyJSON(nil, e.Value) // Any bytes are a string.
		if _, notText := p.parseValue(nil, e.Value); notText != nil {
			return notJSON
		}
	}
	return d.put(ctx, p, e, 1)
}

func (d *Draft) setList(ctx context.Context, p *draftPatch, t Target, e *Entry) error {
	var elements []json.RawMessage
	if json.Unmarshal(e.Value, &elements) != nil || t.Index != nil {
		return errors.New("it is a list, so give all its elements as a JSON array, and no index")
	}
	if len(elements) == 0 {
		return d.Delete(ctx, t)
	}
	for i, element := range elements {
		e.Value = element
		if err := d.put(ctx, p, e, int64(i+1)); err != nil {
			return fmt.Errorf("element %d: %w", i+1, err)
		}
	}
	return nil
}

// Delete removes what a key holds in one state, or in all the states of an operator. With a map key it removes
// only that entry of one map.
func (d *Draft) Delete(ctx context.Context, t Target) error {
	if t.MapKey == nil {
		_, err := d.removeKey(ctx, t, (*view).keySchema)
		return err
	}
	p, err := d.patchNamed(t.State)
	if err != nil {
		return err
	}
	if p.mapKey == nil {
		return p.blame(errors.New("it is no map"))
	}
	key, err := t.encode(p.key, t.Key)
	mapKey, mapErr := t.encode(p.mapKey, *t.MapKey)
	if err := cmp.Or(err, mapErr); err != nil {
		return p.blame(err)
	}
	return d.sorter.Add(ctx, &entries.Entry{Op: entries.Delete, Key: append(p.sortKey(nil, key), mapKey...)}, 1)
}

// Erase removes a key from each chosen state whose keys it fits, which leaves out the splits of sources. An operator
// that is chosen whole also loses the key's records in flight. The edit reports other unfinished work that may hold the key.
func (d *Draft) Erase(ctx context.Context, t Target) error {
	groups, err := d.removeKey(ctx, t, func(v *view) *codec.Schema { return v.key })
	if err != nil {
		return err
	}
	d.erasedGroups = append(d.erasedGroups, groups...)
	for _, operator := range d.reader.snap.Plan.Operators {
		if operator.KeySchema == "" || t.State != "" && t.State != operator.Id {
			continue
		}
		schema, _ := codec.ParseSchema(operator.KeySchema) // Open has checked it.
		if key, misfit := t.encode(schema, t.Key); misfit == nil {
			d.erasedKeys = append(d.erasedKeys, &weirpb.ErasedKey{Operator: operator.Id, KeySchema: operator.KeySchema, Key: key})
			d.erasedGroups = append(d.erasedGroups, uint32(keygroup.Of(key)))
		}
	}
	return nil
}

// removeKey removes a key from the chosen states that it fits, and returns its group in each. It fails if there are none.
func (d *Draft) removeKey(ctx context.Context, t Target, schemaOf func(*view) *codec.Schema) (groups []uint32, err error) {
	views, err := d.reader.views(t.State)
	if err != nil {
		return nil, err
	}
	var misfit error
	for _, v := range views {
		if schemaOf(v) == nil {
			continue
		}
		key, err := t.encode(schemaOf(v), t.Key)
		if err != nil {
			misfit = cmp.Or(misfit, v.blame(err))
			continue
		}
		groups = append(groups, uint32(keygroup.Of(key)))
		if p := d.patchOf(v); !plan.InBackend(v.Kind) {
			p.stored.RemovedKeys = append(p.stored.RemovedKeys, key)
		} else if err := d.sorter.Add(ctx, &entries.Entry{Op: entries.Clear, Key: p.sortKey(nil, key)}, 1); err != nil {
			return nil, err
		}
	}
	if groups == nil {
		return nil, cmp.Or(misfit, errors.New("none of the chosen states has keys"))
	}
	slices.Sort(groups)
	return slices.Compact(groups), nil
}

// sortKey appends the address of a key's entries, with the patch's number in the place of the state's name.
func (p *draftPatch) sortKey(dst, key []byte) []byte {
	return entries.AppendGroupAndKey(binary.BigEndian.AppendUint16(dst, p.number), keygroup.Of(key), key)
}

// blame names the state in an error, if there is one.
func (v *view) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("state %s: %w", v.name, err)
}
