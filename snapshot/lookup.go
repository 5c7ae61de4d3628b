package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
)

// Lookup is [Reader.Entries] for one key, and reads only the subtask that owns it. A string key is given as it
// is, so any quotes are part of it. Other keys are JSON.
//
// States whose keys are of another type are passed over. But if nothing is found, and the key fits none of the
// chosen keyed operators, that is an error and not an absence.
func (r *Reader) Lookup(ctx context.Context, selector, key string) iter.Seq2[Entry, error] {
	return r.lookup(ctx, selector, func(s *codec.Schema) ([]byte, error) { return s.ParseKey(key) })
}

// LookupJSON is [Reader.Lookup] for a key that is JSON whatever its type, as in an [Entry].
func (r *Reader) LookupJSON(ctx context.Context, selector, key string) iter.Seq2[Entry, error] {
	return r.lookup(ctx, selector, func(s *codec.Schema) ([]byte, error) { return s.ParseKeyJSON(nil, []byte(key)) })
}

// splitName encodes the keys of a source's state. A string is a valid key, so there is no error.
var splitName, _ = codec.KeyFor[string]()

func (r *Reader) lookup(ctx context.Context, selector string, encode func(*codec.Schema) ([]byte, error)) iter.Seq2[Entry, error] {
	return stream(func(emit func(Entry) error) error {
		views, err := r.views(selector)
		if err != nil {
			return err
		}
		// keyed is about the states that are divided by their operator's key, and others about tables and sources.
		var keyed, others struct {
			searched bool
			misfit   error
		}
		found := false
		for _, v := range views {
			schema, outcome := v.keySchema(), &others
			if plan.ByOperatorKey(v.Kind) {
				outcome = &keyed
			}
			if schema == nil {
				continue
			}
			encoded, err := encode(schema)
			if err != nil {
				outcome.misfit = fmt.Errorf("state %s: %w", v.name, err)
				continue
			}
			outcome.searched, v.plain = true, true
			group := int(keygroup.Of(encoded))
			wanted := func(it *item) bool { return bytes.Equal(it.key, encoded) }
			err = v.emit(ctx, keygroup.Range{Start: group, End: group + 1}, wanted, func(e Entry) error {
				found = true
				return emit(e)
			})
			if err != nil {
				return err
			}
		}
		if found || keyed.searched || others.searched && keyed.misfit == nil {
			return nil
		}
		return cmp.Or(keyed.misfit, others.misfit, fmt.Errorf("%q has no state with keys", selector))
	})
}
