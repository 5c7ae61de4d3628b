package lifecycle

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/jobmanager/autoscale"
)

// A new version of a job is on trial until its first checkpoint: if it fails before that, the old
// version comes back. maxTrial is the longest time before that checkpoint is triggered.
const maxTrial = 30 * time.Second

// A job is one job's record in etcd, together with the work that this leader has under way for it.
//
// The record says what should be true: the job's state and spec, its last
// checkpoints, and the operation that a user has asked for. After every event,
// [job.advance] compares the record with what is running, and takes the next
// step toward it. Requests start no work themselves: they change the record.
// So a new leader, which starts from the records alone, goes on from wherever
// the old one stopped. It adopts the attempt that is running: see adoption.go.
//
// A submitted job is PENDING. It becomes RUNNING when its first attempt gets a
// number, and its record stays RUNNING while attempts fail and are replaced.
// (RESTARTING appears only in the status.) It ends as FINISHED, STOPPED, FAILED
// or CANCELED. A resume or an upgrade makes a job that ended unfinished PENDING
// again. Each attempt has a life of its own: see [phase].
//
// These invariants keep the job's output exactly once:
//
//   - The record field is always durable. A change goes to etcd first, and the
//     job acts on it only after etcd has confirmed it. A job has at most one
//     write under way, and until it is confirmed only [job.coordinate] runs.
//   - At most one attempt is deployed and not dismissed. A successor gets no
//     further than phaseReady until it has become the job's attempt.
//   - An attempt is deployed only after its number and its first checkpoint id
//     are in the record. Workers of an earlier attempt may still be alive, but
//     no checkpoint that they have in flight can be recorded.
//   - A checkpoint counts from the moment that it is in the record. The workers
//     are told to commit its output only after it is also marked in storage.
//   - No attempt starts, and no checkpoint is collected, until an audit has
//     shown that storage agrees with the record.
//   - At most one operation is in the record. It ends in the same write that
//     records its outcome.
//
// To add behaviour, write a step that derives its next action from the record
// and the attempt's phase, and list it in [job.advance]. A step runs after every
// event, so it must do nothing when its action is already under way.
type job struct {
	cluster *Cluster
	name    string
	record  *weirpb.JobRecord // as it is in etcd; nil until the first write is through
	writing bool              // whether a change of the record is on its way to etcd
	chores  [choreKinds]*chore

	// attempt is the current attempt, or nil between two. It is never in phaseDismissed.
	attempt *attempt
	// lastAttempt is the latest attempt that this leader deployed and then dismissed.
	lastAttempt *attempt
	// successor is the next attempt. It is started while the current one still runs, to keep the pause short.
	// Its workers may load the state meanwhile: see followers.go.
	successor *attempt
	// unaided means that no successor could be started, so the current attempt stops without one.
	unaided   bool
	tries     followerTries
	standby   standbyTries
	notBefore time.Time // the earliest time to start the next attempt
	roomSince time.Time // since when a degraded job has had room to spread out
	// committed is the latest checkpoint whose output is known to be committed. It may be ahead of the record,
	// and each update copies it there.
	committed uint64
	wait      wait
	// policy is set while the job autoscales.
	policy *autoscale.Policy
	// borrowed holds the manifests that requests are reading.
	borrowed []*weirpb.File
	// collected is the latest pass of the collector that has ended.
	collected *chore
	// lostHolders is for [Cluster.LostHolders].
	lostHolders []string

	// The remaining fields serve only the job's status. pending is set from a submission or a resume until an
	// attempt first runs or fails.
	pending      bool
	waitingFor   obstacle
	unplaced     bool
	runningSince time.Time
	history      []*weirpb.CheckpointStatus
	stoppedFirst *weirpb.Incident
}

// setRecord makes r, which is durable in etcd, the job's record, and drops whatever r no longer calls for.
func (j *job) setRecord(r *weirpb.JobRecord) {
	if j.record != nil && j.record.Run != r.Run {
		j.abandonAllBut(choreKinds)
		*j = job{cluster: j.cluster, name: j.name}
	}
	j.record, j.committed = r, max(j.committed, r.Committed)
	if r.State == weirpb.JobState_PENDING {
		j.pending = true
	}
	if r.Operation == nil {
		j.abandon(exporting, vetting, editing)
	}
	if !Active(r) {
		j.retire()
		j.dropSuccessor()
		j.notBefore, j.waitingFor, j.unplaced = time.Time{}, obstacle{}, false
	}
}

// advance takes every step that is possible now. A step returns false if the later steps must wait. The
// later steps also wait once a step has started a write.
func (j *job) advance() {
	if j.record == nil {
		return
	}
	for _, step := range [...]func(*job) bool{(*job).purge, (*job).supervise, (*job).audit, (*job).saveCheckpoint, (*job).adoptAttempt, (*job).expireFormerVersions, (*job).schedule, (*job).limitWait, (*job).operate, (*job).autoscale, (*job).run} {
		if j.writing || !step(j) {
			break
		}
	}
	j.feedFollowers()
	j.coordinate()
}

// purge deletes a deleted job's files, and then its record.
func (j *job) purge() bool {
	r := j.record
	if !r.Deleting {
		return true
	}
	j.abandonAllBut(purging)
	if j.await(subject{}, Purge{Runs: append(slices.Clone(r.FormerRuns), r.Run), Savepoints: j.discardable()}).done {
		j.put(r.Replaced)
	}
	return false
}

// supervise ends an attempt that has failed or has done its work. It also ends one that is not running yet
// if one of the attempt's TaskManagers is shutting down.
func (j *job) supervise() bool {
	a := j.attempt
	if a == nil {
		return true
	}
	j.noteCommits()
	switch {
	case a.wasDeployed() && a.coordinator.Ended():
		j.retire()
		if j.record.Origin.GetEnded() {
			j.update(func(r *weirpb.JobRecord) { r.Origin.Committed = true })
		}
	case a.in(phaseFailed):
		j.recover()
		return false
	case !a.in(phaseRunning) && a.onLeavingHost():
		j.retire()
	}
	return true
}

// retire dismisses the current attempt, if there is one, and leaves the job with none.
func (j *job) retire() {
	if a := j.attempt; a != nil {
		a.dismiss()
		j.abandon(storing)
		if a.wasDeployed() {
			j.lastAttempt = a
		}
	}
	j.attempt, j.unaided = nil, false
	j.tries, j.standby = followerTries{}, standbyTries{}
	j.runningSince, j.roomSince = time.Time{}, time.Time{}
}

// audit blocks the later steps until storage is known to agree with the record. Until then nothing runs,
// and no checkpoint is deleted.
func (j *job) audit() bool {
	audit := j.await(subject{}, Audit{Newest: idOf(newest(j.record))})
	if audit.err != nil && (Active(j.record) || j.record.Operation != nil) {
		j.refuse(audit.err)
	}
	return audit.done && audit.err == nil
}

// run starts an attempt for an active job that has none, and takes it from phaseReady to phaseRestoring.
func (j *job) run() bool {
	if !Active(j.record) {
		return true
	}
	j.prepareSuccessor()
	if j.writing {
		return false
	}
	if j.attempt == nil {
		j.start()
	}
	switch a := j.attempt; {
	case a.in(phaseReady):
		a.enter(phaseNumbered)
		j.update(func(r *weirpb.JobRecord) {
			addAttempt(r, a.hostIDs())
			r.Spec.Plan = a.plan.Proto
		})
	case a.in(phaseNumbered):
		// The job takes no step while it writes, so the number is durable by now.
		j.deploy(a)
	}
	return true
}

// start makes the successor the current attempt, or else launches a new attempt if the job can be placed.
func (j *job) start() {
	if j.successor != nil && j.successor.fitToTakeOver() {
		j.attempt, j.successor = j.successor, nil
		return
	}
	j.dropSuccessor()
	c := j.cluster
	j.unplaced = false
	switch {
	case c.now().Before(j.notBefore):
		j.waitingFor = obstacle{words: "the pause after a repeated failure"}
	default:
		var placement []*host
		placement, j.waitingFor = c.place(j, j.record.Spec)
		j.unplaced = placement == nil
		if !j.unplaced {
			j.attempt = c.launch(j, j.record.Spec, placement)
		}
	}
}

// deploy tells the workers of a numbered attempt what to run, and gives the attempt its coordinator.
func (j *job) deploy(a *attempt) {
	c, r := j.cluster, j.record
	a.broadcast(&weirpb.Command{Command: &weirpb.Command_Deploy{Deploy: &weirpb.Deploy{
		Job: r.Name, Run: r.Run, Attempt: r.Attempt, Workers: a.addresses(), Backend: r.Spec.Backend,
		Storage: c.location(r), Marker: r.Marker, Restore: c.RestorePoint(r), Skip: r.Skip, Suspects: r.Suspects, DropState: r.Spec.DropState,
		DropField: r.Spec.DropField, OnTrial: r.Operation.GetTrial() != nil, RewindTime: r.Spec.RewindTime, Now: timestamppb.New(c.now()),
	}}})
	for _, w := range a.workers {
		w.heard = c.now()
	}
	j.coordinateWith(a, coordinator.New(j.coordinatorConfig(a)))
}

func (j *job) coordinatorConfig(a *attempt) coordinator.Attempt {
	r := j.record
	config := coordinator.Attempt{
		Job: r.Name, Run: r.Run, Number: r.Attempt, Term: j.cluster.config.Term, Plan: a.plan, Parallelism: len(a.placement), Workers: len(a.workers),
		First: r.FirstCheckpoint, Restored: newest(r).GetBarrier(), Interval: r.Spec.CheckpointInterval.AsDuration(), Backend: r.Spec.Backend,
	}
	if r.Operation.GetTrial() != nil {
		config.FirstInterval = min(config.Interval, maxTrial)
	}
	return config
}

// coordinateWith gives an attempt whose workers are deployed its coordinator.
func (j *job) coordinateWith(a *attempt, c *coordinator.Coordinator) {
	a.coordinator = c
	a.enter(phaseRestoring)
	if j.stopping() || j.record.Origin.GetEnded() {
		a.coordinator.CommitOnly()
	}
}
