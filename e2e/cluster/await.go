package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
)

// Patience limits every wait and every command. It is generous, for the sake of
// loaded machines. A long test may raise it before it starts a cluster.
var Patience = 2 * time.Minute

// Eventually waits until holds returns true. What completes "waited for".
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > Patience {
			t.Fatalf("waited %v for %s", Patience, what)
		}
	}
}

// AwaitTaskManagers waits until a leader has exactly n TaskManagers, none of them dead.
func (c *Cluster) AwaitTaskManagers(n int) (status *weirpb.ClusterStatus) {
	c.t.Helper()
	Eventually(c.t, "the TaskManagers to join", func() bool {
		if !slices.ContainsFunc(c.JobManagers, (*Daemon).Running) {
			c.t.Fatalf("no JobManager is running")
		}
		status, _ = c.Client.Cluster(context.Background())
		return status != nil && len(status.Taskmanagers) == n &&
			!slices.ContainsFunc(status.Taskmanagers, func(t *weirpb.TaskManagerStatus) bool { return !Alive(int(t.Pid)) })
	})
	return status
}

// Status returns a job's status.
func (c *Cluster) Status(name string) *weirpb.JobStatus {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	job, err := c.Client.Status(ctx, name)
	if err != nil {
		c.t.Fatalf("status of %s: %v", name, err)
	}
	return job
}

// Await returns a job's first status of which holds is true. The job must not end before that.
func (c *Cluster) Await(name, what string, holds func(*weirpb.JobStatus) bool) *weirpb.JobStatus {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var last *weirpb.JobStatus
	var held bool
	_, err := c.Client.Watch(ctx, name, func(job *weirpb.JobStatus) bool {
		// A new leader shows a job as running before it has heard from the workers, which may be gone.
		awaitsAdoption := job.State == weirpb.JobState_RUNNING && job.WaitingFor != ""
		last, held = job, !awaitsAdoption && holds(job)
		return held || client.Ended(job)
	})
	if !held {
		if last != nil {
			last.Plan, last.History, last.Retained = nil, nil, nil
		}
		c.t.Fatalf("waited for %s of %s (%v), which is now:\n%s", what, name, err, prototext.Format(last))
	}
	return last
}

// AwaitState waits until a job is in a state.
func (c *Cluster) AwaitState(name string, state weirpb.JobState) *weirpb.JobStatus {
	c.t.Helper()
	return c.Await(name, "the state "+state.String(), func(job *weirpb.JobStatus) bool { return job.State == state })
}

// AwaitFinished waits until a job has finished.
func (c *Cluster) AwaitFinished(name string) *weirpb.JobStatus {
	c.t.Helper()
	return c.AwaitState(name, weirpb.JobState_FINISHED)
}

// AwaitRecovery waits until a job runs in an attempt after the given one.
func (c *Cluster) AwaitRecovery(name string, attempt uint32) *weirpb.JobStatus {
	c.t.Helper()
	return c.Await(name, "a new attempt", func(job *weirpb.JobStatus) bool {
		return job.Attempt > attempt && job.State == weirpb.JobState_RUNNING
	})
}

// AwaitCheckpoints waits until a job is running, and has completed n more checkpoints than it has now.
func (c *Cluster) AwaitCheckpoints(name string, n uint64) *weirpb.JobStatus {
	c.t.Helper()
	want := c.Status(name).CheckpointsCompleted + n
	return c.Await(name, "more checkpoints", func(job *weirpb.JobStatus) bool {
		return job.CheckpointsCompleted >= want && job.State == weirpb.JobState_RUNNING
	})
}

// Committed returns the lines of the files that a file sink has committed to a folder.
func Committed(t T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%v", err)
	}
	var lines []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			t.Fatalf("%v", err)
		}
		for line := range strings.Lines(string(text)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}
