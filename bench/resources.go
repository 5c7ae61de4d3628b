package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// startCluster starts the TaskManagers once the JobManager is up, as flink.py does.
func startCluster(t cluster.T) results.Figures {
	c := cluster.New(t, twoTaskManagers)
	began := time.Now()
	leader := c.JobManagers[0].Start()
	cluster.Eventually(t, "a leader", func() bool { return strings.Contains(leader.Log(), "leading") || !leader.Running() })
	for _, d := range c.TaskManagers {
		d.Start()
	}
	var took time.Duration
	for _, joined := range c.AwaitTaskManagers(len(c.TaskManagers)).Taskmanagers {
		took = max(took, joined.Joined.AsTime().Sub(began))
	}
	return results.Figures{startTime: took.Seconds(), idleMemory: mebibytes(sumOfPeaks(daemons(c)))}
}

func daemons(c *cluster.Cluster) (pids []int) {
	for _, d := range slices.Concat(c.JobManagers, c.TaskManagers) {
		pids = append(pids, d.PID())
	}
	return pids
}

func workers(c *cluster.Cluster) (pids []int) {
	for _, d := range c.TaskManagers {
		pids = append(pids, d.Workers()...)
	}
	return pids
}

func sumOfPeaks(pids []int) (sum int64) {
	for _, pid := range pids {
		_, peak := cluster.Memory(pid)
		sum += peak
	}
	return sum
}

// watchMemory follows the sum of all processes' peaks until stop is called. It
// has to poll, because a worker's peak is gone with its process.
func watchMemory(t cluster.T, c *cluster.Cluster) (stop func() int64) {
	var most int64
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		var known []int
		for tick := time.Tick(50 * time.Millisecond); ; {
			known = slices.DeleteFunc(known, func(pid int) bool { return !cluster.Alive(pid) })
			if len(known) < len(c.TaskManagers) {
				known = workers(c)
			}
			most = max(most, sumOfPeaks(append(daemons(c), known...)))
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	stop = sync.OnceValue(func() int64 {
		close(done)
		watcher.Wait()
		return most
	})
	t.Cleanup(func() { stop() })
	return stop
}

// idleJob measures over two default checkpoint intervals, with state in place.
func idleJob(t cluster.T) results.Figures {
	j := newJob(t, load{workload: "count", records: 5 * million, keys: million}.scaled(), twoTaskManagers)
	j.submit(defaultInterval, "--stay")
	j.awaitSaved(j.records)
	pids := workers(j.Cluster)
	began, before := time.Now(), cpuTime(t, pids)
	time.Sleep(10 * time.Second)
	share := float64(cpuTime(t, pids)-before) / float64(time.Since(began))
	j.Must("stop", jobName, "--drain")
	j.verifyOutput()
	return results.Figures{idleCPU: 100 * share}
}

// cpuTime reads the scheduler's count for each thread, since clock ticks are too coarse for an idle process.
func cpuTime(t cluster.T, pids []int) (sum time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(threads) == 0 {
			t.Fatalf("/proc has no schedstat of worker %d", pid)
		}
		for _, path := range threads {
			text, err := os.ReadFile(path)
			check(t, err)
			var ran time.Duration
			_, err = fmt.Sscan(string(text), &ran)
			check(t, err)
			sum += ran
		}
	}
	return sum
}

// endedWorkersCPU waits for the workers to end, and returns the CPU time that Linux has added to their TaskManagers' accounts.
func endedWorkersCPU(t cluster.T, c *cluster.Cluster) (sum time.Duration) {
	// The children's user and system times are fields 16 and 17 of stat, and field 3 is the first after the program's name.
	const childTimes, tick = 16 - 3, 10 * time.Millisecond
	cluster.Eventually(t, "the workers to end", func() bool { return len(workers(c)) == 0 })
	for _, d := range c.TaskManagers {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.PID()))
		check(t, err)
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		for _, field := range fields[childTimes : childTimes+2] {
			ticks, err := strconv.Atoi(field)
			check(t, err)
			sum += time.Duration(ticks) * tick
		}
	}
	return sum
}
