package task

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
)

// saved is what a snapshot holds of one operator. Both fields are empty if it holds nothing.
type saved struct {
	declared *weirpb.Operator
	// subtasks has an entry for each subtask that the job had then. An entry may be nil.
	subtasks []*weirpb.OperatorSnapshot
}

// restore gives every operator its share of the snapshot, whatever parallelism that was taken at.
// A run that has ended only finishes its commits, so it restores only those, and the notes that they may read.
func (t *Task) restore() {
	from := t.env.Restore
	for _, o := range t.operators {
		var s saved
		s.declared, s.subtasks = from.Snapshot.Operator(o.ID)
		o.call(func() error { return t.committer.restore(o, s, from) })
		if from.runHasEnded() {
			o.call(func() error { return restoreStates(o, s, from) })
			continue
		}
		o.call(func() error { return t.restoreKeyedState(o, s) })
		o.call(func() error { return restoreStates(o, s, from) })
		o.call(func() error { return t.restoreInFlight(o, s) })
		o.Suspects.restore(s.subtasks)
	}
	if t.inputs != nil {
		t.inputs.announceLoads()
	}
}

func (t *Task) restoreKeyedState(o *Operator, s saved) error {
	table := o.Parts.State
	if table == nil {
		return nil
	}
	t.backend = t.takeOver(o)
	if t.backend == nil {
		if err := t.restoreTable(o, s); err != nil {
			return fmt.Errorf("restore: %w", err)
		}
	}
	t.clock.time.Resume(table.RestoredWatermark())
	t.timers.catchUp()
	return nil
}

func (t *Task) restoreTable(o *Operator, s saved) error {
	from := t.env.Restore.sourceOf(o, s.declared)
	for _, subtask := range s.subtasks {
		if subtask.GetKeyed() != nil {
			from.Snapshots = append(from.Snapshots, subtask.Keyed)
		}
	}
	t.backend = t.env.NewBackend(o.Parts.State, t.stateEnv(o))
	defer t.meters.headway.beginTransfer(restoredCheckpoint)()
	return t.backend.Restore(o.Context(), from)
}

// sourceOf says how to restore the keyed state of an operator that was stored as declared. The caller adds the snapshots.
func (r Restore) sourceOf(o *Operator, declared *weirpb.Operator) state.Source {
	from := state.Source{Operator: declared, Copies: r.Copies, SameRun: r.SameRun, RewindTo: r.RewindTo}
	for _, stored := range declared.GetStates() {
		if r.drops(o, stored.Name) {
			from.Dropped = append(from.Dropped, stored.Name)
		}
	}
	return from
}

// stateEnv returns what the task's backend works with.
func (t *Task) stateEnv(o *Operator) state.Env {
	env := t.env
	return state.Env{
		Copies: env.Copies, Name: t.Name(), Attempt: env.Attempt, Dir: filepath.Join(env.ScratchDir, t.Name()), Memory: env.Memory, Log: o.Logger(),
	}
}

func restoreStates(o *Operator, s saved, from Restore) error {
	for _, next := range o.Parts.States {
		i := slices.IndexFunc(s.declared.GetStates(), func(d *weirpb.State) bool { return d.Name == next.Name && d.Kind == next.Kind })
		if i < 0 || from.drops(o, next.Name) || from.runHasEnded() && !next.Notes {
			continue
		}
		shares := make([]*weirpb.OperatorState, len(s.subtasks))
		for index, subtask := range s.subtasks {
			for _, share := range subtask.GetStates() {
				if share.Name == next.Name {
					shares[index] = share
				}
			}
		}
		if err := next.Restore(s.declared.States[i], shares); err != nil {
			return Fatal(fmt.Errorf("restore state %q: %w", next.Name, err))
		}
	}
	return nil
}

func (t *Task) restoreInFlight(o *Operator, s saved) error {
	for _, subtask := range s.subtasks {
		for _, records := range subtask.GetInFlight() {
			if o != t.head() || t.inputs == nil {
				return Fatal(errNoSuchInput)
			}
			if err := t.inputs.restoreInFlight(records); err != nil {
				return Fatal(err)
			}
		}
	}
	return nil
}

// restore queues an operator's unfinished commits. Those of one old subtask stay together, and so in order.
func (c *committer) restore(o *Operator, s saved, from Restore) error {
	if from.Committed {
		return nil
	}
	for old := o.Place.Index; old < len(s.subtasks); old += o.Place.Parallelism {
		for _, commit := range s.subtasks[old].GetCommits() {
			if o.Hooks.Commit == nil {
				return Fatal(errors.New("the checkpoint holds output to commit, and this version of the operator commits nothing"))
			}
			c.pending = append(c.pending, Commit{Commit: commit, Restored: true, operator: o, copies: from.Copies})
		}
	}
	return nil
}

// drops reports whether the user has asked to leave one of an operator's states behind.
func (r Restore) drops(o *Operator, state string) bool {
	return slices.Contains(r.Dropped, o.ID+"/"+state)
}
