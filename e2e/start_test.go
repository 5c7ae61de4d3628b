package e2e

import (
	"flag"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

var seed = flag.Uint64("seed", 1, "picks the moments and victims of kills")

func seeded(t *testing.T) *rand.Rand {
	t.Logf("-seed %d", *seed)
	var name uint64
	for _, c := range t.Name() {
		name = name*31 + uint64(c)
	}
	return rand.New(rand.NewPCG(*seed, name))
}

func ledger1(t *testing.T) string { return cluster.Binary(t, "e2e/jobs/ledger1") }

func ledger2(t *testing.T) string { return cluster.Binary(t, "e2e/jobs/ledger2") }

// submitLedger starts the first version of the ledger, with frequent checkpoints, and waits for some state.
func submitLedger(t *testing.T, c *cluster.Cluster, books *ledger.Control, flags ...string) *weirpb.JobStatus {
	t.Helper()
	name := c.Must(books.Args(append([]string{"submit", ledger1(t), "--checkpoint-interval", "100ms"}, flags...)...)...)
	return awaitOutput(t, c, books, name)
}

// awaitOutput waits until a job has committed more than there is now.
func awaitOutput(t *testing.T, c *cluster.Cluster, books *ledger.Control, name string) *weirpb.JobStatus {
	t.Helper()
	c.AwaitCheckpoints(name, 1)
	before := len(cluster.Committed(t, books.Output()))
	return c.Await(name, "more output", func(job *weirpb.JobStatus) bool {
		return job.State == weirpb.JobState_RUNNING && len(cluster.Committed(t, books.Output())) > before
	})
}

// finish ends the ledger's input, and checks all its output.
func finish(c *cluster.Cluster, books *ledger.Control, name string) {
	books.End()
	c.Must("wait", name)
	books.Check()
}

// killWorker kills one worker, and waits until its job runs again.
func killWorker(t *testing.T, c *cluster.Cluster, job *weirpb.JobStatus, pid int) {
	t.Helper()
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	c.AwaitRecovery(job.Name, job.Attempt)
}

// killTaskManager kills a TaskManager, waits until its job runs without it, and starts it again.
func killTaskManager(c *cluster.Cluster, job *weirpb.JobStatus, id string) {
	victim := c.TaskManager(id)
	victim.Kill()
	c.AwaitRecovery(job.Name, job.Attempt)
	victim.Start()
	c.AwaitTaskManagers(len(c.TaskManagers))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
}
