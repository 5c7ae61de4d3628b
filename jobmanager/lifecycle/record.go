package lifecycle

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/restart"
)

// A record keeps this many of its latest failures and outcomes of operations.
const (
	keptFailures = 10
	keptOutcomes = 8
)

// Folder returns where in storage a run of a job keeps its checkpoints.
func Folder(name, run string) string { return name + "/" + run }

// Active reports whether a job is meant to be running.
func Active(r *weirpb.JobRecord) bool {
	return r.GetState() == weirpb.JobState_PENDING || r.GetState() == weirpb.JobState_RUNNING
}

// OutcomeOf returns how an operation ended, or nil if it has not.
func OutcomeOf(r *weirpb.JobRecord, id string) *weirpb.Outcome {
	for _, outcome := range r.GetOutcomes() {
		if outcome.Id == id {
			return outcome
		}
	}
	return nil
}

// RestorePoint returns the snapshot that a job's next attempt starts from, if any.
func (c *Cluster) RestorePoint(r *weirpb.JobRecord) *weirpb.Deploy_Restore {
	if from := cmp.Or(backTo(r), newest(r)); from != nil {
		return &weirpb.Deploy_Restore{Location: c.location(r), Manifest: from.Manifest, Committed: r.Committed >= idOf(from), RolledBack: backTo(r) != nil}
	}
	return r.Origin
}

func (c *Cluster) location(r *weirpb.JobRecord) *weirpb.Location {
	return &weirpb.Location{Url: c.config.Storage, Folder: Folder(r.Name, r.Run)}
}

func resumable(r *weirpb.JobRecord) bool { return r != nil && r.State != weirpb.JobState_FINISHED }

func newest(r *weirpb.JobRecord) *weirpb.Completed {
	if len(r.Retained) == 0 {
		return nil
	}
	return r.Retained[len(r.Retained)-1]
}

func idOf(c *weirpb.Completed) uint64 { return c.GetBarrier().GetCheckpoint() }

func isFinal(c *weirpb.Completed) bool { return c.GetBarrier().GetKind() == weirpb.Barrier_FINAL }

// appendLatest appends item, and keeps only the last limit items.
func appendLatest[T any](items []T, item T, limit int) []T {
	items = append(items, item)
	return items[max(0, len(items)-limit):]
}

// addAttempt numbers a new attempt, and gives it a first checkpoint id that no earlier attempt can have
// used. Only one checkpoint is in flight at a time. So the highest id that the previous attempt used is
// either its own first id, or the id after the last recorded one.
func addAttempt(r *weirpb.JobRecord, placement []string) {
	r.FirstCheckpoint++
	if last := newest(r); last != nil {
		r.FirstCheckpoint = max(r.FirstCheckpoint, idOf(last)+2)
	}
	r.Attempt++
	r.State, r.Placement = weirpb.JobState_RUNNING, placement
}

// addCheckpoint records a checkpoint, and the write of this change is the checkpoint's commit point. The
// same write ends a trial, and pins the checkpoint for a waiting savepoint, so a crash cannot come between
// them.
func addCheckpoint(r *weirpb.JobRecord, c *weirpb.Completed) {
	passTrial(r, c)
	r.Retained = appendLatest(r.Retained, c, int(RetentionOf(r.Spec).Checkpoints))
	r.CheckpointsCompleted++
	r.Setbacks = 0
	condemnReplaced(r)
	r.Origin, r.Spec.DropState, r.Spec.DropField, r.Spec.RewindTime = nil, nil, nil, nil
	forgetReplaced(r)
	if r.Operation.GetTrial() != nil {
		conclude(r, &weirpb.Outcome{})
	}
	if s := r.Operation.GetSavepoint(); s != nil && s.Pinned == nil && serves(c.Barrier.Kind, s.Barrier) {
		s.Pinned = c
	}
}

// serves reports whether a barrier does all that a wanted one would.
func serves(kind, wanted weirpb.Barrier_Kind) bool {
	return kind == wanted || kind == weirpb.Barrier_FINAL || kind == weirpb.Barrier_STOP && wanted == weirpb.Barrier_ALIGNED
}

func forgetReplaced(r *weirpb.JobRecord) {
	if old := r.Replaced; old != nil {
		r.FormerRuns, r.Replaced = append(append(r.FormerRuns, old.FormerRuns...), old.Run), nil
		inheritSavepoints(r, old)
	}
}

// conclude ends the operation under way.
func conclude(r *weirpb.JobRecord, outcome *weirpb.Outcome) {
	outcome.Id = r.Operation.Id
	if r.Operation.GetEdit() != nil && outcome.Error != "" {
		outcome.Error = failEdit(r, outcome.Error)
	}
	r.Outcomes, r.Operation = appendLatest(r.Outcomes, outcome, keptOutcomes), nil
}

// end gives a job a final state, and fails the operation under way for the given reason.
func end(r *weirpb.JobRecord, state weirpb.JobState, now time.Time, reason string) {
	if trial := r.Operation.GetTrial(); trial != nil {
		r.Spec = trial.Previous
		restart.ChangeVersion(r)
	}
	if r.Operation != nil {
		conclude(r, &weirpb.Outcome{Error: reason})
	}
	r.State, r.Ended = state, timestamppb.New(now)
}

// revive lets a job that has ended run again.
func revive(r *weirpb.JobRecord) {
	r.State, r.Ended = weirpb.JobState_PENDING, nil
	r.Setbacks = 0
	restart.Forgive(r)
}
