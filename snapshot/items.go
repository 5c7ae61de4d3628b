package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/scan"
)

// A view is one state of a snapshot, with its schemas.
type view struct {
	*weirpb.State
	reader   *Reader
	operator *plan.Operator
	name     string
	subtasks []*weirpb.OperatorSnapshot
	// Each schema is nil if the state has no such part. A broadcast row's key is its key.
	key, mapKey, value *codec.Schema
	// scratch is the buffer in which an entry's JSON is built. If reuses is set, the entry points into the buffer,
	// and is valid only until the next entry.
	scratch []byte
	reuses  bool
	// plain asks for JSON that is only to be read, and need not parse back to the same bytes.
	plain bool
}

// views returns the states that a selector names: "operator/state", all of an
// operator by its id, or all of the snapshot by the empty string.
func (r *Reader) views(selector string) ([]*view, error) {
	var views []*view
	var names []string
	for _, operator := range r.snap.Plan.Operators {
		for _, state := range operator.States {
			name := plan.StateName(operator.Id, state.Name)
			names = append(names, name)
			if selector == "" || selector == operator.Id || selector == name {
				views = append(views, r.view(operator, state))
			}
		}
	}
	if len(views) == 0 && selector != "" {
		return nil, fmt.Errorf("no state is named %q; %s", selector, plan.Holding(names))
	}
	return views, nil
}

func (r *Reader) view(operator *plan.Operator, state *weirpb.State) *view {
	parse := func(text string) *codec.Schema {
		schema, _ := codec.ParseSchema(text) // Open has checked those that are not empty.
		return schema
	}
	v := &view{State: state, reader: r, operator: operator, name: plan.StateName(operator.Id, state.Name), value: parse(state.ValueSchema)}
	_, v.subtasks = r.snap.Operator(operator.Id)
	switch {
	case state.Kind == weirpb.State_BROADCAST:
		v.key = parse(state.MapKeySchema)
	case plan.ByOperatorKey(state.Kind):
		v.key, v.mapKey = parse(operator.KeySchema), parse(state.MapKeySchema)
	}
	return v
}

// An item is an entry of any kind of state, as it is stored.
type item struct {
	group              uint16
	key, mapKey, value []byte
	// index counts the elements of one key's list, the splits of one name, or the items of a state with no keys.
	index   int
	expires int64
	subtask int
	// saved is nil for keyed state.
	saved *weirpb.OperatorState_Item
}

// compare orders items as snapshots do, and the same at any parallelism.
func (a *item) compare(b *item) int {
	return cmp.Or(
		cmp.Compare(a.group, b.group), cmp.Compare(len(a.key), len(b.key)), bytes.Compare(a.key, b.key),
		bytes.Compare(a.mapKey, b.mapKey), cmp.Compare(a.index, b.index))
}

// items yields the state's items in order, each valid until the next. Keyed
// state outside the given groups is not read.
func (v *view) items(ctx context.Context, groups keygroup.Range) iter.Seq2[*item, error] {
	if plan.InBackend(v.Kind) {
		return v.keyedItems(ctx, groups)
	}
	return func(yield func(*item, error) bool) {
		for _, it := range v.operatorItems() {
			if !yield(it, nil) {
				return
			}
		}
	}
}

func (v *view) keyedItems(ctx context.Context, groups keygroup.Range) iter.Seq2[*item, error] {
	return func(yield func(*item, error) bool) {
		for subtask, saved := range v.subtasks {
			it := item{index: -1, subtask: subtask}
			for live, err := range v.reader.live(ctx, saved.GetKeyed(), []*weirpb.State{v.State}, groups) {
				if err != nil {
					yield(nil, err)
					return
				}
				it.index++
				if v.Kind != weirpb.State_LIST || !bytes.Equal(it.key, live.Address.Key) {
					it.index, it.key = 0, append(it.key[:0], live.Address.Key...)
				}
				it.group, it.mapKey, it.value, it.expires = live.Address.Group, mapKeyOf(live), live.Value, live.Expires
				if !yield(&it, nil) {
					return
				}
			}
		}
	}
}

// mapKeyOf leaves out a list's positions, which depend on the history of the job.
func mapKeyOf(live *scan.Live) []byte {
	if live.State.Kind == weirpb.State_MAP {
		return live.Address.Sub
	}
	return nil
}

func (v *view) operatorItems() (items []*item) {
	for subtask, share := range v.subtasks {
		for _, saved := range itemsOf(share, v.Name) {
			it := &item{key: saved.Key, value: saved.Value, expires: entries.Never, subtask: subtask, saved: saved}
			if v.positional() {
				it.index, it.key = len(items), nil
			} else if v.Kind == weirpb.State_SPLITS {
				it.index = int(saved.Index)
			}
			items = append(items, it)
		}
	}
	slices.SortStableFunc(items, (*item).compare)
	return items
}

// positional reports whether the state's items have no keys, and so are told apart only by their index.
func (v *view) positional() bool {
	return v.Kind == weirpb.State_OPERATOR_LIST || v.Kind == weirpb.State_UNION_LIST || v.Kind == weirpb.State_RAW
}

func (v *view) isTimer() bool {
	return v.Kind == weirpb.State_EVENT_TIMER || v.Kind == weirpb.State_WALL_TIMER
}

// keySchema is the view's key, or the name of a split. It is nil if the state has neither.
func (v *view) keySchema() *codec.Schema {
	if v.Kind == weirpb.State_SPLITS {
		return splitName.Schema()
	}
	return v.key
}

// damaged returns a [checkpoint.DamageError] that names the file that holds an item.
func (v *view) damaged(it *item, reason error) error {
	reason = fmt.Errorf("state %s: %w", v.name, reason)
	saved := v.subtasks[it.subtask]
	if files := saved.GetKeyed().GetFiles(); it.saved == nil && len(files) > 1 {
		return damaged(files[0], fmt.Errorf("in it or a file after it, %w", reason))
	} else if it.saved == nil {
		return damaged(files[0], reason)
	}
	snap := v.reader.snap
	part := slices.IndexFunc(snap.Parts, func(p *weirpb.Part) bool { return slices.Contains(p.Operators, saved) })
	return damaged(snap.Manifest.Parts[part], reason)
}
