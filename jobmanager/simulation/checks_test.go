package simulation

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// A job is what really happened to one run. The checkers compare the control plane with it.
type job struct {
	past
	editLog
	w         *world
	name, run string
	length    int // of each partition
	// output is how much of each partition the sink has, and markers is how it tells a repeat.
	output  positions
	markers map[[2]uint64]commit

	deployments      map[uint32]*weirpb.Deploy
	attemptOf        map[uint64]uint32 // by checkpoint
	recorded, marked map[uint64]bool
	savepoints       map[string]positions // by operation
	// revivals counts the requests that may let the job run again after its end.
	revivals int
	drained  bool
	// stateBytes is the least that each subtask says of its state. followers names those that were started last.
	stateBytes int64
	followers  string
	// load is how many subtasks the job's input would keep busy. Its workers report none while it is zero.
	load float64
}

func (j *job) deployed(d *weirpb.Deploy, address string) {
	if other := j.deployments[d.Attempt]; other != nil && other != d {
		violated("attempt %d is deployed twice", d.Attempt)
	}
	if !slices.Contains(d.Workers, address) {
		violated("%s is deployed with no subtask", address)
	}
	j.deployments[d.Attempt] = d
}

func (j *job) triggered(id uint64, attempt uint32) {
	if other, used := j.attemptOf[id]; used && other != attempt {
		violated("attempts %d and %d both take a checkpoint %d", other, attempt, id)
	}
	j.attemptOf[id] = attempt
}

func (j *job) mark(manifest *weirpb.File) {
	id, _ := checkpoint.IDOf(manifest.Name)
	if !j.recorded[id] {
		violated("checkpoint %d is marked but not recorded", id)
	}
	j.marked[id], j.marked[j.takenAs(id)] = true, true
}

// commit is the sink. Like a real one it ignores a repeat, and cannot tell that output was skipped.
func (j *job) commit(c commit) {
	marker := [2]uint64{c.checkpoint, uint64(c.partition)}
	if earlier, repeat := j.markers[marker]; repeat {
		if earlier != c {
			violated("%+v is taken for a repeat of %+v", c, earlier)
		}
		j.w.tally["commit repeated"]++
		return
	}
	switch {
	case !j.recorded[c.checkpoint] || !j.marked[c.checkpoint]:
		violated("checkpoint %d is committed before it is recorded and marked", c.checkpoint)
	case j.abandoned[c.checkpoint]:
		return
	case j.w.storage[j.run][c.staged] == nil:
		violated("%s is deleted before it is committed", c.staged)
	case j.output[c.partition] != c.from:
		violated("partition %d has output up to %d, and gets more from %d", c.partition, j.output[c.partition], c.from)
	}
	j.markers[marker], j.output[c.partition] = c, c.to
}

// apply changes etcd, and checks the change.
func (w *world) apply(write lifecycle.Write) {
	before, after := w.records[write.Name], write.Record
	if write.OnlyProgress {
		w.tally["only progress written"]++
		if !proto.Equal(lifecycle.WithProgress(before, lifecycle.ProgressOf(after)), after) {
			violated("only the progress of %s is written, though more has changed", write.Name)
		}
	}
	if before != nil && before.Run != after.GetRun() && !before.Deleting && after.GetReplaced().GetRun() != before.Run {
		violated("the record of %s is dropped, though the job was not deleted", write.Name)
	}
	if after == nil {
		delete(w.records, write.Name)
		return
	}
	w.records[write.Name] = after
	if before.GetRun() == after.Run {
		w.jobs[after.Run].checkChange(before, after)
	}
}

func (j *job) checkChange(before, after *weirpb.JobRecord) {
	j.checkAutoscaling(before, after)
	edited := after.CheckpointsCompleted > before.CheckpointsCompleted && isEditsCheckpoint(before, newest(after))
	if edited {
		j.checkEdit(before, after)
	}
	j.checkGoingBack(before, after)
	if after.Attempt < before.Attempt || after.CheckpointsCompleted < before.CheckpointsCompleted {
		violated("the record goes back in time")
	}
	if after.CheckpointsCompleted > before.CheckpointsCompleted {
		id := newest(after).Barrier.Checkpoint
		switch {
		case edited:
		case j.attemptOf[id] != after.Attempt || !lifecycle.Active(before):
			violated("checkpoint %d is recorded after its attempt was replaced or its job ended", id)
		default:
			j.checkVersion(after)
		}
		j.recorded[id] = true
		j.checkEditsOf(newest(after))
		j.w.tallyFollowersFiles(after)
		j.w.checkRestorable(after)
	}
	if !lifecycle.Active(before) && lifecycle.Active(after) {
		j.revivals--
		if j.revivals < 0 || before.State == weirpb.JobState_FINISHED {
			violated("a job that was %v runs again", before.State)
		}
	}
	if after.FailuresTotal > before.FailuresTotal {
		// The only fatal failures here are those that a sound control plane never meets.
		if cause := after.Failures[len(after.Failures)-1].Failure; cause.Kind == weirpb.Failure_FATAL && j.w.rng != nil {
			violated("the job fails: %s", cause.Message)
		}
	}
	if before.Operation != nil && after.Operation.GetId() != before.Operation.Id {
		j.checkOutcome(before.Operation, after)
	}
	if ended := after.State == weirpb.JobState_STOPPED || after.State == weirpb.JobState_FINISHED; ended && after.State != before.State {
		if parts, _, _ := j.w.readCheckpoint(j.run, newest(after).Manifest); j.output != positionsOf(parts) {
			violated("the job is %v at %v with the output %v", after.State, positionsOf(parts), j.output)
		}
	}
}

func (j *job) checkOutcome(op *weirpb.Operation, r *weirpb.JobRecord) {
	outcome := lifecycle.OutcomeOf(r, op.Id)
	saved, exported := j.savepoints[op.Id]
	switch s := op.GetSavepoint(); {
	case outcome == nil:
		violated("operation %s ends with no outcome", op.Id)
	case op.GetEdit() != nil:
		j.checkEditsOutcome(op, outcome)
	case strings.Contains(outcome.Error, "missing"):
		violated("operation %s fails: %s", op.Id, outcome.Error)
	case op.GetTrial().GetBackTo() != nil && outcome.Error != "":
		j.w.tally["rollback failed"]++
	case op.GetTrial() != nil && outcome.Error != "":
		j.w.tally["upgrade rolled back"]++
	case op.GetTrial() != nil:
		j.w.tally["upgrade passed"]++
	case s == nil || outcome.Error != "":
	case !exported:
		violated("savepoint %s succeeds but was not written", op.Id)
	case s.Barrier == weirpb.Barrier_ALIGNED:
		j.w.tally["savepoint written"]++
	case r.State != weirpb.JobState_STOPPED || saved != j.output:
		violated("stop %s leaves the job %v with the output %v, and a savepoint at %v", op.Id, r.State, j.output, saved)
	default:
		j.w.tally["stop done"]++
	}
}

func newest(r *weirpb.JobRecord) *weirpb.Completed {
	if len(r.Retained) == 0 {
		return nil
	}
	return r.Retained[len(r.Retained)-1]
}

func kept(r *weirpb.JobRecord) (manifests []*weirpb.File) {
	for _, c := range r.Retained {
		manifests = append(manifests, c.Manifest)
	}
	if pinned := r.Operation.GetSavepoint().GetPinned(); pinned != nil {
		manifests = append(manifests, pinned.Manifest)
	}
	return append(manifests, keptForLater(r)...)
}

func (w *world) checkRestorable(r *weirpb.JobRecord) {
	for _, manifest := range kept(r) {
		if _, _, err := w.readCheckpoint(r.Run, manifest); err != nil && !r.Deleting {
			violated("%s is retained or pinned, but %v", manifest.Name, err)
		}
	}
}

func (w *world) checkNoGarbage(r *weirpb.JobRecord) {
	needed, _ := w.needs(r.Run, kept(r))
	for _, name := range w.names(r.Run) {
		if !needed[name] {
			violated("%s is left behind", name)
		}
	}
}
