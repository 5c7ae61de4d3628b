package stream

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/restart"
	"github.com/weirstream/weir/stream/graph"
)

// RestartPolicy makes the job fail once so many attempts have failed within a span of time, whatever checkpoints
// come between them. With a span of zero, an attempt counts until the next checkpoint. The default is 3 and zero.
//
// Only errors and panics of the job's own code count. Lost machines, [Retryable] errors and records that are set aside do not.
// A job that is started by hand, or in a test, fails at its first error unless it has a policy.
func (j *Job) RestartPolicy(attempts int, within time.Duration) {
	if attempts < 1 || attempts > restart.MaxAttempts || within < 0 {
		j.graph().Mistake(graph.CallSite(), fmt.Errorf("RestartPolicy needs from 1 to %d attempts, and a time that is not negative", restart.MaxAttempts))
	}
	j.graph().SetRestartPolicy(attempts, within)
}
