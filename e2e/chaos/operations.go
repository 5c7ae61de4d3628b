package main

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	maxParallelism = 4
	// slowLimit is how long a job is slowed down in the hope of an unaligned checkpoint.
	slowLimit = 8 * time.Second
)

// operation makes a fault of what an operator does to a job, one thing at a time.
func operation(do func(*turn, *job)) func(*turn) {
	return func(t *turn) {
		for _, i := range t.random.Perm(len(t.jobs)) {
			if j := t.jobs[i]; j.busy.TryLock() {
				defer j.busy.Unlock()
				do(t, j)
				return
			}
		}
	}
}

// outages counts the faults that keep commands from something that they need.
type outages struct{ begun, ended atomic.Int64 }

// begin notes an outage that lasts until end is called.
func (o *outages) begin() (end func()) {
	o.begun.Add(1)
	return func() { o.ended.Add(1) }
}

// watch returns a function that reports whether an outage has been under way at any time since.
func (o *outages) watch() (met func() bool) {
	ended := o.ended.Load()
	return func() bool { return o.begun.Load() > ended }
}

// command runs a weir command until it succeeds. It may be refused only for want of slots or of a TaskManager
// with room on its disk, or because storage failed or every JobManager was down while it ran.
func (t *turn) command(args ...string) (stdout string) {
	cluster.Eventually(t.t, "weir "+args[0]+" to succeed", func() bool {
		storageFailed, wasUnmanaged := t.bucket.outages.watch(), t.unmanaged.watch()
		r := t.Run(args...)
		switch {
		case r.Code == 0:
			stdout = strings.TrimSpace(r.Stdout)
			return true
		case strings.Contains(r.Stderr, bucketURL) && storageFailed():
			t.refusals.Add(1)
			fallthrough
		case strings.Contains(r.Stderr, "cannot reach a leading JobManager") && wasUnmanaged():
			t.note("weir %s is repeated after: %s", args[0], lastMessage(r))
		case !strings.Contains(r.Stderr, "slots") && !strings.Contains(r.Stderr, syscall.ENOSPC.Error()):
			t.t.Fatalf("%s", r)
		}
		time.Sleep(time.Second)
		return false
	})
	return stdout
}

// lastMessage returns the error with which a command ended.
func lastMessage(r cluster.Result) string {
	return strings.TrimSpace(r.Stderr[max(0, strings.LastIndex(r.Stderr, "weir: ")):])
}

// resize picks another parallelism for a job.
func (t *turn) resize(j *job) string {
	j.parallelism = (j.parallelism+t.random.IntN(maxParallelism-1))%maxParallelism + 1
	return strconv.Itoa(j.parallelism)
}

func (t *turn) rescale(j *job) {
	t.command("rescale", j.name, t.resize(j))
	t.injected("%s to %d", j.name, j.parallelism)
}

func (t *turn) savepoint(j *job) {
	j.savepoints = append(j.savepoints, t.command("savepoint", j.name))
	t.injected("%s", j.name)
}

func (t *turn) stopAndStart(j *job) {
	savepoint := t.command("stop", j.name)
	j.savepoints = append(j.savepoints, savepoint)
	j.noteEnd(t.Status(j.name))
	t.command(j.submission(t.resize(j), "--from", savepoint)...)
	t.injected("%s at parallelism %d", j.name, j.parallelism)
}

func (t *turn) killUnaligned(j *job) {
	t.whileUnaligned(j, func(status *weirpb.JobStatus, records int) {
		if len(status.Workers) == 0 || !t.mayKillWorker() {
			return
		}
		if pid := int(status.Workers[t.random.IntN(len(status.Workers))].Pid); pid != 0 && syscall.Kill(pid, syscall.SIGKILL) == nil {
			t.injected("%s, with %d records in flight", j.name, records)
		}
	})
}

func (t *turn) rescaleUnaligned(j *job) {
	t.whileUnaligned(j, func(*weirpb.JobStatus, int) {
		t.command("cancel", j.name)
		records := branches.InFlight(t.bucket, t.Status(j.name))
		t.command("rescale", j.name, t.resize(j))
		t.command("resume", j.name)
		if records > 0 {
			t.injected("%s to %d, with %d records in flight", j.name, j.parallelism, records)
		}
	})
}

// whileUnaligned slows a job down until its newest checkpoint holds records in flight, and then acts.
func (t *turn) whileUnaligned(j *job, act func(status *weirpb.JobStatus, records int)) {
	defer branches.SlowDown(t.t, j.books)()
	ctx, cancel := context.WithTimeout(context.Background(), slowLimit)
	defer cancel()
	var records int
	status, err := t.Client.Watch(ctx, j.name, func(status *weirpb.JobStatus) bool {
		records = branches.InFlight(t.bucket, status)
		return records > 0
	})
	if err == nil {
		act(status, records)
	}
}
