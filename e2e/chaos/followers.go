package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/branches"
)

// followerLimit is how long a fault waits for followers to hit. Other faults may keep them from coming.
const followerLimit = 8 * time.Second

// upgrade has followers take a job's state to the other backend, or back to its own.
func (t *turn) upgrade(j *job) {
	backend := []string{"heap", "pebble"}[t.random.IntN(2)]
	// A fault may fail the new version on its trial. The old one then goes on, and its output must still be exact.
	r := t.Run("upgrade", j.name, branches.Binary(t.t), "--backend", backend)
	if r.Code == 0 {
		t.injected("%s to %s", j.name, backend)
		return
	}
	t.refusals.Add(1)
	t.note("weir upgrade failed: %s", lastMessage(r))
}

func (t *turn) killFollower(j *job) {
	parallelism := t.resize(j)
	ctx, cancel := context.WithCancel(context.Background())
	var killing sync.WaitGroup
	defer killing.Wait()
	defer cancel()
	killing.Go(func() {
		// Followers of so little state are soon done, so this cannot wait for a watch to report them.
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if status, err := t.Client.Status(ctx, j.name); err == nil && t.killOneOf(status, status.Followers) {
				return
			}
		}
	})
	t.command("rescale", j.name, parallelism)
}

func (t *turn) killStandby(j *job) {
	if status := t.awaitStandby(j); status != nil {
		t.killOneOf(status, status.Standby)
	}
}

func (t *turn) killWithStandby(j *job) {
	if status := t.awaitStandby(j); status != nil {
		t.kill(t.hostOf(status.Taskmanagers[t.random.IntN(len(status.Taskmanagers))]))
	}
}

// awaitStandby gives a job a standby, which it keeps until its run ends. It returns nil unless that is soon loaded.
func (t *turn) awaitStandby(j *job) *weirpb.JobStatus {
	// Two subtasks leave some TaskManagers to the standby.
	j.parallelism = min(j.parallelism, 2)
	t.command("rescale", j.name, strconv.Itoa(j.parallelism), "--standby")
	ctx, cancel := context.WithTimeout(context.Background(), followerLimit)
	defer cancel()
	status, err := t.Client.Watch(ctx, j.name, func(s *weirpb.JobStatus) bool { return s.Standby.GetLoaded() && len(s.Taskmanagers) > 0 })
	if err != nil {
		return nil
	}
	return status
}

// hostOf returns the machine of the TaskManager with an id.
func (s *site) hostOf(id string) *machine {
	return s.hosts[slices.Index(s.TaskManagers, s.TaskManager(id))]
}

// killOneOf kills one of a job's followers, which may be nil, and reports whether it found one.
func (t *turn) killOneOf(status *weirpb.JobStatus, followers *weirpb.FollowerStatus) bool {
	for _, id := range followers.GetTaskmanagers() {
		for _, pid := range t.hostOf(id).Processes() {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			runs := slices.ContainsFunc(status.Workers, func(w *weirpb.WorkerStatus) bool { return w.Pid == int64(pid) })
			// It may have taken over by now, so it counts as a worker.
			if string(name) == "weir-worker-"+status.Name+"\x00" && !runs && t.mayKillWorker() && syscall.Kill(pid, syscall.SIGKILL) == nil {
				t.injected("process %d of %s", pid, status.Name)
				return true
			}
		}
	}
	return false
}
