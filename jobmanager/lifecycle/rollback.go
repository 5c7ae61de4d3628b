package lifecycle

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/collector"
)

// A rollback is an upgrade whose trial starts from an earlier checkpoint. It differs in two ways:
//
//   - The job does not stop at a checkpoint first. That state would be thrown away, and its output is unwanted.
//   - The write that ends the trial also forgets the checkpoints after the one that the job went back to.
//
// Until that write the job's last checkpoint stays as it is, in the record and in storage, and the trial commits
// nothing new. So a trial that fails, or the loss of etcd, leaves the job where it was.
//
// Attempts and checkpoints keep counting upward. The output that is written again therefore has higher numbers than
// any marker or receipt in a sink, and the sink takes it as new. The commits of the earlier checkpoint itself are
// left alone if they are known to be finished. Otherwise they are repeated as after a crash, which is safe.

const (
	// RollbackTime is how long a job keeps its version from before an upgrade or an edit.
	RollbackTime = 24 * time.Hour
	// A record keeps at most maxFormerVersions, and at most maxFormerBytes of them, since arguments may be long.
	maxFormerVersions = 20
	maxFormerBytes    = 128 << 10
)

// ChangeTime returns when the upgrade or the edit after a rollback point took effect. The point's checkpoint may be much older.
func ChangeTime(point *weirpb.RollbackPoint) time.Time {
	return point.Expires.AsTime().Add(-RollbackTime)
}

// backTo returns the checkpoint that a rollback on trial starts from, or nil.
func backTo(r *weirpb.JobRecord) *weirpb.Completed { return r.Operation.GetTrial().GetBackTo() }

// keepForRollback keeps the job's last checkpoint, and the version that took it. It is part of the write that
// records the first checkpoint after a change, and comes before that checkpoint is added.
func keepForRollback(r *weirpb.JobRecord, change string, version *weirpb.JobSpec, now time.Time) {
	last := newest(r)
	if last == nil {
		return
	}
	former := &weirpb.FormerVersion{
		Point: &weirpb.RollbackPoint{Checkpoint: last, Change: change, Expires: timestamppb.New(now.Add(RollbackTime))},
		Spec:  proto.CloneOf(version),
	}
	former.Spec.Plan = nil
	r.FormerVersions, r.ChangedAt = appendLatest(r.FormerVersions, former, maxFormerVersions), idOf(last)
	for len(r.FormerVersions) > 1 && proto.Size(&weirpb.JobRecord{FormerVersions: r.FormerVersions}) > maxFormerBytes {
		r.FormerVersions = r.FormerVersions[1:]
	}
	// An upgrade may have stored the same binary again because the earlier copy was damaged.
	for _, former := range r.FormerVersions {
		if binary := r.Spec.Program.Binary; bytes.Equal(former.Spec.Program.Binary.GetSha256(), binary.GetSha256()) {
			former.Spec.Program.Binary = binary
		}
	}
}

// passTrial notes what the trial in the record leaves behind, if there is one. Its checkpoint c is about to be added.
func passTrial(r *weirpb.JobRecord, c *weirpb.Completed) {
	switch trial := r.Operation.GetTrial(); {
	case trial == nil || trial.Rescale:
	case trial.BackTo == nil:
		keepForRollback(r, "upgrade", trial.Previous, c.Triggered.AsTime())
	default:
		back := idOf(trial.BackTo)
		r.Retained = slices.DeleteFunc(r.Retained, func(c *weirpb.Completed) bool { return idOf(c) > back })
		r.FormerVersions = slices.DeleteFunc(r.FormerVersions, func(f *weirpb.FormerVersion) bool { return idOf(f.Point.Checkpoint) >= back })
		r.Committed = max(r.Committed, back)
		r.ChangedAt = min(r.ChangedAt, back)
	}
}

// expireFormerVersions drops what was kept for a rollback, once its time is up or it is found to be damaged.
func (j *job) expireFormerVersions() bool {
	if pass := j.collected; pass != nil {
		if unusable := UnusableVersions(j.record, pass.err); unusable > 0 {
			j.update(func(r *weirpb.JobRecord) { r.FormerVersions = r.FormerVersions[unusable:] })
			return true
		}
	}
	expired := func(f *weirpb.FormerVersion) bool { return !j.cluster.now().Before(f.Point.Expires.AsTime()) }
	if slices.ContainsFunc(j.record.FormerVersions, expired) {
		j.update(func(r *weirpb.JobRecord) { r.FormerVersions = slices.DeleteFunc(r.FormerVersions, expired) })
	}
	return true
}

// UnusableVersions returns how many of a record's former versions, from the oldest, must go after a [Collect] has ended
// with err. A damaged one would stop all collection. Those before it go too, or a rollback would go further back than
// the user expects, and could not say all that it undoes.
func UnusableVersions(r *weirpb.JobRecord, err error) int {
	unreadable, found := errors.AsType[*collector.UnreadableError](err)
	if !found {
		return 0
	}
	for i, former := range slices.Backward(r.FormerVersions) {
		if former.Point.Checkpoint.Manifest.Name == unreadable.Manifest {
			return i + 1
		}
	}
	return 0
}

func pointsOf(versions []*weirpb.FormerVersion) (points []*weirpb.RollbackPoint) {
	for _, former := range versions {
		points = append(points, former.Point)
	}
	return points
}

// A Target is what a rollback would return a job to.
type Target struct {
	Checkpoint *weirpb.Completed
	// Spec is the version that took the checkpoint. It may lack its plan.
	Spec *weirpb.JobSpec
	// Undoes lists the upgrades and edits since, oldest first.
	Undoes []*weirpb.RollbackPoint
	// Committed is the latest checkpoint of the job whose output is known to be committed.
	Committed uint64
}

// RollbackTarget says what a rollback to a checkpoint would return to, or why the job cannot go there now. Zero
// stands for the checkpoint from before the latest upgrade or edit.
func (c *Cluster) RollbackTarget(name string, id uint64) (Target, error) {
	j, err := c.findFree(name)
	if err != nil {
		return Target{}, err
	}
	target, err := j.findTarget(id)
	if err == nil && isFinal(newest(j.record)) {
		err = j.wrongState(fmt.Sprintf("it has run to its end, so only a new run can go back: "+
			"`weir checkpoints %s` gives the location of checkpoint %d, for `weir submit --from`", name, idOf(target.Checkpoint)))
	}
	return target, err
}

func (j *job) findTarget(id uint64) (Target, error) {
	r := j.record
	if id == 0 && len(r.FormerVersions) == 0 {
		return Target{}, status.Errorf(codes.FailedPrecondition, "job %q keeps nothing from before an upgrade or an edit, as it does for a day after one: "+
			"pass --to with an id from `weir checkpoints %[1]s`, or start from one of `weir savepoints %[1]s`", j.name)
	}
	for i, former := range slices.Backward(r.FormerVersions) {
		if id == 0 || id == idOf(former.Point.Checkpoint) {
			return Target{former.Point.Checkpoint, former.Spec, pointsOf(r.FormerVersions[i:]), j.committed}, nil
		}
	}
	i := slices.IndexFunc(r.Retained, func(c *weirpb.Completed) bool { return idOf(c) == id })
	switch {
	case i < 0:
		return Target{}, status.Errorf(codes.FailedPrecondition, "job %q does not keep checkpoint %d: `weir checkpoints %[1]s` lists those that it does, and --retain keeps more", j.name, id)
	case id <= r.ChangedAt:
		return Target{}, status.Errorf(codes.FailedPrecondition, "checkpoint %d is from before an upgrade or an edit of job %q, and Weir does not know which version took it: "+
			"pass its location to `weir submit --from`", id, j.name)
	}
	return Target{Checkpoint: r.Retained[i], Spec: r.Spec, Committed: j.committed}, nil
}

// Rollback puts a job on trial from an earlier checkpoint, whose manifest has the given plan.
func (c *Cluster) Rollback(name, id string, to uint64, plan *weirpb.Plan, patience *durationpb.Duration) error {
	if Knows(c.Record(name), id) {
		return nil
	}
	target, err := c.RollbackTarget(name, to)
	if err != nil {
		return err
	}
	j, _ := c.find(name)
	// The retention stays as it is now, so that a rollback deletes no savepoint.
	spec := proto.CloneOf(target.Spec)
	spec.Plan, spec.Retention = plan, j.record.Spec.Retention
	if c.checkRoom(j, spec) != nil {
		spec.ParallelismInherited = true // The user did not ask for this parallelism now, so the job may share slots.
	}
	if err := j.checkGrowth(spec); err != nil {
		return err
	}
	if !Active(j.record) {
		j.abandon(auditing, marking)
	}
	j.retire()
	j.dropSuccessor()
	j.notBefore = c.now()
	j.update(func(r *weirpb.JobRecord) {
		r.Patience, r.Operation = patience, &weirpb.Operation{Id: id}
		beginTrial(r, spec, target.Checkpoint)
	})
	return nil
}
