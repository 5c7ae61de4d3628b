package async

import (
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/operatorstate"
	"github.com/weirstream/weir/taskmanager/task"
)

// StateName is the name of every MapAsync's state.
const StateName = "calls"

func (q *queue[In, Out]) save() (*weirpb.OperatorState, error) {
	saved := &weirpb.OperatorState{}
	for _, c := range q.calls {
		// An earlier checkpoint may share the item, but then it has its key already.
		if c.key != nil && c.stored.ShownKey == "" {
			c.stored.ShownKey = task.ValidText(c.key())
		}
		saved.Items = append(saved.Items, c.stored)
	}
	return saved, nil
}

func (q *queue[In, Out]) restore(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
	// After a rescale, later records could overtake a saved record that has no lane.
	rescaled := len(subtasks) != q.op.Place.Parallelism
	if q.config.Ordered && rescaled && q.op.Origin.Periodic && slices.ContainsFunc(operatorstate.AllItems(subtasks), lacksLane) {
		return task.Fatal(fmt.Errorf("the checkpoint holds calls that keep their order only at parallelism %d: run the job at that, and then rescale it", len(subtasks)))
	}
	share := q.shareOf(subtasks)
	q.restored = len(share)
	return operatorstate.Decode(q.config.Records, declared, share, func(stored *weirpb.OperatorState_Item, record In) error {
		var key func() string
		if stored.ShownKey != "" {
			key = stored.GetShownKey
		}
		return q.enqueue(record, stored.GetLatest(), laneOf(stored), key, eventtime.Start())
	})
}

// shareOf returns the saved records that belong to this subtask now. Each goes
// where the later records of its lane will go, so that they cannot overtake it.
func (q *queue[In, Out]) shareOf(subtasks []*weirpb.OperatorState) (share []*weirpb.OperatorState_Item) {
	lanes, place := q.op.Lanes(), q.op.Place
	for old, saved := range subtasks {
		for _, stored := range saved.GetItems() {
			own := old%place.Parallelism == place.Index
			if lanes != nil && !lacksLane(stored) {
				own = lanes.OwnsLane(laneOf(stored))
			}
			if own {
				share = append(share, stored)
			}
		}
	}
	return share
}

func laneOf(stored *weirpb.OperatorState_Item) task.Lane {
	return task.Lane{Name: string(stored.Key), Index: stored.Index}
}

func lacksLane(stored *weirpb.OperatorState_Item) bool { return len(stored.Key) == 0 }
