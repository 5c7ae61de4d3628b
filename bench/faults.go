package main

import (
	"slices"
	"syscall"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/e2e/cluster"
)

// A fault hits a running job, and returns when it did.
type fault func(*job, *weirpb.JobStatus) time.Time

func withSpare(cluster.T) cluster.Options { return cluster.Options{TaskManagers: 3} }

func killTaskManager(t cluster.T) results.Figures {
	return recoverInCount(t, withSpare, killHost)
}

func killHost(j *job, status *weirpb.JobStatus) time.Time {
	victim, at := j.TaskManager(status.Taskmanagers[0]), time.Now()
	victim.Signal(syscall.SIGKILL)
	return at
}

// freezeTaskManager stops the worker too, since Flink's subtasks stop with their TaskManager.
func freezeTaskManager(t cluster.T) results.Figures {
	return recoverInCount(t, withSpare, func(j *job, status *weirpb.JobStatus) time.Time {
		victim := j.TaskManager(status.Taskmanagers[0])
		pids, at := append(victim.Workers(), victim.PID()), time.Now()
		signal := func(signal syscall.Signal) {
			for _, pid := range pids {
				_ = syscall.Kill(pid, signal)
			}
		}
		j.t.Cleanup(func() { signal(syscall.SIGKILL) })
		signal(syscall.SIGSTOP)
		return at
	})
}

// recoverInCount hits count after five checkpoints, and lets it finish for its
// checksum. If the input runs out too soon, it starts over with twice as much.
func recoverInCount(t cluster.T, options func(cluster.T) cluster.Options, hit fault) (figures results.Figures) {
	for l := (load{workload: "count", records: 200 * million, keys: million}).scaled(); figures == nil; l.records *= 2 {
		failure := within(t, func(t cluster.T) {
			j := newJob(t, l, options(t))
			j.submit(time.Second)
			status := j.Await(jobName, "five checkpoints", func(s *weirpb.JobStatus) bool { return s.CheckpointsCompleted >= 5 || client.Ended(s) })
			if !client.Ended(status) && !slices.ContainsFunc(status.Workers, (*weirpb.WorkerStatus).GetDrained) {
				if took, ok := j.recovery(status, hit); ok {
					figures = results.Figures{recoveryTime: took.Seconds()}
				}
			}
			j.finish()
		})
		if failure != "" {
			t.Fatalf("%s", failure)
		}
	}
	return figures
}

// recovery is the time from a fault until every subtask runs with its state, unless the job ends first.
func (j *job) recovery(before *weirpb.JobStatus, hit fault) (took time.Duration, ok bool) {
	at := hit(j, before)
	after := j.Await(jobName, "a new attempt", func(s *weirpb.JobStatus) bool {
		return s.Attempt > before.Attempt && s.RunningSince.AsTime().After(at) || client.Ended(s)
	})
	return after.RunningSince.AsTime().Sub(at), !client.Ended(after)
}
