//go:build chaos

package netns

import (
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestAJobMovesAwayFromACutBetweenItsTaskManagers(t *testing.T) {
	network := New(t)
	address := network.Address()
	hosts := []*Host{network.Host("a"), network.Host("b"), network.Host("spare")}
	c, books := cluster.Start(t, cluster.Options{JobManagerAddresses: []string{address + ":6123"}}), ledger.New(t)
	start := func(h *Host) {
		d := c.NewTaskManager("--host", h.Address)
		d.Prefix = h.Prefix()
		d.Start()
		c.AwaitTaskManagers(len(c.TaskManagers))
	}
	start(hosts[0])
	start(hosts[1])
	c.Must(books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger", "-p", "2", "--checkpoint-interval", "100ms")...)
	start(hosts[2])

	hosts[0].Cut(hosts[1].Address)
	job := c.Await("ledger", "a move", func(job *weirpb.JobStatus) bool {
		return job.State == weirpb.JobState_RUNNING && slices.Contains(job.Taskmanagers, c.TaskManagers[2].ID())
	})
	cause := job.Failures[len(job.Failures)-1].Failure.Message
	if !strings.Contains(cause, c.TaskManagers[0].ID()) || !strings.Contains(cause, c.TaskManagers[1].ID()) || job.Degraded {
		t.Errorf("it runs on %v after %q", job.Taskmanagers, cause)
	}
	books.End()
	c.AwaitFinished("ledger")
	books.Check()
}
