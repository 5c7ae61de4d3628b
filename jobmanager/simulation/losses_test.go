package simulation

import (
	"errors"
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// loseState has storage lose the state files of a job's last checkpoint. They can
// still be restored from, as they can while a TaskManager has its copies.
func (w *world) loseState(name string) bool {
	r := w.records[name]
	if r == nil || newest(r) == nil {
		return false
	}
	parts, _, _ := w.readCheckpoint(r.Run, newest(r).Manifest)
	for _, part := range parts {
		for _, file := range part.files {
			w.storage[r.Run][file].lost = true
		}
	}
	return true
}

// findLost is the collector's check of the newest manifest that it keeps.
func (w *world) findLost(r *weirpb.JobRecord) error {
	if newest(r) == nil {
		return nil
	}
	_, names, _ := w.readCheckpoint(r.Run, newest(r).Manifest)
	names = slices.DeleteFunc(names, func(name string) bool { return !w.storage[r.Run][name].lost })
	if len(names) == 0 {
		return nil
	}
	return &collector.LostError{Names: names}
}

// storeAgain uploads those of a part's files that the worker was told are lost.
func (w *worker) storeAgain(p *part) {
	for _, file := range p.files {
		if slices.Contains(w.lost, file) {
			w.w.tally["lost file stored again"]++
			w.w.put(w.deploy.Run, file, &object{})
		}
	}
}

// resubmit gives a stopped job's name to a new run that starts from its last checkpoint.
func (w *world) resubmit(name string) {
	w.ask("resubmit", func(c *lifecycle.Cluster) error {
		old := c.Record(name)
		if old.GetState() != weirpb.JobState_STOPPED || newest(old).Barrier.Kind != weirpb.Barrier_STOP {
			return errors.New("the job is not stopped")
		}
		run := fmt.Sprint("run", len(w.jobs)+1)
		err := c.Submit(&weirpb.JobRecord{
			Name: name, Run: run, Request: run, State: weirpb.JobState_PENDING, Origin: c.RestorePoint(old),
			Spec: w.newSpec(int(old.Spec.Parallelism), old.Spec.CheckpointInterval.AsDuration()),
		})
		if err == nil {
			before := w.jobs[old.Run]
			w.jobs[run] = w.newJob(name, run, before.length)
			w.jobs[run].output, w.jobs[run].edits = before.output, before.edits
		}
		return err
	})
}

// checkPurge checks that storage alone can bring a job back, unless the job is being deleted.
func (w *world) checkPurge(r *weirpb.JobRecord) {
	if r.Deleting {
		return
	}
	w.tally["obsolete run purged"]++
	if len(w.jobs[r.Run].marked) == 0 {
		violated("an earlier run of %s is purged before this one has marked a checkpoint", r.Name)
	}
}
