//go:build deploy

package deploy

import (
	"encoding/json"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

type jobStatus struct {
	State        string
	Attempt      int
	TaskManagers []string
	Checkpoints  int `json:"checkpoints_completed"`
}

type clusterStatus struct {
	Leader       string
	TaskManagers []struct{ ID string }
}

// ask runs a weir command with --json.
func ask[T any](s *shell, command string) (answer T) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.run("weir "+command+" --json")), &answer); err != nil {
		s.t.Fatalf("weir %s: %v", command, err)
	}
	return answer
}

func (s *shell) cluster() clusterStatus { return ask[clusterStatus](s, "jobmanager status") }

func (s *shell) status(name string) jobStatus { return ask[jobStatus](s, "status "+name) }

// await returns the first status of a running job of which holds is true.
func (s *shell) await(name, what string, holds func(jobStatus) bool) (job jobStatus) {
	s.t.Helper()
	cluster.Eventually(s.t, what, func() bool {
		time.Sleep(time.Second) // Each look is a process, or a container.
		job = s.status(name)
		if job.State == "FINISHED" || job.State == "FAILED" {
			s.t.Fatalf("waited for %s, and the job has ended:\n%s", what, s.run("weir status "+name))
		}
		return job.State == "RUNNING" && holds(job)
	})
	return job
}

func (s *shell) awaitCheckpoint(name string) jobStatus {
	s.t.Helper()
	before := s.status(name)
	return s.await(name, "a checkpoint", func(job jobStatus) bool { return job.Checkpoints > before.Checkpoints })
}

// awaitRecovery waits for a later attempt, and then for a checkpoint.
func (s *shell) awaitRecovery(name string, before jobStatus) jobStatus {
	s.t.Helper()
	s.await(name, "a new attempt", func(job jobStatus) bool { return job.Attempt > before.Attempt })
	return s.awaitCheckpoint(name)
}
