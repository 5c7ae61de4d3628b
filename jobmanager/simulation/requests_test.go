package simulation

import (
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// ask makes a request of the leader that was elected last. If there is no leader, the request is lost.
func (w *world) ask(what string, request func(*lifecycle.Cluster) error) {
	if l := w.current(); l != nil {
		l.request(what, request)
	}
}

func (w *world) newID(prefix string) string {
	w.requests++
	return prefix + strconv.Itoa(w.requests)
}

// newSpec returns a version with a higher number than any before.
func (w *world) newSpec(parallelism int, interval time.Duration, traits ...string) *weirpb.JobSpec {
	return &weirpb.JobSpec{
		Program: &weirpb.Program{Platform: platform, Args: append([]string{w.newID("")}, traits...)},
		Plan:    plan, Backend: w.backend, Parallelism: uint32(parallelism), CheckpointInterval: durationpb.New(interval), Retention: w.retention(),
	}
}

func (w *world) newJob(name, run string, length int) *job {
	return &job{
		w: w, name: name, run: run, length: length, editLog: newEditLog(),
		markers: make(map[[2]uint64]commit), deployments: make(map[uint32]*weirpb.Deploy), attemptOf: make(map[uint64]uint32),
		recorded: make(map[uint64]bool), marked: make(map[uint64]bool), savepoints: make(map[string]positions),
	}
}

func (w *world) submit(name string, length int, spec *weirpb.JobSpec) {
	run := fmt.Sprint("run", len(w.jobs)+1)
	w.jobs[run] = w.newJob(name, run, length)
	record := &weirpb.JobRecord{Name: name, Run: run, Request: run, State: weirpb.JobState_PENDING, Spec: spec}
	w.ask("submit", func(c *lifecycle.Cluster) error { return c.Submit(record) })
}

func (w *world) savepoint(name, to string, barrier weirpb.Barrier_Kind) {
	id := w.newID("savepoint-")
	w.ask("savepoint", func(c *lifecycle.Cluster) error {
		err := c.Savepoint(name, id, &weirpb.Location{Folder: to}, "", barrier, w.patience())
		if err == nil && barrier == weirpb.Barrier_FINAL {
			w.jobs[c.Record(name).Run].drained = true
		}
		return err
	})
}

// revive makes a request that may start a job which has ended.
func (w *world) revive(what, name string, request func(*lifecycle.Cluster) error) {
	w.ask(what, func(c *lifecycle.Cluster) error {
		err := request(c)
		if err == nil {
			w.jobs[c.Record(name).Run].revivals++
		}
		return err
	})
}

func (w *world) resume(name string, skip ...string) {
	id := fmt.Sprint("resume-", w.planned)
	w.revive("resume", name, func(c *lifecycle.Cluster) error { return c.Resume(name, id, skip) })
}

func (w *world) upgrade(name string, traits ...string) {
	if r := w.records[name]; r != nil {
		next := w.newSpec(int(r.Spec.Parallelism), r.Spec.CheckpointInterval.AsDuration(), traits...)
		next.Autoscale, next.Standby = r.Spec.Autoscale, r.Spec.Standby
		id := "upgrade-" + next.Program.Args[0]
		w.revive("upgrade", name, func(c *lifecycle.Cluster) error {
			if r := c.Record(name); r != nil && versionOf(r.Spec.Program).number > versionOf(next.Program).number {
				return fmt.Errorf("a later version has overtaken this one")
			}
			return c.Upgrade(name, id, next, w.patience())
		})
	}
}

func (w *world) rescale(name string, n int) {
	w.ask("rescale", func(c *lifecycle.Cluster) error { return c.Rescale(name, uint32(n), nil, w.patience()) })
}

func (w *world) cancel(name string) {
	w.ask("cancel", func(c *lifecycle.Cluster) error { return c.Cancel(name) })
}

func (w *world) remove(name string) {
	w.ask("delete", func(c *lifecycle.Cluster) error { return c.Delete(name) })
}
