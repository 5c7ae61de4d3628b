package lifecycle

import (
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
)

// An eraser drives a cluster whose one job has ended. It does every chore at once, except a [Discard].
type eraser struct {
	*Cluster
	job      *job
	edit     Edit
	pass     Collect
	discards []uint64
}

func completedAt(id uint64, manifest string) *weirpb.Completed {
	return &weirpb.Completed{Barrier: &weirpb.Barrier{Checkpoint: id, Kind: weirpb.Barrier_STOP}, Manifest: &weirpb.File{Name: manifest}}
}

func newEraser(schedule *weirpb.Schedule) *eraser {
	now := time.Now()
	c := New(Config{Term: 1, Now: func() time.Time { return now }}, []*weirpb.JobRecord{{
		Name: "job", Run: "run", State: weirpb.JobState_CANCELED, Attempt: 1, FirstCheckpoint: 1, Committed: 5, Schedule: schedule,
		Spec: &weirpb.JobSpec{Parallelism: 1, Program: &weirpb.Program{}}, Retained: []*weirpb.Completed{completedAt(5, checkpoint.ManifestName(5, 1, 1))},
	}})
	e := &eraser{Cluster: c, job: c.jobs[0]}
	e.settle()
	return e
}

func (e *eraser) settle() {
	for effects := e.Effects(); len(effects) > 0; effects = e.Effects() {
		for _, effect := range effects {
			switch effect := effect.(type) {
			case Write:
				e.Written(effect.Expect.Next())
			case Chore:
				e.do(effect)
			}
		}
	}
}

func (e *eraser) do(c Chore) {
	switch work := c.Work.(type) {
	case Discard:
		e.discards = append(e.discards, c.ID)
	case Edit:
		e.edit = work
		e.Edited(c.ID, completedAt(work.ID, work.Name), &weirpb.EditReport{}, nil)
	case Collect:
		e.pass = work
		e.Done(c.ID, nil, nil)
	default:
		e.Done(c.ID, nil, nil)
	}
}

func (e *eraser) erase(t *testing.T) {
	if err := e.Edit(&weirpb.EditStateRequest{Id: "erase", Name: "job", Erases: true}); err != nil {
		t.Fatal(err)
	}
	e.settle()
}

func TestAnErasureWaitsForDoomedSavepoints(t *testing.T) {
	e := newEraser(&weirpb.Schedule{Doomed: []string{"job/savepoints/a", "job/savepoints/b"}})
	e.erase(t)
	for i := range 2 {
		if OutcomeOf(e.job.record, "erase") != nil {
			t.Fatalf("the erasure has ended with %d of 2 savepoints deleted", i)
		}
		e.Done(e.discards[i], nil, nil)
		e.settle()
	}
	if outcome := OutcomeOf(e.job.record, "erase"); outcome == nil || outcome.Error != "" {
		t.Errorf("the outcome is %v", outcome)
	}
}

func TestAnErasureLeavesNothingOfEarlierFailures(t *testing.T) {
	e := newEraser(nil)
	e.job.stopFirst("the followers gave up: ann")
	e.erase(t)
	// An edit that failed had the same id.
	left := checkpoint.FileName(e.edit.ID, 1, "edit-failed-entries-0")
	if len(collector.Garbage([]string{left}, e.pass.Floor, nil, e.pass.Followers)) == 0 {
		t.Errorf("a pass with the floor %d leaves %s", e.pass.Floor, left)
	}
	next := &weirpb.JobRecord{Retained: e.job.record.Retained}
	addAttempt(next, nil)
	if next.FirstCheckpoint < e.pass.Floor {
		t.Errorf("the next attempt starts at %d, below the floor %d", next.FirstCheckpoint, e.pass.Floor)
	}
	if e.job.stoppedFirst != nil {
		t.Errorf("the status still has %v", e.job.stoppedFirst)
	}
}

func TestALostMirrorOrStandbyIsRemembered(t *testing.T) {
	e := newEraser(nil)
	var sessions []Session
	for _, id := range []string{"a", "b", "c"} {
		sessions = append(sessions, e.Join(&weirpb.Register{Id: id, Slots: 1}))
	}
	e.mirrors[LocalName(e.job.record)] = []*host{e.hosts[0]}
	e.launch(e.job, e.job.record.Spec, []*host{e.hosts[1]})
	for _, session := range sessions {
		e.Disconnected(session)
	}
	if got := e.LostHolders("job"); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %v", got)
	}
}
