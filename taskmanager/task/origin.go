package task

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/plan"
)

// Origin is what an operator may know of the snapshot that its attempt starts from, beside its own states.
type Origin struct {
	// SameRun and RewindTo are as in [Restore].
	SameRun  bool
	RewindTo *int64
	// Attempt is the number of the attempt that took the snapshot, and zero if there is no snapshot.
	Attempt uint32
	// Periodic says that the snapshot is a periodic checkpoint. Final says that it is the last of a job whose input had ended.
	Periodic, Final bool
	// HasOperator says that the snapshot knows an operator with this id.
	HasOperator bool
	// OutputFolder is what the operator gave to [Checkpoint.SetOutputFolder], if this run took the snapshot.
	// It is empty after a rollback, since a later version may have moved on and swept that folder clean.
	OutputFolder string
	// Furthest is the operator that had come furthest in event time, of those that this task's timestamps reach and that act on their watermark.
	Furthest Reached
}

// Reached is how far an operator had come in event time.
type Reached struct {
	Operator  string
	Watermark int64
}

func (r Restore) originOf(id, run string, watermarks restoredWatermarks) Origin {
	origin := Origin{SameRun: r.SameRun, RewindTo: r.RewindTo, Furthest: watermarks.furthest}
	if r.Snapshot == nil {
		return origin
	}
	stored, subtasks := r.Snapshot.Operator(id)
	origin.Attempt, origin.HasOperator = r.Snapshot.Manifest.Attempt, stored != nil
	origin.Periodic, origin.Final = r.kind() == weirpb.Barrier_PERIODIC, r.kind() == weirpb.Barrier_FINAL
	if len(subtasks) > 0 && r.Snapshot.Manifest.Run == run && !r.RolledBack {
		origin.OutputFolder = subtasks[0].GetOutputFolder()
	}
	return origin
}

// restoredWatermarks sums up the watermarks that a restore gives to all subtasks of a task, and of the tasks that its timestamps reach.
type restoredWatermarks struct {
	// highest leaves out the operators whose time has run out, since they pass no such watermark on.
	highest  int64
	furthest Reached
}

func (r Restore) watermarksFrom(task *plan.Task) restoredWatermarks {
	all := restoredWatermarks{highest: eventtime.NoWatermark, furthest: Reached{Watermark: eventtime.NoWatermark}}
	for _, operator := range task.ReachedByTime() {
		stored, subtasks := r.Snapshot.Operator(operator.Id)
		usesTime := plan.UsesEventTime(stored)
		for _, saved := range subtasks {
			for _, mark := range saved.GetKeyed().GetWatermarks() {
				watermark := eventtime.Restored(mark.Micros, r.RewindTo, usesTime)
				if watermark != eventtime.EndOfTime {
					all.highest = max(all.highest, watermark)
				}
				if usesTime && watermark > all.furthest.Watermark {
					all.furthest = Reached{operator.Id, watermark}
				}
			}
		}
	}
	return all
}
