package simulation

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// keptSavepoints is the --keep of every job that has a schedule.
const keptSavepoints = 2

// A past is what the checkers know of a run's upgrades and rollbacks.
type past struct {
	// promised holds the checkpoints from before an upgrade or an edit, which must stay for a day.
	promised []*weirpb.Completed
	// abandoned holds the checkpoints that a rollback went behind. A straggler may still commit their output.
	abandoned map[uint64]bool
}

// retention varies in a seed. In a story it is the default.
func (w *world) retention() *weirpb.Retention {
	if w.rng == nil {
		return nil
	}
	every := pick(w, []time.Duration{0, 4 * time.Second})
	return &weirpb.Retention{Checkpoints: uint32(1 + w.rng.IntN(4)), SavepointEvery: durationpb.New(every), Savepoints: keptSavepoints}
}

// submitScheduled is submit for a job that has a schedule.
func (w *world) submitScheduled(name string, interval, every time.Duration) {
	spec := w.newSpec(1, interval)
	spec.Retention = &weirpb.Retention{Checkpoints: 1, SavepointEvery: durationpb.New(every), Savepoints: keptSavepoints}
	w.submit(name, 1000, spec)
}

func (w *world) rollBack(name string, to uint64) {
	id := w.newID("rollback-")
	w.revive("rollback", name, func(c *lifecycle.Cluster) error { return c.Rollback(name, id, to, plan, w.patience()) })
}

// rollBackSomewhere goes to before the last upgrade, or to a retained checkpoint.
func (w *world) rollBackSomewhere(name string) {
	var to uint64
	if retained := w.records[name].GetRetained(); len(retained) > 0 && w.chance(2) {
		to = pick(w, retained).Barrier.Checkpoint
	}
	w.rollBack(name, to)
}

// passDay sets the clock forward. No process notices more than a pause.
func (w *world) passDay() {
	w.clockAhead += lifecycle.RollbackTime
	for _, j := range w.jobs {
		j.promised = nil
	}
}

// keptForLater returns what a record keeps beside its retained checkpoints and a user's savepoint.
func keptForLater(r *weirpb.JobRecord) (manifests []*weirpb.File) {
	all := []*weirpb.Completed{r.Operation.GetTrial().GetBackTo(), r.Schedule.GetPinned()}
	for _, former := range r.FormerVersions {
		all = append(all, former.Point.Checkpoint)
	}
	for _, c := range all {
		if c != nil {
			manifests = append(manifests, c.Manifest)
		}
	}
	return manifests
}

// checkGoingBack follows a change of the record. When a rollback passes its trial, the sink is to get
// everything after the earlier checkpoint once more.
func (j *job) checkGoingBack(before, after *weirpb.JobRecord) {
	recorded := after.CheckpointsCompleted > before.CheckpointsCompleted
	if recorded && newest(after).Barrier.Checkpoint <= newest(before).GetBarrier().GetCheckpoint() {
		violated("checkpoint ids go back")
	}
	if recorded && len(after.Retained) > int(lifecycle.RetentionOf(after.Spec).Checkpoints) {
		violated("%d checkpoints are retained", len(after.Retained))
	}
	switch trial := before.Operation.GetTrial(); {
	case !recorded || trial == nil || trial.Rescale:
	case trial.BackTo != nil:
		j.goBack(trial.BackTo, newest(after))
	case newest(before) != nil:
		j.promised = append(j.promised, newest(before))
	}
	for _, c := range j.promised {
		if !slices.ContainsFunc(keptForLater(after), func(f *weirpb.File) bool { return proto.Equal(f, c.Manifest) }) {
			violated("%s is from before an upgrade or an edit, and is not kept for a day", c.Manifest.Name)
		}
	}
}

func (j *job) goBack(to, first *weirpb.Completed) {
	back := to.Barrier.Checkpoint
	if !j.hasOutputOf(back) {
		violated("a rollback passes before the output of checkpoint %d is committed", back)
	}
	parts, _, err := j.w.readCheckpoint(j.run, to.Manifest)
	if err != nil {
		violated("the job goes back to %s, but %v", to.Manifest.Name, err)
	}
	if back < j.erasedAt {
		violated("the job goes back to checkpoint %d, from before an erasure", back)
	}
	if len(j.editsAt[back]) < len(j.edits) {
		j.w.tally["edit rolled back"]++
	}
	j.output, j.edits = positionsOf(parts), j.editsAt[back]
	if j.abandoned == nil {
		j.abandoned = make(map[uint64]bool)
	}
	for id := back + 1; id < first.Barrier.Checkpoint; id++ {
		j.abandoned[id] = true
	}
	j.promised = slices.DeleteFunc(j.promised, func(c *weirpb.Completed) bool { return c.Barrier.Checkpoint >= back })
	j.w.tally["rollback passed"]++
}

func (j *job) hasOutputOf(id uint64) bool {
	for p := range uint64(partitions) {
		if _, committed := j.markers[[2]uint64{j.takenAs(id), p}]; !committed {
			return false
		}
	}
	return true
}

// exportScheduled writes a scheduled savepoint, or fails halfway.
func (w *world) exportScheduled(r *weirpb.JobRecord, work lifecycle.Export) error {
	if w.records[r.Name].GetSchedule().GetWriting() != work.To.Folder || w.records[r.Name].Deleting {
		return errors.New("abandoned")
	}
	if id, _ := checkpoint.IDOf(work.Manifest.Name); !w.jobs[r.Run].hasOutputOf(id) {
		violated("%s is written before its output is committed", work.To.Folder)
	}
	if _, _, err := w.readCheckpoint(r.Run, work.Manifest); err != nil {
		violated("%s cannot be written: %v", work.To.Folder, err)
	}
	if _, full := w.gates["room"]; !w.scheduled[work.To.Folder] && (full || w.chance(5)) {
		w.scheduled[work.To.Folder] = false
		w.tally["scheduled savepoint failed"]++
		return errors.New("the disk is full")
	}
	w.scheduled[work.To.Folder] = true
	w.tally["scheduled savepoint written"]++
	return nil
}

func (w *world) discard(name string, folders ...string) {
	for _, folder := range folders {
		if slices.Contains(w.records[name].GetSchedule().GetKept(), folder) {
			violated("%s is kept, and is deleted", folder)
		}
		delete(w.scheduled, folder)
		w.tally["scheduled savepoint deleted"]++
	}
}

func (w *world) scheduledOf(name string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.scheduled)), func(folder string) bool { return !strings.HasPrefix(folder, name+"/") })
}

// checkNothingKeptTooLong is for a job that ended more than a day ago.
func (w *world) checkNothingKeptTooLong(r *weirpb.JobRecord) {
	if len(keptForLater(r)) > 0 {
		violated("%v are still kept after a day", keptForLater(r))
	}
	stored, kept := w.scheduledOf(r.Name), r.Schedule.GetKept()
	if len(kept) > keptSavepoints || !slices.Equal(stored, slices.Sorted(slices.Values(kept))) {
		violated("storage has the scheduled savepoints %v, and the job keeps %v", stored, kept)
	}
	for _, folder := range stored {
		if !w.scheduled[folder] {
			violated("%s is kept, but is not complete", folder)
		}
	}
}
