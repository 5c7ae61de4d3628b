package snapshot

import (
	"context"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/scan"
)

// Size measures a state alike on every backend.
type Size struct {
	// Entries counts live values, list elements, map entries, timers or splits.
	Entries int64 `json:"entries"`
	// Bytes is the size of their encoded keys and values.
	Bytes int64 `json:"bytes"`
}

func (s *Size) add(key, mapKey, value []byte) {
	s.Entries++
	s.Bytes += int64(len(key) + len(mapKey) + len(value))
}

// Sizes measures every state of a snapshot, by "operator/state". It reads all
// of the keyed state, one subtask at a time, through a folder within scratch.
func Sizes(ctx context.Context, s storage.Storage, snap *checkpoint.Snapshot, scratch string) (map[string]Size, error) {
	r, err := newReader(scratch)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	r.snap = snap
	r.readFrom(s)
	return r.sizes(ctx)
}

func (r *Reader) sizes(ctx context.Context) (map[string]Size, error) {
	byName := make(map[string]Size)
	for _, operator := range r.snap.Plan.Operators {
		sizes := make(map[*weirpb.State]*Size)
		for _, state := range operator.States {
			sizes[state] = new(Size)
		}
		_, subtasks := r.snap.Operator(operator.Id)
		for _, saved := range subtasks {
			for state, size := range sizes {
				for _, item := range itemsOf(saved, state.Name) {
					size.add(item.Key, nil, item.Value)
				}
			}
			if saved.GetKeyed() == nil {
				continue
			}
			err := r.drain(ctx, saved, func(live *scan.Live) error {
				sizes[live.State].add(live.Address.Key, mapKeyOf(live), live.Value)
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		for state, size := range sizes {
			byName[plan.StateName(operator.Id, state.Name)] = *size
		}
	}
	return byName, nil
}

// itemsOf returns what one subtask saved of an operator state.
func itemsOf(saved *weirpb.OperatorSnapshot, state string) []*weirpb.OperatorState_Item {
	for _, share := range saved.GetStates() {
		if share.Name == state {
			return share.Items
		}
	}
	return nil
}
