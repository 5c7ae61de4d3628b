package snapshot

import (
	"bytes"
	"context"
	"iter"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/stateread"
)

// KeyState returns what a keyed value, list or map holds for an encoded key, as a read of a running job would.
func (r *Reader) KeyState(ctx context.Context, name string, key []byte) (*weirpb.KeyState, *weirpb.StateTypes, error) {
	target, err := stateread.Find(r.snap.Plan, name)
	if err != nil {
		return nil, nil, err
	}
	operator, group := r.snap.Plan.Operator(target.Operator), int(keygroup.Of(key))
	held := &weirpb.KeyState{}
	for it, err := range r.view(operator, operator.State(target.State)).items(ctx, keygroup.Range{Start: group, End: group + 1}) {
		if err != nil {
			return nil, nil, err
		}
		if bytes.Equal(it.key, key) {
			held.Entries = append(held.Entries, stateread.NewEntry(it.mapKey, it.value, it.expires))
		}
	}
	return held, target.Types, nil
}

// EntriesOf yields the entries in a running job's answer for one key, which must be in JSON.
func EntriesOf(state string, kind weirpb.State_Kind, held *weirpb.KeyState) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for i, read := range held.Entries {
			e := Entry{Address: Address{State: state, Key: held.Key, MapKey: read.MapKey}, Value: read.Value}
			if kind == weirpb.State_LIST {
				e.Index = new(i)
			}
			if read.ExpiresMicros != nil {
				e.Expires = formatMicros(*read.ExpiresMicros)
			}
			if !yield(e, nil) {
				return
			}
		}
	}
}
