package local

import (
	"errors"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/restart"
)

// keptFailures is how many failures a run remembers, for their positions.
const keptFailures = 10

// Restarts takes the error that has ended an attempt, and reports whether a cluster would start another at once, or under the
// job's restart policy. Unlike a cluster, it gives a job with no policy one attempt. It leaves retryable errors to the caller.
func (r *Run) Restarts(ended error, policy *weirpb.RestartPolicy) bool {
	failure, ok := errors.AsType[FailureError](ended)
	if !ok || failure.Kind == weirpb.Failure_RETRYABLE {
		return false
	}
	h := r.history
	h.Skip = r.Skip
	h.Failures = append(h.Failures[max(0, len(h.Failures)-keptFailures+1):], &weirpb.Incident{Attempt: r.attempts, Failure: failure.Failure})
	r.replays = restart.Replay(h, failure.Failure)
	return r.replays || policy != nil && !restart.Strike(h, policy, r.Now())
}

// Resume prepares a run that has failed for more attempts, as `weir resume --skip` does.
func (r *Run) Resume(skip ...string) error {
	if err := restart.CheckSkip(r.history, skip); err != nil {
		return err
	}
	r.Skip = slices.Concat(r.Skip, skip)
	restart.Forgive(r.history)
	return nil
}
