package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/entries"
)

// Address says where in a snapshot an entry is.
type Address struct {
	// State is "operator/state".
	State string `json:"state"`
	// Key is the operator's key, a broadcast row's key or a split's name.
	Key    json.RawMessage `json:"key,omitempty"`
	MapKey json.RawMessage `json:"map_key,omitempty"`
	// Index is an element's place in its list, or a split's among those of its name.
	Index *int `json:"index,omitempty"`
}

// Entry is one value, list element, map entry, timer, table row or source position.
type Entry struct {
	Address
	// Subtask is set for state that belongs to a subtask, rather than to a key.
	Subtask *int `json:"subtask,omitempty"`
	// Value is a time for a timer, and base64 for raw state.
	Value   json.RawMessage `json:"value"`
	Expires string          `json:"expires,omitempty"`
	// Finished and Latest say whether a split was read to its end, and its latest event time.
	Finished bool   `json:"finished,omitempty"`
	Latest   string `json:"latest,omitempty"`
	// Lane is set for a record that waits in a MapAsync, and must keep its order among those of a split or key group.
	Lane *Lane `json:"lane,omitempty"`
}

// Lane names the records among which a saved record keeps its order.
type Lane struct {
	Name  json.RawMessage `json:"name"`
	Index uint32          `json:"index"`
	// Key is the record's key, as messages show it.
	Key string `json:"key,omitempty"`
}

// Entries yields the entries of the states that a selector names:
// "operator/state", an operator's id, or the empty string for all. Their order
// is the same on every backend and at any parallelism. An error ends the stream.
// Values are exact JSON, which parses back to the stored bytes.
func (r *Reader) Entries(ctx context.Context, selector string) iter.Seq2[Entry, error] {
	return r.entries(ctx, selector, false)
}

// Dump writes each of [Reader.Entries] as a line of JSON.
func (r *Reader) Dump(ctx context.Context, selector string, w io.Writer) error {
	return WriteLines(w, r.entries(ctx, selector, true))
}

func (r *Reader) entries(ctx context.Context, selector string, reuses bool) iter.Seq2[Entry, error] {
	return stream(func(emit func(Entry) error) error {
		views, err := r.views(selector)
		for i := 0; i < len(views) && err == nil; i++ {
			views[i].reuses = reuses
			err = views[i].emit(ctx, allGroups, func(*item) bool { return true }, emit)
		}
		return err
	})
}

var errStopped = errors.New("the caller wants no more")

// stream turns a function that emits values, and returns any error from emit, into a sequence.
func stream[T any](produce func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := produce(func(v T) error {
			if !yield(v, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			var zero T
			yield(zero, err)
		}
	}
}

func (v *view) emit(ctx context.Context, groups keygroup.Range, wanted func(*item) bool, emit func(Entry) error) error {
	for it, err := range v.items(ctx, groups) {
		if err != nil {
			return err
		}
		if !wanted(it) {
			continue
		}
		e, err := v.entry(it)
		if err == nil {
			err = emit(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entry decodes an item. The result shares no memory with it.
func (v *view) entry(it *item) (e Entry, err error) {
	v.scratch = v.scratch[:0]
	e.Address, err = v.address(it)
	if err == nil {
		e.Value, err = v.valueJSON(it.value)
	}
	if err != nil {
		return Entry{}, v.damaged(it, err)
	}
	if v.positional() {
		e.Subtask = new(it.subtask)
	}
	if v.Kind == weirpb.State_OPERATOR_LIST && len(it.saved.Key) > 0 {
		e.Lane = &Lane{Index: it.saved.Index, Key: it.saved.ShownKey}
		e.Lane.Name, _ = splitName.Schema().AppendKeyJSON(nil, it.saved.Key) // Any bytes are a string.
	}
	if it.expires != entries.Never {
		e.Expires = formatMicros(it.expires)
	}
	e.Finished = it.saved.GetFinished()
	if it.saved != nil && it.saved.Latest != nil && *it.saved.Latest != math.MinInt64 {
		e.Latest = formatMicros(*it.saved.Latest)
	}
	return e, nil
}

func (v *view) address(it *item) (a Address, err error) {
	a.State = v.name
	if schema := v.keySchema(); schema != nil {
		a.Key, err = v.takeJSON(schema.AppendKeyJSON(v.scratch, it.key))
	}
	if v.mapKey != nil && err == nil {
		a.MapKey, err = v.takeJSON(v.mapKey.AppendKeyJSON(v.scratch, it.mapKey))
	}
	if v.Kind == weirpb.State_LIST || v.Kind == weirpb.State_SPLITS || v.positional() {
		a.Index = new(it.index)
	}
	return a, err
}

func (v *view) valueJSON(value []byte) (json.RawMessage, error) {
	switch {
	case v.isTimer():
		at, n := binary.Varint(value)
		if n <= 0 || n != len(value) {
			return nil, errors.New("a timer's time is malformed")
		}
		return json.Marshal(formatMicros(at))
	case v.value == nil:
		return json.Marshal(append([]byte{}, value...))
	}
	if v.plain {
		return v.takeJSON(v.value.AppendJSON(v.scratch, value))
	}
	return v.takeJSON(v.value.AppendExactJSON(v.scratch, value))
}

// takeJSON is given the scratch buffer with JSON appended to it, and returns that JSON. The result is a copy,
// unless the view reuses its buffer.
func (v *view) takeJSON(longer []byte, err error) (json.RawMessage, error) {
	text := longer[len(v.scratch):]
	if v.reuses {
		v.scratch = longer
		return text, err
	}
	v.scratch = longer[:0]
	return bytes.Clone(text), err
}

func formatMicros(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }

// Check verifies every file, decodes every entry by its schema, and returns the number of entries.
func (r *Reader) Check(ctx context.Context) (count int64, err error) {
	views, err := r.views("")
	if err == nil {
		err = verifyFiles(ctx, r.storage, dataFiles(r.snap))
	}
	if err != nil {
		return 0, err
	}
	for _, v := range views {
		for it, err := range v.items(ctx, allGroups) {
			if err == nil {
				_, err = v.entry(it)
			}
			if err == nil && plan.InBackend(v.Kind) && keygroup.Of(it.key) != it.group {
				err = v.damaged(it, fmt.Errorf("the key %q is not of group %d", it.key, it.group))
			}
			if err != nil {
				return 0, err
			}
			count++
		}
	}
	return count, nil
}
