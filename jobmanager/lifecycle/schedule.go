package lifecycle

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A scheduled savepoint is a copy of a checkpoint that the job has taken anyway. It needs no barrier of its own and
// is no operation, so it never holds up the job, and never makes a user's request wait. Each step is in the record
// first, so any leader finishes it:
//
//  1. When one is due, the record pins the last checkpoint, and names the savepoint's folder.
//  2. Once that checkpoint's output is committed, it is exported.
//  3. The record keeps the folder and dooms the oldest ones, or dooms this folder if the export failed.
//  4. The doomed folders are deleted. Only a name from step 1 is ever doomed, so no savepoint of a user is.

const (
	// SavepointsFolder is the folder of savepoints within a job's folder.
	SavepointsFolder = "savepoints"
	// scheduledSuffix ends the name of a scheduled savepoint. A user's ends with a random id of another length.
	scheduledSuffix = "-scheduled"
	// retrySavepointEvery is the longest time until a scheduled savepoint that failed is tried again.
	retrySavepointEvery = 10 * time.Minute
	keptSentSavepoints  = 20
)

// SavepointName returns the name of a savepoint's folder. Its last part tells it from others of the same second.
func SavepointName(job string, taken time.Time, last string) string {
	return fmt.Sprintf("%s-%s-%s", job, taken.UTC().Format("20060102-150405"), last)
}

// IsScheduled reports whether a folder is named like a scheduled savepoint.
func IsScheduled(folder string) bool { return strings.HasSuffix(folder, scheduledSuffix) }

func savepointEvery(spec *weirpb.JobSpec) time.Duration {
	return spec.GetRetention().GetSavepointEvery().AsDuration()
}

// schedule takes the next step of the job's scheduled savepoints.
func (j *job) schedule() bool {
	pinned := j.record.Schedule.GetPinned()
	if pinned == nil {
		j.abandon(scheduling)
	}
	switch {
	case pinned == nil && j.savepointIsDue():
		j.update(beginScheduled)
	case pinned == nil:
	case j.committed >= idOf(pinned):
		j.exportScheduled()
	case !Active(j.record) || backTo(j.record) != nil:
		j.update(doomUnfinished) // The checkpoint's output may never be committed.
	}
	if !j.writing {
		j.discardDoomed()
	}
	return true
}

// savepointIsDue reports whether the last checkpoint is the first of a new period. Periods start at multiples of
// their length, so that an hourly savepoint does not drift.
func (j *job) savepointIsDue() bool {
	r := j.record
	every, last := savepointEvery(r.Spec), newest(r)
	if every == 0 || last == nil || isFinal(last) || !Active(r) || r.Operation != nil || len(r.Schedule.GetDoomed()) >= MaxKept {
		return false
	}
	if r.Schedule.GetError() != "" {
		every = min(every, retrySavepointEvery)
	}
	latest := cmp.Or(r.Schedule.GetLatest(), r.Submitted)
	return !last.Triggered.AsTime().Truncate(every).Equal(latest.AsTime().Truncate(every))
}

func beginScheduled(r *weirpb.JobRecord) {
	r.Schedule = cmp.Or(r.Schedule, &weirpb.Schedule{})
	s, last := r.Schedule, newest(r)
	name := SavepointName(r.Name, last.Triggered.AsTime(), fmt.Sprint(idOf(last), scheduledSuffix))
	s.Writing, s.Pinned, s.Latest = path.Join(r.Name, SavepointsFolder, name), last, last.Triggered
}

func (j *job) exportScheduled() {
	s := j.record.Schedule
	export := j.await(subject{operation: s.Writing}, ExportScheduled{Export{Manifest: s.Pinned.Manifest, To: &weirpb.Location{Folder: s.Writing}}})
	if !export.done {
		return
	}
	j.update(func(r *weirpb.JobRecord) {
		s := r.Schedule
		if export.err != nil {
			s.Error = clip(export.err.Error())
			doomUnfinished(r)
			return
		}
		s.Kept = append(s.Kept, s.Writing)
		s.Writing, s.Pinned, s.Error = "", nil, ""
		keep := RetentionOf(r.Spec).Savepoints
		if trial := r.Operation.GetTrial(); trial != nil {
			keep = max(keep, RetentionOf(trial.Previous).Savepoints) // That version may come back.
		}
		surplus := max(len(s.Kept)-int(keep), 0)
		s.Doomed, s.Kept = append(s.Doomed, s.Kept[:surplus]...), s.Kept[surplus:]
	})
}

// doomUnfinished gives up the scheduled savepoint that is under way, if there is one.
func doomUnfinished(r *weirpb.JobRecord) {
	if s := r.Schedule; s.GetPinned() != nil {
		s.Doomed = append(s.Doomed, s.Writing)
		s.Writing, s.Pinned = "", nil
	}
}

// discardable returns the doomed savepoints, except those that a job starts from.
func (j *job) discardable() []string {
	return slices.DeleteFunc(slices.Clone(j.record.Schedule.GetDoomed()), func(folder string) bool {
		return j.cluster.isOrigin(j.name, strings.TrimPrefix(folder, j.name+"/"))
	})
}

func (j *job) discardDoomed() {
	folders := j.discardable()
	if len(folders) == 0 {
		return
	}
	// A folder that is doomed meanwhile waits its turn, so that a slow deletion is not started over and over.
	first := folders[0]
	if j.await(subject{operation: first}, Discard{Folder: first}).done {
		j.update(func(r *weirpb.JobRecord) {
			r.Schedule.Doomed = slices.DeleteFunc(r.Schedule.Doomed, func(folder string) bool { return folder == first })
		})
	}
}

// scheduleTroubles reports a scheduled savepoint that has failed, until one succeeds.
func (j *job) scheduleTroubles() []*weirpb.Trouble {
	r := j.record
	if r.Schedule.GetError() == "" || !Active(r) || savepointEvery(r.Spec) == 0 {
		return nil
	}
	return []*weirpb.Trouble{{Kind: weirpb.Trouble_STORAGE, Action: "write a scheduled savepoint", Error: r.Schedule.Error}}
}

// noteSent remembers a user's savepoint, if a listing of the job's folder of savepoints would not show it.
func noteSent(r *weirpb.JobRecord, s *weirpb.Operation_Savepoint) {
	if s.To.Url != "" || path.Dir(s.To.Folder) != path.Join(r.Name, SavepointsFolder) {
		sent := &weirpb.SentSavepoint{To: s.To, DownloadTo: s.DownloadTo, Taken: s.Pinned.Triggered}
		r.SentSavepoints = appendLatest(r.SentSavepoints, sent, keptSentSavepoints)
	}
}

// inheritSavepoints gives a run the savepoints of the run whose name it took. It has none of its own yet.
func inheritSavepoints(r, old *weirpb.JobRecord) {
	r.Schedule, r.SentSavepoints = old.Schedule, old.SentSavepoints
	doomUnfinished(r)
}
