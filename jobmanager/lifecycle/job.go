package lifecycle

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/internal/plan"
)

// maxTrial caps the wait for the checkpoint that ends an upgrade's trial.
const maxTrial = 30 * time.Second

// A job is a record, and what this leader has under way for it.
type job struct {
	cluster *Cluster
	name    string
	record  *weirpb.JobRecord // as it is in etcd; nil until the first write is through
	writing bool
	chores  [choreKinds]*chore

	attempt *attempt
	// lastAttempt is the latest that this leader deployed and has ended.
	lastAttempt *attempt
	// successor is started beside the attempt that it will replace, to keep the pause short.
	successor *attempt
	// unaided means that no successor could be started, so the change goes ahead without.
	unaided   bool
	notBefore time.Time // of the next attempt
	roomSince time.Time // since when a degraded job has had room to spread out
	// committed is the latest checkpoint whose output is known to be committed. Each write takes it along.
	committed uint64
	wait      wait
	// borrowed holds the manifests that requests are reading.
	borrowed []*weirpb.File

	// Only for the status:
	starting     bool
	waitingFor   obstacle
	unplaced     bool
	runningSince time.Time
	history      []*weirpb.CheckpointStatus
}

// adopt takes in a record that is durable.
func (j *job) adopt(r *weirpb.JobRecord) {
	if j.record != nil && j.record.Run != r.Run {
		j.abandonAllBut(choreKinds)
		*j = job{cluster: j.cluster, name: j.name}
	}
	j.record, j.committed = r, max(j.committed, r.Committed)
	if r.State == weirpb.JobState_PENDING {
		j.starting = true
	}
	if r.Operation == nil {
		j.abandon(exporting, vetting)
	}
	if !Active(r) {
		j.retire()
		j.dropSuccessor()
		j.notBefore, j.waitingFor, j.unplaced = time.Time{}, obstacle{}, false
	}
}

// advance does all that can be done now. Each step either lets the next one go
// on, or starts a write, which ends the turn.
func (j *job) advance() {
	if j.record == nil {
		return
	}
	for _, step := range [...]func(*job) bool{(*job).purge, (*job).supervise, (*job).audit, (*job).saveCheckpoint, (*job).limitWait, (*job).operate, (*job).run} {
		if j.writing || !step(j) {
			break
		}
	}
	j.coordinate()
}

// purge deletes a deleted job's files, and then its record.
func (j *job) purge() bool {
	r := j.record
	if !r.Deleting {
		return true
	}
	j.abandonAllBut(purging)
	if j.await(subject{}, Purge{Runs: append(slices.Clone(r.FormerRuns), r.Run)}).done {
		j.put(r.Replaced)
	}
	return false
}

// supervise ends an attempt that has failed, has done its work, or is not worth waiting for.
func (j *job) supervise() bool {
	a := j.attempt
	if a == nil {
		return true
	}
	j.noteCommits()
	switch {
	case a.coordinator != nil && a.coordinator.Ended():
		j.retire()
		if j.record.Origin.GetEnded() {
			j.update(func(r *weirpb.JobRecord) { r.Origin.Committed = true })
		}
	case a.failure != nil:
		j.recover()
		return false
	case !a.running() && (j.cluster.handingOver || a.onLeavingHost()):
		j.retire()
	}
	return true
}

func (j *job) retire() {
	if a := j.attempt; a != nil {
		a.dismiss()
		j.abandon(storing)
		if a.coordinator != nil {
			j.lastAttempt = a
		}
	}
	j.attempt, j.unaided = nil, false
	j.runningSince, j.roomSince = time.Time{}, time.Time{}
}

// audit lets nothing run, and nothing be deleted, until storage is known to agree with the record.
func (j *job) audit() bool {
	audit := j.await(subject{}, Audit{Newest: idOf(newest(j.record))})
	if audit.err != nil && (Active(j.record) || j.record.Operation != nil) {
		j.refuse(audit.err)
	}
	return audit.done && audit.err == nil
}

// run keeps an attempt going for an active job.
func (j *job) run() bool {
	if !Active(j.record) {
		return true
	}
	j.prepareSuccessor()
	if j.attempt == nil {
		j.start()
	}
	switch a := j.attempt; {
	case a == nil || a.coordinator != nil || a.failure != nil || !a.ready():
	case !a.numbered:
		a.numbered = true
		j.update(func(r *weirpb.JobRecord) {
			addAttempt(r, a.hostIDs())
			r.Spec.Plan = a.plan
		})
	default:
		j.deploy(a)
	}
	return true
}

func (j *job) start() {
	if j.successor != nil {
		j.attempt, j.successor = j.successor, nil
		return
	}
	c := j.cluster
	j.unplaced = false
	switch {
	case c.handingOver:
		j.waitingFor = obstacle{words: "the next leader"}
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

func (j *job) deploy(a *attempt) {
	c, r := j.cluster, j.record
	a.broadcast(&weirpb.Command{Command: &weirpb.Command_Deploy{Deploy: &weirpb.Deploy{
		Job: r.Name, Run: r.Run, Attempt: r.Attempt, Workers: a.addresses(), Backend: r.Spec.Backend,
		Storage: c.location(r), Marker: r.Marker, Restore: c.RestorePoint(r), Skip: r.Skip, DropState: r.Spec.DropState,
		DropField: r.Spec.DropField, OnTrial: r.Operation.GetTrial() != nil, RewindTime: r.Spec.RewindTime, Now: timestamppb.New(c.now()),
	}}})
	for _, w := range a.workers {
		w.heard = c.now()
	}
	config := coordinator.Attempt{
		Job: r.Name, Run: r.Run, Number: r.Attempt, Plan: plan.Compile(a.plan), Parallelism: len(a.placement), Workers: len(a.workers),
		First: r.FirstCheckpoint, Restored: newest(r).GetBarrier(), Interval: r.Spec.CheckpointInterval.AsDuration(), Backend: r.Spec.Backend,
	}
	if r.Operation.GetTrial() != nil {
		config.FirstInterval = min(config.Interval, maxTrial)
	}
	a.coordinator = coordinator.New(config)
	if j.stopping() || r.Origin.GetEnded() {
		a.coordinator.CommitOnly()
	}
}
