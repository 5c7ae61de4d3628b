package jobmanager

import (
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestARestartPolicyCountsFailuresAcrossCheckpoints(t *testing.T) {
	n := newSite(t).startLeader()
	taskmanager := n.addTaskManager()
	n.submit("job", "two-tries")
	failAfterCheckpoints := func(message string) {
		n.awaitCheckpoints("job", 2)
		n.awaitJob("job", message, func(job *weirpb.JobStatus) bool {
			if last := len(job.Failures) - 1; last >= 0 && job.Failures[last].Failure.Message == message {
				return true
			}
			taskmanager.mu.Lock()
			defer taskmanager.mu.Unlock()
			for id, deploy := range taskmanager.deployed {
				if deploy.Attempt == job.Attempt && job.State == weirpb.JobState_RUNNING {
					taskmanager.fail(id, weirpb.Failure_JOB, message)
				}
			}
			return false
		})
	}
	failAfterCheckpoints("the first failure")
	failAfterCheckpoints("the second failure")
	n.awaitState(weirpb.JobState_FAILED)
}
