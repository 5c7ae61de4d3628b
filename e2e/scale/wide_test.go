//go:build chaos

package scale

import (
	"testing"
	"time"

	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestWideJobCheckpointsAndRecovers(t *testing.T) {
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			c, books := cluster.Start(t, cluster.Options{TaskManagers: 8, Slots: 8}), ledger.New(t)
			books.Burst = 20_000
			c.Must(books.Args("submit", branches.Binary(t), "-p", "64", "--backend", backend, "--checkpoint-interval", "1s")...)
			job := c.AwaitCheckpoints("branches", 3)
			if len(job.Taskmanagers) != 8 {
				t.Fatalf("the job runs on %v", job.Taskmanagers)
			}
			_, peak := cluster.Memory(int(job.Workers[0].Pid))
			t.Logf("a checkpoint took %v, and a worker peaked at %d MiB", job.Retained[len(job.Retained)-1].Duration.AsDuration(), peak>>20)

			killed := time.Now()
			c.TaskManagers[3].Kill()
			job = c.AwaitRecovery("branches", job.Attempt)
			t.Logf("attempt %d ran on %d TaskManagers %v after the kill", job.Attempt, len(job.Taskmanagers), time.Since(killed))
			c.AwaitCheckpoints("branches", 2)
			books.End()
			c.AwaitFinished("branches")
			t.Logf("%d lines are exact", branches.Check(t, books))
		})
	}
}
