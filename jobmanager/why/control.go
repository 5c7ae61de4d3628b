package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/jobmanager/flow"
)

const (
	// loopLength failures, each within loopGap of the next, count as a restart loop even with checkpoints
	// between them.
	loopLength = 3
	loopGap    = time.Minute
	// lateAfter is how long a checkpoint or a commit may take before it is reported.
	lateAfter = 3 * time.Second
	// After stuckAfter, such a wait counts as stuck. The upload of a large state gets stuckUpload.
	stuckAfter  = 10 * time.Second
	stuckUpload = 10 * time.Minute
	// shownTroubles limits the troubles in one finding, since every worker may have the same one.
	shownTroubles = 5
)

// failures reports the first error of the job's latest series of failures. The later errors are often only
// its consequences.
func (q *inquiry) failures() {
	all, failed := q.job.Failures, q.job.State == weirpb.JobState_FAILED
	count, when := int(q.job.FailuresSinceCheckpoint), " since its last checkpoint"
	if recent := q.recentFailures(); !failed && recent >= loopLength && recent > count {
		count, when = recent, " in quick succession"
	}
	if len(all) == 0 || !failed && (count == 0 || q.job.Ended != nil) {
		return
	}
	first, last := all[max(len(all)-max(count, 1), 0)], all[len(all)-1]
	f := Finding{
		Cause:  RestartLoop,
		Stuck:  failed || q.job.FailuresSinceCheckpoint >= loopLength,
		Text:   fmt.Sprintf("It has failed %s%s. The first error, in attempt %d, was:", times(count), when, first.Attempt),
		Detail: first.Failure.GetMessage(),
		Advice: fmt.Sprintf("`weir logs %s` has what its workers wrote, with stack traces.", q.job.Name),
	}
	if count <= 1 {
		f.Text = fmt.Sprintf("Attempt %d ended %s ago, with:", first.Attempt, span(q.since(first.Time)))
	}
	if message := last.Failure.GetMessage(); message != f.Detail {
		f.Detail += fmt.Sprintf("\nThe latest, in attempt %d: %s", last.Attempt, message)
	}
	if operator := first.Failure.GetOperator(); operator != "" {
		f.Operators = []string{operator}
	}
	if failed {
		f.Cause = Failed
	} else if last.Failure.GetHasStream() {
		f.Advice += " The job restarts to send such a record to its stream for failures."
	}
	q.add(f)
}

// recentFailures counts the failures that have followed each other closely up to now, since the job was last resumed or upgraded.
func (q *inquiry) recentFailures() (count int) {
	var later time.Duration
	for _, incident := range slices.Backward(q.job.Failures) {
		age := q.since(incident.Time)
		if age-later > loopGap || incident.Attempt <= q.job.ForgivenAttempt {
			break
		}
		count, later = count+1, age
	}
	return count
}

func (q *inquiry) placement() {
	switch waiting := q.job.WaitingFor; {
	case q.job.Shortage == weirpb.Shortage_NO_SLOTS:
		advice := "Start another TaskManager, end another job, or lower the parallelism with " + q.command("rescale", "N") + "."
		q.add(Finding{Cause: Slots, Stuck: true, Text: "It waits for " + waiting + ".", Advice: advice})
	case q.job.Shortage == weirpb.Shortage_NO_TASKMANAGER:
		q.add(Finding{Cause: Slots, Stuck: true, Text: "It waits for " + waiting + "."})
	case waiting != "":
		q.add(Finding{Cause: Starting, Text: "It waits for " + waiting + "."})
	case q.job.Degraded:
		q.add(Finding{Cause: Slots, Text: "It shares slots, because the cluster has too few.", Advice: "Start another TaskManager. The job spreads out by itself."})
	}
}

// retries finds output that cannot be committed, and whatever else is being tried again.
func (q *inquiry) retries() {
	var commits, calls, others []string
	for _, t := range trouble.In(q.job) {
		switch t.Kind {
		case weirpb.Trouble_COMMIT:
			commits = append(commits, trouble.Sentence(t))
		case weirpb.Trouble_ASYNC_CALL:
			calls = append(calls, trouble.Sentence(t))
		default:
			others = append(others, trouble.Sentence(t))
		}
	}
	waited := q.since(q.job.UncommittedSince)
	const advice = "Nothing is lost: the output is in a checkpoint, and appears once the sink's destination takes it."
	if len(commits) > 0 {
		text := fmt.Sprintf("A commit keeps failing, and output has waited for %s:", span(waited))
		q.add(Finding{Cause: Commit, Stuck: waited >= stuckAfter, Text: text, Detail: list(commits), Advice: advice})
	} else if waited >= lateAfter && q.job.State == weirpb.JobState_RUNNING && q.job.WaitingFor == "" {
		text := fmt.Sprintf("Output has waited %s for a commit on %s, which has reported no error.", span(waited), q.slowestCommitter())
		q.add(Finding{Cause: Commit, Stuck: waited >= stuckAfter, Text: text, Advice: advice})
	}
	if i := slices.IndexFunc(q.job.Workers, (*weirpb.WorkerStatus).GetStageFull); i >= 0 {
		q.add(Finding{Cause: Commit, Text: fmt.Sprintf("Its sources are paused, because a sink on %s holds all the uncommitted output that it may.", q.job.Workers[i].Taskmanager)})
	}
	if len(calls) > 0 {
		text := fmt.Sprintf("A call has been failing for %s:", span(trouble.OldestCall(q.job)))
		q.add(Finding{Cause: Retrying, Text: text, Detail: list(calls), Advice: "Nothing is lost: each call is repeated until it succeeds. " +
			"To go on without these records, give the MapAsync stream.GiveUpAfter and stream.FailuresTo, and run " + q.command("upgrade", "JOB") + "."})
	}
	if len(others) > 0 {
		q.add(Finding{Cause: Retrying, Text: "It is trying again and again:", Detail: list(others)})
	}
}

func (q *inquiry) slowestCommitter() string {
	slowest := &weirpb.WorkerStatus{Taskmanager: "a TaskManager"}
	for i, worker := range q.job.Workers {
		if i == 0 || worker.Committed < slowest.Committed {
			slowest = worker
		}
	}
	return slowest.Taskmanager
}

func list(troubles []string) string {
	if more := len(troubles) - shownTroubles; more > 0 {
		troubles = append(troubles[:shownTroubles:shownTroubles], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(troubles, "\n")
}

// barrier reports a checkpoint that is late. It blames a subtask that has not acknowledged, though all
// subtasks that feed it have.
func (q *inquiry) barrier() {
	flight := q.job.InFlight
	waited := q.since(flight.GetTriggered())
	if waited < lateAfter {
		return
	}
	opening := fmt.Sprintf("Checkpoint %d has waited %s for ", flight.Barrier.GetCheckpoint(), span(waited))
	blocker := q.barrierBlocker()
	if blocker == nil {
		q.add(Finding{Cause: Barrier, Stuck: waited >= stuckAfter, Text: opening + "the JobManager to record it in storage and etcd."})
		return
	}
	f := Finding{Cause: Barrier, Stuck: waited >= stuckAfter, Text: opening + place(blocker)}
	switch r := blocker.Recent; {
	case r.Busy >= half:
		f.Text += ", which is busy in the job's code."
		f.Advice = fmt.Sprintf("A barrier passes only between two records. `weir profile %s --subtask %d --kind goroutine` shows where it is.", q.job.Name, blocker.Subtask)
	case r.Backpressured >= half:
		f.Text += ", which cannot get its records out."
	default:
		f.Text += ", which is uploading its state or waiting for a sink to flush."
		f.Stuck = waited >= stuckUpload
	}
	q.blame(blocker, f)
}

func (q *inquiry) barrierBlocker() (blocker *flow.Subtask) {
	missing := map[[2]uint32]bool{}
	for _, m := range q.job.InFlight.Missing {
		missing[[2]uint32{m.Task, m.Subtask}] = true
	}
	for _, s := range flow.Subtasks(q.tasks) {
		if missing[[2]uint32{s.Task, s.Subtask}] && (blocker == nil || s.Of == blocker.Of && s.Recent.Busy > blocker.Recent.Busy) {
			blocker = s
		}
	}
	return blocker
}
