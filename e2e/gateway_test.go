package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/internal/s3test"
)

// A bare 404 must not pass for a lost marker, checkpoint or binary, whichever process meets it.
func TestEveryProcessWaitsOutAGatewayThatHasLostItsRoute(t *testing.T) {
	t.Parallel()
	var outage s3test.Outage
	bucket, books := s3test.Fake(t, outage.Wrap), ledger.New(t)
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Env: bucket.Env, JobManagerFlags: []string{"--storage", bucket.URL + "/weir"}})
	job := submitLedger(t, c, books)
	for _, victim := range []struct {
		name    string
		restart func()
	}{
		{"a worker", func() { check(t, syscall.Kill(int(job.Workers[0].Pid), syscall.SIGKILL)) }},
		{"a TaskManager with an empty disk", func() {
			c.TaskManagers[0].Kill()
			check(t, os.RemoveAll(c.TaskManagers[0].DataDir))
			c.TaskManagers[0].Start()
		}},
		{"the JobManager", func() {
			c.JobManagers[0].Kill()
			c.JobManagers[0].Start()
		}},
	} {
		t.Log("restart", victim.name)
		outage.Begin(s3test.BareNotFound)
		victim.restart()
		before := outage.Answered.Load()
		cluster.Eventually(t, "it to try again and again", func() bool { return outage.Answered.Load() > before+6 })
		outage.End()
		c.AwaitTaskManagers(1)
		if victim.name != "the JobManager" {
			c.AwaitRecovery("ledger", job.Attempt)
		}
		job = awaitOutput(t, c, books, "ledger")
	}
	finish(c, books, "ledger")
}
