package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/trouble"
)

// An operation waits for the job's own code, which may block for ever. So each wait has a limit, the
// patience: the wait runs out once the job has made no headway for that long. Headway is progress in work
// that grows with the job, such as restoring or uploading state, or committing output. Workers report it,
// so that a large job is not mistaken for a stuck one.
//
// A barrier cannot be withdrawn. So if a wait runs out while the operation's barrier is under way, the
// attempt ends, and the next one starts from the last checkpoint, as after a crash.

// DefaultPatience is how long an operation waits for a job that makes no headway, unless its request says otherwise.
const DefaultPatience = 30 * time.Second

type waitKind int

const (
	noWait waitKind = iota
	// A savepoint or a stop waits for its checkpoint, and then for that checkpoint's commits. If either wait runs out, it fails.
	forCheckpoint
	forCommits
	// An upgrade waits for the old version to stop, or else switches from the last checkpoint.
	forOldVersion
	// A trial waits for its first checkpoint, or else rolls back.
	forTrial
	// A rescale or a move waits for the job to stop, or else restarts it from the last checkpoint.
	forStop
	// An edit waits for the job to stop, or else changes the last checkpoint.
	forEdit
)

// A wait is the state of an operation's current wait. It is not recorded, so a new leader starts measuring
// from zero.
type wait struct {
	kind      waitKind
	operation string
	// idle is how long the job has made no headway, as of checked.
	idle    time.Duration
	checked time.Time
	// failures is how many failures the job had had when the wait began.
	failures uint64
}

func (j *job) waitKind() waitKind {
	op, a := j.record.Operation, j.attempt
	switch s := op.GetSavepoint(); {
	case !Active(j.record) || j.finished():
		return noWait
	case s != nil && s.Pinned == nil:
		return forCheckpoint
	case s != nil && j.committed < idOf(s.Pinned):
		return forCommits
	case op.GetTrial() != nil:
		return forTrial
	case op.GetUpgrade() != nil && (a != nil || !j.maySwitch()):
		return forOldVersion
	case awaitsEdit(j.record) && (a != nil || !j.mayEdit()):
		return forEdit
	case !a.wasDeployed():
		return noWait
	}
	if next, _ := j.nextSpec(); next != nil || j.blockedByBarrier() {
		return forStop
	}
	return noWait
}

// blockedByBarrier reports whether the barrier of an operation keeps the attempt from taking periodic checkpoints.
func (j *job) blockedByBarrier() bool {
	a := j.attempt
	if !a.wasDeployed() {
		return false
	}
	if barrier := a.coordinator.Barrier(); barrier != nil {
		return barrier.Kind == weirpb.Barrier_STOP || barrier.Kind == weirpb.Barrier_ALIGNED || barrier.Kind == j.wantedBarrier()
	}
	return j.stoppedAtLastCheckpoint()
}

func (j *job) patience() time.Duration {
	if _, why := j.nextSpec(); j.record.Operation == nil && why != toRescale {
		return DefaultPatience // No request is behind this wait.
	}
	return cmp.Or(j.record.Patience.AsDuration(), DefaultPatience)
}

// limitWait measures the wait that is under way, and ends it if it has run out.
func (j *job) limitWait() bool {
	r, now, kind := j.record, j.cluster.now(), j.waitKind()
	w := &j.wait
	if w.kind != kind || w.operation != r.Operation.GetId() {
		*w = wait{kind: kind, operation: r.Operation.GetId(), checked: now, failures: r.FailuresTotal}
	}
	if kind == noWait {
		return true
	}
	// A longer gap means that etcd, storage or this process was slow, which does not count against the job.
	w.idle += min(now.Sub(w.checked), stall)
	w.checked = now
	// Each new attempt makes headway as it starts, so headway stops counting once the job is in a restart
	// loop.
	if r.FailuresTotal-w.failures < maxStrikes && j.makesHeadway() {
		w.idle = 0
	}
	if w.idle >= j.patience() {
		j.giveUp()
	}
	return !j.writing
}

func (j *job) makesHeadway() bool {
	a := j.attempt
	switch {
	case a == nil:
		return false
	case !a.wasDeployed(), j.awaitsNewWorkers():
		return true // Starting needs no limit here: a worker that cannot start fails its attempt.
	case j.awaitsTrialInterval(), j.awaitsFollowers():
		return true
	}
	for _, w := range a.workers {
		for _, task := range w.stats.GetTasks() {
			// The job runs on after a savepoint's barrier. Headway with later checkpoints does not bring the
			// savepoint's commits closer.
			if task.Headway != nil && (j.wait.kind != forCommits || *task.Headway <= idOf(j.record.Operation.GetSavepoint().Pinned)) {
				return true
			}
		}
	}
	return false
}

// awaitsNewWorkers reports whether a change waits for the workers of its successor to start.
func (j *job) awaitsNewWorkers() bool {
	return j.successor.in(phaseStarting) && !j.successor.isStandby()
}

// awaitsTrialInterval reports whether a trial is running, and the checkpoint that ends it is not due yet.
func (j *job) awaitsTrialInterval() bool {
	return j.record.Operation.GetTrial() != nil && j.attempt.in(phaseRunning) && !j.attempt.coordinator.Due().IsZero()
}

// giveUp ends a wait that has run out.
func (j *job) giveUp() {
	kind, now := j.wait.kind, j.cluster.now()
	why := fmt.Sprintf("the %s waited %v for %s", j.operationName(), j.patience(), j.awaited())
	if troubles := j.troubles(); len(troubles) > 0 {
		why += " (" + trouble.Sentence(troubles[0]) + ")"
	}
	restart := kind != forCheckpoint && kind != forCommits || j.blockedByBarrier()
	var parallelism uint32
	if restart && j.attempt != nil {
		parallelism = uint32(len(j.attempt.placement))
		j.retire()
		j.pending = false
	}
	j.wait = wait{}
	j.update(func(r *weirpb.JobRecord) {
		switch kind {
		case forCheckpoint, forCommits:
			conclude(r, &weirpb.Outcome{Error: clip(why + savepointAdvice(r))})
		case forOldVersion:
			r.Operation.GetUpgrade().Overdue = true
		case forEdit:
			r.Operation.GetEdit().Overdue = true
		case forTrial:
			why += "; if it needs longer, pass --patience"
		}
		if restart {
			// This is also what rolls a trial back.
			addFailure(r, newIncident(now, "", &weirpb.Failure{Kind: weirpb.Failure_RETRYABLE, Message: why}), now)
		}
		if kind != forTrial && r.Operation == nil && parallelism != 0 && parallelism != r.Spec.Parallelism {
			tryParallelism(r, parallelism)
		}
	})
}

func savepointAdvice(r *weirpb.JobRecord) string {
	if isFinal(newest(r)) {
		return ". No savepoint was written. The job has drained, and finishes once its output is committed"
	}
	return fmt.Sprintf(". No savepoint was written, and the job goes on. Pass a longer --patience, mend the job with `weir upgrade`, "+
		"or end it at its last checkpoint with `weir cancel %s`", r.Name)
}

// tryParallelism puts a rescale on trial if it must start from a periodic checkpoint. Such a checkpoint
// may hold calls of a MapAsync that restore only at the old parallelism. If the trial fails, the job goes
// back to that parallelism.
func tryParallelism(r *weirpb.JobRecord, old uint32) {
	if newest(r).GetBarrier().GetKind() != weirpb.Barrier_PERIODIC {
		return
	}
	trial := &weirpb.Operation_Trial{Previous: proto.CloneOf(r.Spec), PreviousState: r.State, Rescale: true}
	trial.Previous.Parallelism = old
	r.Operation = &weirpb.Operation{Id: rescaleID(r.Attempt), Step: &weirpb.Operation_Trial_{Trial: trial}}
}

// rescaleID returns the operation id for the trial of a rescale that ended an attempt. It cannot clash
// with a request's id, which never has a dash.
func rescaleID(attempt uint32) string { return fmt.Sprint("rescale-", attempt) }

// RescaleUndone reports whether a rescale has failed its trial since a record was read.
func RescaleUndone(before, now *weirpb.JobRecord) bool {
	for attempt := before.Attempt; attempt <= now.Attempt; attempt++ {
		if OutcomeOf(now, rescaleID(attempt)).GetError() != "" {
			return true
		}
	}
	return false
}

// CanStop reports whether a job is likely to stop at a new checkpoint within the
// patience, where zero means the default. An upgrade of any other job switches from its last checkpoint.
func (c *Cluster) CanStop(name string, patience time.Duration) bool {
	s, err := c.Status(name)
	if err != nil || !Active(c.Record(name)) {
		return false
	}
	overdue := c.now().Add(-cmp.Or(patience, DefaultPatience))
	retrying := func(w *weirpb.WorkerStatus) bool { return len(trouble.In(w.Stats)) > 0 }
	switch {
	case s.FailuresSinceCheckpoint >= maxStrikes, slices.ContainsFunc(s.Workers, retrying):
		return false
	case s.InFlight != nil && s.InFlight.Triggered.AsTime().Before(overdue):
		return false
	}
	return s.UncommittedSince == nil || !s.UncommittedSince.AsTime().Before(overdue)
}
