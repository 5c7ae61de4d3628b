package source

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/operatorstate"
	"github.com/weirstream/weir/taskmanager/task"
)

// StateName is the name of every source's state.
const StateName = "splits"

// declarePositions makes the splits and their positions part of every checkpoint.
func (d *driver[T, P]) declarePositions() {
	d.op.Parts.States = append(d.op.Parts.States, task.State{State: d.Positions.Describe(weirpb.State_SPLITS), Restore: d.restore, Save: d.save})
	if listen := d.Reader.Checkpointed; listen != nil {
		d.op.Hooks.Saved = func(c *task.Checkpoint) {
			known := d.known()
			c.Then(func() { listen(known) })
		}
	}
}

func (d *driver[T, P]) save() (*weirpb.OperatorState, error) {
	saved := &weirpb.OperatorState{Ended: d.hadEnded || d.rules.Ended()}
	for id, sp := range d.splits {
		position, err := d.Positions.Codec.Append(nil, &sp.position)
		if err != nil {
			return nil, err
		}
		item := &weirpb.OperatorState_Item{Key: []byte(id.Name), Index: uint32(id.Index), Value: position, Finished: sp.Finished}
		if sp.Latest != eventtime.NoWatermark {
			item.Latest, item.LatestChecked = new(sp.Latest), true
		}
		saved.Items = append(saved.Items, item)
	}
	return saved, nil
}

func (d *driver[T, P]) restore(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
	d.restored = true
	d.hadEnded = !slices.ContainsFunc(subtasks, func(saved *weirpb.OperatorState) bool { return !saved.GetEnded() })
	return operatorstate.Decode(d.Positions, declared, operatorstate.AllItems(subtasks), func(item *weirpb.OperatorState_Item, position P) error {
		id := eventtime.SplitID{Name: string(item.Key), Index: int(item.Index)}
		d.lister.restored = append(d.lister.restored, Split[P]{Name: id.Name, Index: id.Index, Position: position, Finished: item.Finished})
		if !d.owns(id) {
			d.rules.RestoreOther(id)
			return nil
		}
		latest := eventtime.NoWatermark
		if item.Latest != nil {
			latest = d.rules.RestoredLatest(*item.Latest, item.LatestChecked, d.op.Present(), d.op.Origin.RewindTo)
		}
		d.splits[id] = &split[T, P]{Split: d.rules.Restore(id, latest, item.Finished), position: position}
		return nil
	})
}
