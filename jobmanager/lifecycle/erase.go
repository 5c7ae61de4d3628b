package lifecycle

import (
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// An erasure is an edit after which nothing older may be left. The record forgets all earlier checkpoints, and the
// operation lasts until the collector has deleted them. The job runs again meanwhile.
//
// A TaskManager keeps a run's copies, mirrors and logs under the run's local name, and removes whatever has a name
// that the leader does not list. An erasure changes the local name. So every TaskManager removes the old files as it
// would a deleted job's, even one that hears of it only much later.

// LocalName returns the name under which TaskManagers keep the files of a job's run. It starts with the run's id.
func LocalName(r *weirpb.JobRecord) string {
	if r.GetErasedAt() == 0 {
		return r.GetRun()
	}
	return fmt.Sprintf("%s-%d", r.Run, r.ErasedAt)
}

const erasedText = "(removed by `weir erase`)"

// forgetAllBefore makes c the job's only checkpoint, and removes all text that may quote a record. The JobManager
// is never told the key, so it cannot pick out the text that has it.
func forgetAllBefore(r *weirpb.JobRecord, c *weirpb.Completed) {
	r.Retained, r.ErasedAt, r.FormerVersions = []*weirpb.Completed{c}, idOf(c), nil
	r.ObsoleteRuns = slices.Clone(r.FormerRuns)
	doomUnfinished(r)
	for _, incident := range r.Failures {
		incident.Failure.Message = erasedText
	}
	for _, record := range r.SetAside {
		record.Description = erasedText
	}
	for _, outcome := range r.Outcomes {
		if outcome.Error != "" {
			outcome.Error = erasedText
		}
	}
}

// sweepsErasure reports whether an erasure is applied, and waits for the collector. The job has no followers
// meanwhile, so the collector need spare none of their files.
func sweepsErasure(r *weirpb.JobRecord) bool { return r.Operation.GetEdit().GetReport() != nil }

// erasureToCollect returns the id of the erasure that a pass of the collector would complete if it began now, or
// the empty string. No pass can while an earlier checkpoint is still being read.
func (j *job) erasureToCollect() string {
	r := j.record
	isEarlier := func(manifest *weirpb.File) bool {
		id, _ := checkpoint.IDOf(manifest.Name)
		return id < r.ErasedAt
	}
	if !sweepsErasure(r) || slices.ContainsFunc(slices.Concat(j.borrowed, spared(r)), isEarlier) {
		return ""
	}
	return r.Operation.Id
}

// finishErasure ends an erasure once the earlier checkpoints, the folders of earlier runs and the doomed savepoints
// are deleted.
func (j *job) finishErasure() {
	pass, purge := j.collected, j.chores[purging]
	if pass == nil || pass.subject.operation != j.record.Operation.Id || purge != nil && !purge.done || len(j.discardable()) > 0 {
		return
	}
	j.update(func(r *weirpb.JobRecord) {
		outcome := &weirpb.Outcome{Report: r.Operation.GetEdit().Report}
		if pass.err != nil {
			outcome.Error = pass.err.Error()
		}
		conclude(r, outcome)
	})
}
