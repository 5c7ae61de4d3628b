package lifecycle

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/restart"
)

const (
	// After maxStrikes failures in a row, an operation no longer waits for the job to recover.
	maxStrikes = restart.DefaultAttempts
	// echoGrace is how long a job waits after a broken link, in case a crash at the link's other end turns out
	// to be the cause.
	echoGrace    = 200 * time.Millisecond
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 5 * time.Second
	maxMessage   = 4 << 10
)

// A category says whether a failure is likely to be the real cause, and whether the job should pause
// before its next attempt.
type category int

const (
	// An echo is a broken link between two workers. It is usually caused by another failure that has yet to be reported.
	echo category = iota
	// lostMachine means that a TaskManager or a worker is gone, silent or without its disk. The job restarts with no pause.
	lostMachine
	// ownFault means that a worker reported an error or exited. If that repeats, the job pauses between attempts.
	ownFault
)

type failure struct {
	category category
	incident *weirpb.Incident
}

// fail moves the worker's attempt to phaseFailed. The attempt keeps the first cause that it hears of,
// unless that is an echo and this one is not.
func (w *worker) fail(c category, cause *weirpb.Failure) {
	a := w.attempt
	if a.failure == nil || a.failure.category == echo && c != echo {
		a.failure = &failure{c, newIncident(a.cluster.now(), w.host.Id, cause)}
	}
	a.enter(phaseFailed)
}

func newIncident(now time.Time, taskmanager string, cause *weirpb.Failure) *weirpb.Incident {
	return &weirpb.Incident{
		Time: timestamppb.New(now), Taskmanager: taskmanager,
		Failure: &weirpb.Failure{
			Kind: cause.Kind, Message: clip(cause.Message), Operator: clip(cause.Operator), Skip: clip(cause.Skip), Restored: cause.Restored,
			Suspect: cause.Suspect, HasStream: cause.HasStream,
		},
	}
}

// clip shortens text and makes it valid UTF-8, so that it can be stored in a record.
func clip(text string) string {
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// recover ends an attempt that has failed, and records why.
func (j *job) recover() {
	f, now := j.attempt.failure, j.cluster.now()
	if f.category == echo && now.Sub(f.incident.Time.AsTime()) < echoGrace {
		return
	}
	if f.category == echo {
		j.noteCuts()
	}
	j.retire()
	j.pending = false
	j.update(func(r *weirpb.JobRecord) {
		replays := addFailure(r, f.incident, now)
		if f.category != lostMachine && !replays {
			j.notBefore = now.Add(backoff(r.Setbacks))
		}
	})
}

// backoff returns the pause before the next attempt. Setbacks counts the failures of any kind since the
// last checkpoint. The first one causes no pause, since most failures do not repeat.
func backoff(setbacks uint32) time.Duration {
	if setbacks < 2 {
		return 0
	}
	return min(firstBackoff<<min(setbacks-2, 10), maxBackoff)
}

// addFailure records a failure and what comes of it. It reports whether the job restarts to set a record aside.
func addFailure(r *weirpb.JobRecord, incident *weirpb.Incident, now time.Time) (replays bool) {
	incident.Attempt = r.Attempt
	if r.Setbacks >= keptFailures && len(r.Failures) == keptFailures {
		// The first error of a restart loop is the one that explains it.
		r.Failures = slices.Concat(r.Failures[:1], r.Failures[2:])
	}
	r.Failures = appendLatest(r.Failures, incident, keptFailures)
	r.FailuresTotal++
	r.Setbacks++
	cause := incident.Failure
	// A replay does not end a trial, or no upgrade could bring a stream for the record that has stopped the job.
	replays = restart.Replay(r, cause)
	if !replays && cause.Kind != weirpb.Failure_PEER {
		judgeFailure(r, cause, now)
	}
	return replays
}

// judgeFailure decides whether the job retries, fails, or goes back to its old version.
func judgeFailure(r *weirpb.JobRecord, cause *weirpb.Failure, now time.Time) {
	if trial := r.Operation.GetTrial(); trial != nil {
		r.Spec = trial.Previous
		restart.ChangeVersion(r)
		verdict := "the new version failed, so the old one is back: "
		if trial.BackTo != nil {
			verdict = "the rollback failed, so the job is as it was: "
		}
		conclude(r, &weirpb.Outcome{Error: verdict + cause.Message})
		if was := trial.PreviousState; was != weirpb.JobState_RUNNING && was != weirpb.JobState_PENDING {
			end(r, was, now, "")
		}
		return
	}
	if cause.Kind == weirpb.Failure_RETRYABLE || !restart.Strike(r, r.Spec.GetPlan().GetRestartPolicy(), now) {
		return
	}
	if r.Operation.GetUpgrade() != nil || r.Operation.GetEdit() != nil {
		// The upgrade or the edit stays in the record: it may fix the failure, and a failed job can have either.
		r.State, r.Ended = weirpb.JobState_FAILED, timestamppb.New(now)
		return
	}
	end(r, weirpb.JobState_FAILED, now, "the job failed: "+cause.Message)
}

// refuse fails a job whose storage cannot be trusted or written.
func (j *job) refuse(err error) {
	now := j.cluster.now()
	j.update(func(r *weirpb.JobRecord) {
		end(r, weirpb.JobState_FAILED, now, clip(err.Error()))
		addFailure(r, newIncident(now, "", &weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: err.Error()}), now)
	})
}
