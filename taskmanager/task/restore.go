package task

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
)

// restore gives every operator its share of the snapshot, whatever parallelism that was taken at.
func (t *Task) restore() {
	t.stopped, t.time.restored = t.Restore.final(), t.highestRestoredWatermark()
	for _, o := range t.operators {
		stored, subtasks := t.Restore.Snapshot.Operator(o.ID)
		o.Call(func() error { return o.restoreCommits(subtasks) })
		if t.stopped {
			o.Call(func() error { return o.restoreStates(stored, subtasks) })
			continue
		}
		o.Call(func() error { return o.restoreTable(stored, subtasks) })
		o.Call(func() error { return o.restoreStates(stored, subtasks) })
		o.Call(func() error { return o.restoreInFlight(subtasks) })
	}
}

func (o *Operator) restoreTable(stored *weirpb.Operator, subtasks []*weirpb.OperatorSnapshot) error {
	if o.Table == nil {
		return nil
	}
	from := state.Source{Operator: stored, Copies: o.Restore.Copies, SameRun: o.Restore.SameRun, RewindTo: o.Restore.RewindTo}
	for _, s := range stored.GetStates() {
		if o.dropped(s.Name) {
			from.Dropped = append(from.Dropped, s.Name)
		}
	}
	for _, saved := range subtasks {
		if saved.GetKeyed() != nil {
			from.Snapshots = append(from.Snapshots, saved.Keyed)
		}
	}
	o.backend = o.NewBackend(o.Table, state.Env{
		Copies: o.Copies, Name: o.name(), Attempt: o.Attempt,
		Dir: filepath.Join(o.ScratchDir, o.name()), Memory: o.Memory, Log: o.Logger(),
	})
	defer o.beginTransfer(0)()
	if err := o.backend.Restore(o.ctx, from); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	o.time.target = o.Table.RestoredWatermark()
	o.catchUp()
	return nil
}

func (o *Operator) restoreStates(stored *weirpb.Operator, subtasks []*weirpb.OperatorSnapshot) error {
	for _, s := range o.States {
		i := slices.IndexFunc(stored.GetStates(), func(d *weirpb.State) bool { return d.Name == s.Name && d.Kind == s.Kind })
		// A run that has ended only finishes its commits, which may read notes.
		if i < 0 || o.dropped(s.Name) || o.stopped && !s.Notes {
			continue
		}
		shares := make([]*weirpb.OperatorState, len(subtasks))
		for subtask, saved := range subtasks {
			for _, share := range saved.GetStates() {
				if share.Name == s.Name {
					shares[subtask] = share
				}
			}
		}
		if err := s.Restore(stored.States[i], shares); err != nil {
			return Fatal(fmt.Errorf("restore state %q: %w", s.Name, err))
		}
	}
	return nil
}

func (o *Operator) dropped(name string) bool {
	return slices.Contains(o.Restore.Dropped, o.ID+"/"+name)
}

// restoreCommits keeps the commits of each old subtask together, and so in order.
func (o *Operator) restoreCommits(subtasks []*weirpb.OperatorSnapshot) error {
	for old := o.Index; old < len(subtasks) && !o.Restore.Committed; old += o.Parallelism {
		for _, c := range subtasks[old].GetCommits() {
			if o.Commit == nil {
				return Fatal(errors.New("the checkpoint holds output to commit, and this version of the operator commits nothing"))
			}
			o.commits.pending = append(o.commits.pending, Commit{Commit: c, Restored: true, operator: o, copies: o.Restore.Copies})
		}
	}
	return nil
}

func (o *Operator) restoreInFlight(subtasks []*weirpb.OperatorSnapshot) error {
	for _, saved := range subtasks {
		for _, records := range saved.GetInFlight() {
			if o != o.head() || int(records.Input) >= len(o.inputs.all) {
				return Fatal(errors.New("the checkpoint holds records on their way to an input that this version of the operator lacks"))
			}
			d, err := o.inputs.all[records.Input].Load(records)
			if err != nil {
				return Fatal(fmt.Errorf("restore the records that were in flight: %w", err))
			}
			if d.Input = int(records.Input); d.Records > 0 {
				o.inputs.replay = append(o.inputs.replay, d)
			}
		}
	}
	return nil
}

// refuseSecondEnd fails a new run whose snapshot has the output of an operator's OnEnd hooks behind it.
// It comes at the first barrier, when the snapshot's commits are finished and nothing has been read.
func (t *Task) refuseSecondEnd() {
	from := t.Restore.Snapshot
	if from == nil || from.Manifest.GetBarrier().GetKind() != weirpb.Barrier_FINAL {
		return
	}
	for _, o := range t.operators {
		if stored, _ := from.Operator(o.ID); stored != nil && len(o.OnEnd) > 0 {
			o.Fail(Fatal(errors.New("the snapshot was taken after its OnEnd hooks had run, by `stop --drain` or the end of the input, " +
				"so what they emit would be written twice. The snapshot's output is all committed: pass an earlier one, or start without --from")))
		}
	}
}
