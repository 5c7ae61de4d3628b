package worker

import (
	"fmt"
	"os"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/wallclock"
	"github.com/weirstream/weir/taskmanager/task"
)

// startClock returns the clock that an attempt goes by. It refuses a host that disagrees with the
// JobManager about the time. If the host's clock later jumps too far, and stays there, it calls fail.
func startClock(deploy *weirpb.Deploy, fail func(error)) (*wallclock.Clock, error) {
	host, _ := os.Hostname()
	clock := wallclock.New(func(jump time.Duration) bool {
		if jump.Abs() <= wallclock.MaxSkew {
			return true
		}
		// The next attempt compares the clocks again, and so finds out whether the jump was right.
		fail(&task.Error{Kind: weirpb.Failure_RETRYABLE, Err: fmt.Errorf("the clock of host %s has jumped by %v", host, jump.Round(time.Second))})
		return false
	})
	own, theirs := clock.Now(), deploy.Now.AsTime()
	if deploy.Now != nil && own.Sub(theirs).Abs() > wallclock.MaxSkew {
		return nil, task.HostError{Err: &task.Error{Kind: weirpb.Failure_RETRYABLE, Err: fmt.Errorf(
			"the clock of host %s reads %s and the JobManager's reads %s: set the one that is wrong",
			host, own.UTC().Format(time.RFC3339), theirs.Format(time.RFC3339))}}
	}
	return clock, nil
}
