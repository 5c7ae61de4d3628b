package lifecycle

import (
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// An edit of a job's state is one more thing that can happen between two attempts. The job stops as for an upgrade.
// A chore then writes a new checkpoint, which is the last one with the changes applied. One write records that
// checkpoint and the edit's report, so the edit takes effect exactly once, whichever process dies when. The next
// attempt restores the new checkpoint as it would any other, and the job's code needs to know nothing of edits.

// Edit writes a checkpoint that is From with the changes of an operation applied. Give its result to [Cluster.Edited].
type Edit struct {
	From    *weirpb.Deploy_Restore
	Changes *weirpb.Operation_Edit
	// ID is the new checkpoint's, and Name is its manifest's.
	ID   uint64
	Name string
}

func (Edit) kind() choreKind { return editing }

// edited is the result of an [Edit].
type edited struct {
	checkpoint *weirpb.Completed
	report     *weirpb.EditReport
}

// Edited is [Cluster.Done] for an [Edit].
func (c *Cluster) Edited(id uint64, written *weirpb.Completed, report *weirpb.EditReport, err error) {
	if ch := c.chores[id]; ch != nil {
		ch.edited = edited{written, report}
	}
	c.Done(id, written.GetManifest(), err)
}

// Edit starts an edit of a job's state. A job that has ended stays so.
func (c *Cluster) Edit(request *weirpb.EditStateRequest) error {
	if Knows(c.Record(request.Name), request.Id) {
		return nil
	}
	j, err := c.findFree(request.Name)
	if err != nil {
		return err
	}
	if newest(j.record) == nil {
		return j.wrongState("it has no checkpoint to edit yet")
	}
	if !Active(j.record) {
		j.abandon(auditing, marking)
	}
	edit := &weirpb.Operation_Edit{Transfer: request.Transfer, Edit: request.Edit, Erases: request.Erases, Requested: timestamppb.New(c.now())}
	j.update(func(r *weirpb.JobRecord) {
		r.Patience = request.Patience
		r.Operation = &weirpb.Operation{Id: request.Id, Step: &weirpb.Operation_Edit_{Edit: edit}}
	})
	return nil
}

// awaitsEdit reports whether the record has an edit that is not applied yet.
func awaitsEdit(r *weirpb.JobRecord) bool {
	edit := r.Operation.GetEdit()
	return edit != nil && edit.Report == nil
}

// mayEdit reports whether an edit can go ahead once the job has no attempt. A job that can should first stop at a
// checkpoint that has no records in flight, and finish its commits.
func (j *job) mayEdit() bool {
	r := j.record
	stopped := j.quiet() && newest(r).Barrier.Kind != weirpb.Barrier_PERIODIC
	return stopped || !Active(r) || r.Setbacks >= maxStrikes || r.Operation.GetEdit().Overdue
}

// edit applies an edit between two attempts. It reports whether the job must run first.
func (j *job) edit() bool {
	r, c := j.record, j.cluster
	if j.attempt != nil || !j.mayEdit() {
		return true
	}
	j.dropSuccessor() // Followers have the state from before the edit.
	id := editID(r)
	name := checkpoint.ManifestName(id, r.Attempt, c.config.Term) + "-" + r.Operation.Id
	work := j.await(subject{checkpoint: id, operation: r.Operation.Id}, Edit{From: j.lastCheckpoint(), Changes: r.Operation.GetEdit(), ID: id, Name: name})
	switch {
	case work.err != nil:
		j.update(func(r *weirpb.JobRecord) { conclude(r, &weirpb.Outcome{Error: work.err.Error()}) })
	case work.done:
		j.recordEdit(work.edited)
	}
	return false
}

// editID returns the id of the checkpoint that an edit writes. No attempt has used it: see addAttempt. The collector
// spares its files, since it is above the floor.
func editID(r *weirpb.JobRecord) uint64 { return max(r.FirstCheckpoint, idOf(newest(r))+1) + 1 }

// spendEditID raises the collector's floor past an edit. What its failed tries have written then goes, even if the job never runs again.
func spendEditID(r *weirpb.JobRecord) { r.FirstCheckpoint = editID(r) + 1 }

// failEdit is part of the write that ends an edit with an error. It returns what the user is told.
func failEdit(r *weirpb.JobRecord, reason string) string {
	if sweepsErasure(r) {
		return clip("the key is gone from the state, but earlier checkpoints may be left, so erase it again: " + reason)
	}
	spendEditID(r)
	return clip("nothing was changed: " + reason)
}

func (j *job) recordEdit(result edited) {
	now, written := j.cluster.now(), result.checkpoint
	j.notBefore = now
	if j.record.Operation.GetEdit().Erases {
		j.lastAttempt, j.history, j.stoppedFirst = nil, nil, nil // They may quote keys.
	}
	j.update(func(r *weirpb.JobRecord) {
		edit := r.Operation.GetEdit()
		written.Triggered, written.Duration = edit.Requested, durationpb.New(now.Sub(edit.Requested.AsTime()))
		if r.Committed >= idOf(newest(r)) {
			r.Committed = idOf(written)
		}
		r.CheckpointsCompleted++
		spendEditID(r)
		// A record that failed on the old state gets another try, since the edit may have been made for its sake.
		r.Suspects = nil
		if edit.Erases {
			edit.Report = result.report
			forgetAllBefore(r, written)
			return
		}
		keepForRollback(r, "edit", r.Spec, now)
		r.Retained = appendLatest(r.Retained, written, int(RetentionOf(r.Spec).Checkpoints))
		conclude(r, &weirpb.Outcome{Report: result.report})
	})
}
