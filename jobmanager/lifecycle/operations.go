package lifecycle

import (
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/restart"
)

// A stop, a rescale, an upgrade, an edit and a move all work in the same way. The attempt takes a checkpoint with a
// STOP barrier and commits its output. Then the job does whatever its record says comes next.

// wantedBarrier returns the barrier that an operation is waiting for, if any.
func (j *job) wantedBarrier() weirpb.Barrier_Kind {
	if s := j.record.Operation.GetSavepoint(); s != nil && s.Pinned == nil {
		return s.Barrier
	}
	if awaitsEdit(j.record) || j.unaided || j.successor.callsForStop() {
		return weirpb.Barrier_STOP
	}
	return weirpb.Barrier_KIND_UNSPECIFIED
}

// stopping reports whether the job has taken the checkpoint that it stops at.
func (j *job) stopping() bool {
	s := j.record.Operation.GetSavepoint()
	return s.GetPinned() != nil && s.Barrier != weirpb.Barrier_ALIGNED
}

// quiet reports whether nothing is running and all recorded output is committed.
func (j *job) quiet() bool { return j.attempt == nil && j.committed == idOf(newest(j.record)) }

// operate takes the next step of a savepoint, an upgrade, an edit or the job's end. It
// reports whether the job needs an attempt meanwhile.
func (j *job) operate() bool {
	r := j.record
	done := j.finished()
	switch s := r.Operation.GetSavepoint(); {
	case s.GetPinned() != nil && j.committed >= idOf(s.Pinned):
		j.export(s)
		return !done && !j.stopping()
	case awaitsEdit(r):
		return j.edit()
	case sweepsErasure(r):
		j.finishErasure()
		return !done
	case done && Active(r):
		j.update(func(r *weirpb.JobRecord) {
			if r.Operation.GetTrial() != nil {
				conclude(r, &weirpb.Outcome{})
			}
			end(r, weirpb.JobState_FINISHED, j.cluster.now(), "the job finished first")
		})
		return false
	case r.Operation.GetUpgrade() != nil && j.attempt == nil:
		return j.upgrade()
	}
	return true
}

func (j *job) export(s *weirpb.Operation_Savepoint) {
	export := j.await(subject{operation: j.record.Operation.Id}, Export{Manifest: s.Pinned.Manifest, To: s.To})
	if !export.done {
		return
	}
	j.update(func(r *weirpb.JobRecord) {
		if export.err != nil {
			conclude(r, &weirpb.Outcome{Error: clip("the savepoint could not be written: " + export.err.Error())})
			return
		}
		conclude(r, &weirpb.Outcome{Savepoint: s.To, Manifest: export.file})
		noteSent(r, s)
		if s.Barrier != weirpb.Barrier_ALIGNED {
			end(r, weirpb.JobState_STOPPED, j.cluster.now(), "")
		}
	})
}

// maySwitch reports whether an upgrade can switch versions without running the old version again. The old
// version should finish its own commits first, unless the job has ended, keeps failing or has taken too
// long.
func (j *job) maySwitch() bool {
	r := j.record
	return j.quiet() || !Active(r) || r.Setbacks >= maxStrikes || r.Operation.GetUpgrade().GetOverdue()
}

// LastCheckpoint is like [Cluster.RestorePoint], but it also counts the commits that this leader has heard
// of and not yet recorded.
func (c *Cluster) LastCheckpoint(name string) *weirpb.Deploy_Restore {
	j, err := c.find(name)
	if err != nil {
		return nil
	}
	return j.lastCheckpoint()
}

func (j *job) lastCheckpoint() *weirpb.Deploy_Restore {
	from := j.cluster.RestorePoint(j.record)
	if last := newest(j.record); last != nil {
		from.Committed = j.committed >= idOf(last)
	}
	return from
}

// upgrade switches versions between two attempts. It reports whether the old version must run first.
func (j *job) upgrade() bool {
	r := j.record
	if !j.maySwitch() {
		return true
	}
	next := r.Operation.GetUpgrade().Next
	// The switch will record what is known of the commits.
	if from := j.lastCheckpoint(); from != nil {
		vet := j.await(subject{checkpoint: idOf(newest(r)), operation: r.Operation.Id}, Vet{From: from, Next: next})
		if vet.err != nil {
			j.update(func(r *weirpb.JobRecord) { conclude(r, &weirpb.Outcome{Error: clip(vet.err.Error())}) })
		}
		if !vet.done || vet.err != nil {
			return false
		}
	}
	j.notBefore = j.cluster.now()
	j.update(func(r *weirpb.JobRecord) { beginTrial(r, next, nil) })
	return false
}

// beginTrial switches the job to its next version. That starts from the checkpoint back, or from the last one if back is nil.
func beginTrial(r *weirpb.JobRecord, next *weirpb.JobSpec, back *weirpb.Completed) {
	r.Operation.Step = &weirpb.Operation_Trial_{Trial: &weirpb.Operation_Trial{Previous: r.Spec, PreviousState: r.State, BackTo: back}}
	r.Spec, r.Setbacks = next, 0
	restart.ChangeVersion(r)
	if !Active(r) {
		revive(r)
	}
}

// A replacement is a reason to replace an attempt that has not failed. The job's status shows its value.
type replacement string

const (
	toUpgrade replacement = "upgrade"
	toRescale replacement = "rescale"
	toMove    replacement = "move"
)

// nextSpec returns the spec of the attempt that should replace the current one, and why. It returns nil if
// the current attempt can stay.
func (j *job) nextSpec() (*weirpb.JobSpec, replacement) {
	a, r := j.attempt, j.record
	switch {
	case a == nil:
		return r.Spec, ""
	case j.stopping() || awaitsEdit(r):
		return nil, ""
	case r.Operation.GetUpgrade() != nil:
		return r.Operation.GetUpgrade().Next, toUpgrade
	case int(r.Spec.Parallelism) != len(a.placement):
		return r.Spec, toRescale
	case a.onLeavingHost() || r.Operation == nil && j.spreadIsDue():
		return r.Spec, toMove
	}
	return nil, ""
}

// prepareSuccessor starts a successor when the current attempt should be replaced, or should have a standby. It drops
// a successor that has failed or is no longer the right one.
func (j *job) prepareSuccessor() {
	j.watchForRoom()
	j.leadFollowers()
	j.reviewSuccessor()
	spec, standby := j.successorSpec()
	if spec == nil || standby {
		j.unaided, j.tries = false, followerTries{}
	}
	if spec == nil || j.successor != nil || j.unaided || j.writing || !j.attempt.in(phaseRunning) || sweepsErasure(j.record) {
		return
	}
	if standby {
		j.launchStandby()
	} else if placement, _ := j.cluster.place(j, spec); placement != nil {
		j.launchSuccessor(spec, placement)
	} else {
		j.unaided = true
	}
}

// reviewSuccessor drops a successor that has failed or is no longer the right one.
func (j *job) reviewSuccessor() {
	s := j.successor
	if s == nil {
		return
	}
	switch spec, standby := j.successorSpec(); {
	case s.in(phaseFailed) && s.following != nil && j.attempt != nil && s.suits(spec):
		j.dropSuccessor()
		j.loseFollowers(s)
	case s.in(phaseFailed) || !s.suits(spec) || standby && (!s.isStandby() || j.lostItsSlots()):
		j.unaided = s.in(phaseFailed) && s.following == nil && j.attempt != nil
		j.roomSince = time.Time{} // A degraded job waits for spreadAfter again before it tries to move.
		j.dropSuccessor()
	case s.isStandby() && !standby && j.attempt.in(phaseRunning):
		j.promoteStandby()
	}
}

func (a *attempt) suits(spec *weirpb.JobSpec) bool {
	return spec != nil && int(spec.Parallelism) == len(a.placement) && !a.onLeavingHost() && proto.Equal(spec.Program, a.program) && a.following.suits(spec)
}

func (j *job) dropSuccessor() {
	if j.successor != nil {
		j.successor.dismiss()
		j.successor = nil
	}
}
