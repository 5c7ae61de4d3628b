package lifecycle

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// maxStrikes is how many failures of its own, with no checkpoint between them, fail a job.
	maxStrikes = 3
	// echoGrace is how long a broken link waits to be explained by a crash at its other end.
	echoGrace    = 200 * time.Millisecond
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 5 * time.Second
	maxMessage   = 4 << 10
)

// A source says how far a failure can be believed, and whether waiting would help.
type source int

const (
	echo source = iota
	lostMachine
	ownFault
)

type failure struct {
	source   source
	incident *weirpb.Incident
}

// fail dooms the worker's attempt. The first cause stands, unless it is only an echo.
func (w *worker) fail(from source, cause *weirpb.Failure) {
	a := w.attempt
	if a.failure == nil || a.failure.source == echo && from != echo {
		a.failure = &failure{from, newIncident(a.cluster.now(), w.host.Id, cause)}
	}
}

func newIncident(now time.Time, taskmanager string, cause *weirpb.Failure) *weirpb.Incident {
	return &weirpb.Incident{
		Time: timestamppb.New(now), Taskmanager: taskmanager,
		Failure: &weirpb.Failure{
			Kind: cause.Kind, Message: clip(cause.Message), Operator: clip(cause.Operator), Skip: clip(cause.Skip), Restored: cause.Restored,
		},
	}
}

// clip makes text fit to be stored in a record.
func clip(text string) string {
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// recover ends an attempt that has failed, and records why.
func (j *job) recover() {
	f, now := j.attempt.failure, j.cluster.now()
	if f.source == echo && now.Sub(f.incident.Time.AsTime()) < echoGrace {
		return
	}
	if f.source == echo {
		j.noteCuts()
	}
	j.retire()
	j.starting = false
	j.update(func(r *weirpb.JobRecord) {
		addFailure(r, f.incident, now)
		if f.source != lostMachine {
			j.notBefore = now.Add(backoff(r.Setbacks))
		}
	})
}

// backoff is zero after the first failure, since most do not repeat.
func backoff(setbacks uint32) time.Duration {
	if setbacks < 2 {
		return 0
	}
	return min(firstBackoff<<min(setbacks-2, 10), maxBackoff)
}

// addFailure decides whether the job retries, fails, or goes back to its old version.
func addFailure(r *weirpb.JobRecord, incident *weirpb.Incident, now time.Time) {
	incident.Attempt = r.Attempt
	if r.Setbacks >= keptFailures && len(r.Failures) == keptFailures {
		// The first error of a restart loop is the one that explains it.
		r.Failures = slices.Concat(r.Failures[:1], r.Failures[2:])
	}
	r.Failures = appendLatest(r.Failures, incident, keptFailures)
	r.FailuresTotal++
	r.Setbacks++
	cause := incident.Failure
	if cause.Kind == weirpb.Failure_PEER {
		return
	}
	if trial := r.Operation.GetTrial(); trial != nil {
		r.Spec, r.Strikes = trial.Previous, 0
		conclude(r, &weirpb.Outcome{Error: "the new version failed, so the old one is back: " + cause.Message})
		if was := trial.PreviousState; was != weirpb.JobState_RUNNING && was != weirpb.JobState_PENDING {
			end(r, was, now, "")
		}
		return
	}
	if cause.Kind == weirpb.Failure_RETRYABLE {
		return
	}
	r.Strikes++
	if r.Strikes < maxStrikes && cause.Kind != weirpb.Failure_FATAL && !stuck(r.Failures) {
		return
	}
	if r.Operation.GetUpgrade() != nil {
		// The upgrade may be the cure, and works on a failed job.
		r.State, r.Ended = weirpb.JobState_FAILED, timestamppb.New(now)
		return
	}
	end(r, weirpb.JobState_FAILED, now, "the job failed: "+cause.Message)
}

// stuck reports whether the last two attempts both failed on a record that they restored.
func stuck(failures []*weirpb.Incident) bool {
	if len(failures) < 2 {
		return false
	}
	previous, last := failures[len(failures)-2], failures[len(failures)-1]
	return previous.Failure.Restored && last.Failure.Restored && previous.Attempt+1 == last.Attempt
}

// refuse fails a job whose storage cannot be trusted or written.
func (j *job) refuse(err error) {
	now := j.cluster.now()
	j.update(func(r *weirpb.JobRecord) {
		end(r, weirpb.JobState_FAILED, now, clip(err.Error()))
		addFailure(r, newIncident(now, "", &weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: err.Error()}), now)
	})
}
