package lifecycle

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// The results of the methods in this file stay valid after further events. Callers must not change them.

// Record returns a job's record as it is in etcd, or nil.
func (c *Cluster) Record(name string) *weirpb.JobRecord {
	if i, ok := c.search(name); ok {
		return c.jobs[i].record
	}
	return nil
}

// Records returns the record of every job, sorted by name.
func (c *Cluster) Records() (records []*weirpb.JobRecord) {
	for _, j := range c.jobs {
		if j.record != nil {
			records = append(records, j.record)
		}
	}
	return records
}

// Summary is [Cluster.Status] without the plan, the workers and the checkpoints.
func (c *Cluster) Summary(name string) (*weirpb.JobStatus, error) {
	j, err := c.find(name)
	if err != nil {
		return nil, err
	}
	r, waitingFor := j.record, j.obstacle()
	s := &weirpb.JobStatus{
		Name: r.Name, Run: r.Run, State: j.state(), Attempt: r.Attempt, CheckpointsCompleted: r.CheckpointsCompleted,
		Parallelism: r.Spec.Parallelism, Backend: r.Spec.Backend, CheckpointInterval: r.Spec.CheckpointInterval,
		BinarySha256: r.Spec.Program.Binary.GetSha256(), Folder: Folder(r.Name, r.Run),
		Now: timestamppb.New(c.now()), Submitted: r.Submitted, RunningSince: stamp(j.runningSince), Ended: r.Ended,
		WaitingFor: waitingFor.words, Shortage: waitingFor.shortage, Degraded: j.degraded(), Operation: j.operation(), OperationWait: j.operationWait(), TroubleDetails: j.troubles(),
		Autoscale: r.Spec.Autoscale, AutoscaleReason: j.autoscaleReason(),
		Failures: r.Failures, FailuresSinceCheckpoint: r.Setbacks, FailuresTotal: r.FailuresTotal, ForgivenAttempt: r.ForgivenAttempt,
		Skip: r.Skip, SetAside: r.SetAside, SetAsideTotal: r.SetAsideTotal, RanToEnd: !Active(r) && j.finished(),
	}
	if a := j.attempt; a != nil {
		s.Parallelism = uint32(len(a.placement))
		s.Taskmanagers = slices.Compact(slices.Sorted(slices.Values(a.hostIDs())))
	}
	j.describeFollowers(s)
	if last := newest(r); last != nil {
		s.LastCheckpoint = timestamppb.New(last.Triggered.AsTime().Add(last.Duration.AsDuration()))
		s.UncommittedSince = j.uncommittedSince(s.LastCheckpoint)
	}
	return s, nil
}

// Status describes a job.
func (c *Cluster) Status(name string) (*weirpb.JobStatus, error) {
	s, err := c.Summary(name)
	if err != nil {
		return nil, err
	}
	j, _ := c.find(name)
	s.Plan, s.Retained = j.record.Spec.Plan, j.record.Retained
	s.Retention, s.RollbackPoints = RetentionOf(j.record.Spec), pointsOf(j.record.FormerVersions)
	s.Mirrors = j.mirrorStatus()
	for _, h := range j.history {
		s.History = append(s.History, &weirpb.CheckpointStatus{
			Barrier: h.Barrier, Attempt: h.Attempt, Triggered: h.Triggered, Completed: h.Completed, Committed: h.Committed,
			StateBytes: h.StateBytes, UploadedBytes: h.UploadedBytes, Acks: h.Acks,
		})
	}
	switch a := j.attempt; {
	case a != nil:
		s.Workers = a.workerStatus()
		if a.wasDeployed() {
			s.InFlight = withoutRecords(a.coordinator.InFlight())
		}
	case j.lastAttempt != nil && (!Active(j.record) || j.ending()):
		s.Workers = j.lastAttempt.workerStatus()
	}
	return s, nil
}

func (j *job) state() weirpb.JobState {
	switch {
	case !Active(j.record):
		return j.record.State
	case j.pending:
		return weirpb.JobState_PENDING
	case j.attempt.in(phaseRunning) || j.presumedRunning() || j.ending():
		return weirpb.JobState_RUNNING
	}
	return weirpb.JobState_RESTARTING
}

// ending reports whether the job has finished or stopped its work, and waits only for its savepoint or its
// final record to be written.
func (j *job) ending() bool { return j.finished() || j.quiet() && j.stopping() }

func (j *job) obstacle() obstacle {
	switch a := j.attempt; {
	case !Active(j.record) || j.ending() || a.in(phaseRunning, phaseFailed):
		return obstacle{}
	case a == nil:
		return j.waitingFor
	case a.in(phaseAdopting):
		return j.cluster.adoptionObstacle()
	case a.in(phaseRestoring):
		return obstacle{words: "its workers to restore their state"}
	}
	return obstacle{words: "its workers to start"}
}

// Unplaced reports whether a job is waiting for slots or for a TaskManager.
func (c *Cluster) Unplaced(name string) bool {
	j, err := c.find(name)
	return err == nil && j.attempt == nil && j.unplaced
}

func (j *job) operation() string {
	switch op := j.record.Operation; {
	case op.GetSavepoint().GetBarrier() == weirpb.Barrier_ALIGNED:
		return "savepoint"
	case op.GetSavepoint() != nil:
		return "stop"
	case op.GetEdit().GetErases():
		return "erasure"
	case op.GetEdit() != nil:
		return "edit"
	case op.GetUpgrade() != nil:
		return "upgrade"
	case op.GetTrial().GetRescale():
		return "rescale on trial"
	case op.GetTrial().GetBackTo() != nil:
		return "rollback on trial"
	case op.GetTrial() != nil:
		return "upgrade on trial"
	}
	_, why := j.nextSpec()
	return string(why)
}

// troubles lists what is wrong with the job but has not ended its attempt: the error of the
// collector's latest pass, and the calls that the workers are retrying.
func (j *job) troubles() (troubles []*weirpb.Trouble) {
	if pass := j.chores[collecting]; pass != nil && pass.err != nil {
		troubles = append(troubles, &weirpb.Trouble{Kind: weirpb.Trouble_STORAGE, Action: "delete old checkpoints", Error: clip(pass.err.Error())})
	}
	troubles = append(troubles, j.scheduleTroubles()...)
	if j.attempt != nil {
		for _, w := range j.attempt.workers {
			troubles = append(troubles, w.troubles...)
		}
	}
	return troubles
}

func (j *job) uncommittedSince(lastCheckpoint *timestamppb.Timestamp) *timestamppb.Timestamp {
	if !Active(j.record) || j.committed == idOf(newest(j.record)) {
		return nil
	}
	for _, s := range j.history {
		if s.Committed == nil {
			return s.Completed
		}
	}
	return lastCheckpoint
}

// withoutRecords takes out of a new status, which may be nil, what quotes data records and would make it megabytes long.
// It changes only copies of the acknowledgements, since an earlier status that shares them may still be being sent.
func withoutRecords(s *weirpb.CheckpointStatus) *weirpb.CheckpointStatus {
	if s == nil {
		return nil
	}
	s.Acks = slices.Clone(s.Acks)
	for i, ack := range s.Acks {
		if len(ack.Cleared)+len(ack.SetAside) > 0 {
			s.Acks[i] = proto.CloneOf(ack)
			s.Acks[i].Cleared, s.Acks[i].SetAside = nil, nil
		}
	}
	return s
}

func (a *attempt) workerStatus() (workers []*weirpb.WorkerStatus) {
	for _, w := range a.workers {
		s := &weirpb.WorkerStatus{Taskmanager: w.host.Id, Pid: w.pid, Subtasks: w.subtasks, Stats: w.stats, Earlier: w.earlier, Reported: stamp(w.reported)}
		if a.wasDeployed() {
			progress := a.coordinator.Worker(w.index)
			s.Committed, s.StageFull, s.Drained = progress.Committed, progress.StageFull, progress.Drained
		}
		workers = append(workers, s)
	}
	return workers
}

// WorkerOf returns the stream and the id of the worker that runs a subtask.
func (c *Cluster) WorkerOf(name string, subtask uint32) (Session, uint64, error) {
	j, err := c.find(name)
	if err != nil {
		return 0, 0, err
	}
	if !j.attempt.in(phaseRestoring, phaseRunning) {
		return 0, 0, j.wrongState("it has no workers now")
	}
	for _, w := range j.attempt.workers {
		if slices.Contains(w.subtasks, subtask) {
			return w.host.session, w.id, nil
		}
	}
	return 0, 0, status.Errorf(codes.InvalidArgument, "job %q has the subtasks 0 to %d", name, len(j.attempt.placement)-1)
}

// Now returns the time by the leader's clock.
func (c *Cluster) Now() time.Time { return c.now() }

func stamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
