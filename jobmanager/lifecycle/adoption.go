package lifecycle

import (
	"slices"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/internal/survivor"
)

// Workers belong to their TaskManagers, and run on when the leader changes. A new leader adopts their attempt in
// three steps:
//
//  1. A record names its live attempt, which is one that no leader has given up. The new leader makes that the
//     job's attempt, in phaseAdopting, so that the job starts no other.
//  2. Each TaskManager reports its survivors as it joins. Those that the attempt expects take their places in it.
//     All others are stopped: they belong to an attempt that was given up, or to a successor.
//  3. With every worker in its place, and the last checkpoint audited and marked, the attempt gets a coordinator.
//
// If a worker has failed, is missing, or disagrees with the record, the attempt fails like any other.
//
// An adoption writes nothing to etcd, and needs no fence of its own. A TaskManager describes its workers only
// after it has left the old leader, so that leader can no longer command them. It may still store a manifest for
// the checkpoint in flight, but under a name with its own term, and it cannot record it.

// liveAttempt returns the value of the field LiveAttempt for a record that is about to be written.
func (j *job) liveAttempt(r *weirpb.JobRecord) uint32 {
	if Active(r) && j.attempt.in(phaseNumbered, phaseAdopting, phaseRestoring, phaseRunning) {
		return r.Attempt
	}
	return 0
}

// expectSurvivors gives a job that a new leader has just read its live attempt, if it has one. Until a worker is
// reported, its host is a stand-in that has only the TaskManager's id.
func (j *job) expectSurvivors() {
	r := j.record
	if r.State != weirpb.JobState_RUNNING || r.LiveAttempt == 0 || r.LiveAttempt != r.Attempt {
		return
	}
	standIns := make(map[string]*host)
	placement := make([]*host, len(r.Placement))
	for subtask, id := range r.Placement {
		if standIns[id] == nil {
			standIns[id] = &host{Register: &weirpb.Register{Id: id}}
		}
		placement[subtask] = standIns[id]
	}
	j.attempt = j.cluster.newAttempt(j, r.Spec, placement)
	j.attempt.enter(phaseAdopting)
}

// awaitSurvivorsOf notes a TaskManager that has joined. They all lose a leader at about the same time, so once
// the first has joined, the others have as long as a silent one would.
func (c *Cluster) awaitSurvivorsOf(h *host) {
	h.unreported = int(h.Survivors)
	if limit := c.now().Add(weirpb.SilenceLimit); limit.Before(c.adoptUntil) {
		c.adoptUntil = limit
	}
}

// takeSurvivor puts a reported worker in its place, or else stops it.
func (c *Cluster) takeSurvivor(h *host, id uint64, s *weirpb.Survivor) {
	h.unreported--
	if h.unreported == 0 {
		defer c.advance()
	}
	w := c.placeOf(h, s)
	if w == nil {
		if !survivor.Gone(s) {
			c.send(h, &weirpb.Order{Worker: id, Order: &weirpb.Order_Stop{Stop: &weirpb.Stop{}}})
		}
		return
	}
	w.id, w.host, w.survivor = id, h, s
	w.started, w.pid, w.ready, w.heard = true, s.Pid, s.Ready, h.heard
	for _, subtask := range w.subtasks {
		w.attempt.placement[subtask] = h
	}
	if !survivor.Gone(s) {
		h.workers = append(h.workers, w)
	}
	if s.Failure != nil {
		w.failed(s.Failure)
	}
	if s.Exited != nil {
		w.exited(s.Exited)
	}
	if s.Ended != "" {
		w.miss("ended its worker, because " + s.Ended)
	}
}

// placeOf returns the worker that a job's record expects a survivor to be, or nil. An attempt that has failed
// still takes its workers, since one of them may know the cause.
func (c *Cluster) placeOf(h *host, s *weirpb.Survivor) *worker {
	j, err := c.find(s.Job)
	if err != nil || j.attempt == nil {
		return nil
	}
	r := j.record
	if s.Run != r.Run || s.Attempt != r.Attempt || !proto.Equal(s.Storage, c.location(r)) {
		return nil
	}
	i := slices.IndexFunc(j.attempt.workers, func(w *worker) bool { return w.host.Id == h.Id && w.host.isStandIn() })
	if i < 0 {
		return nil
	}
	return j.attempt.workers[i]
}

// isStandIn reports whether a host only holds the place of a TaskManager that has not reported its survivor.
func (h *host) isStandIn() bool { return h.session == 0 }

// adoptAttempt takes an attempt out of phaseAdopting, once all its workers are reported or one never will be.
func (j *job) adoptAttempt() bool {
	a, c := j.attempt, j.cluster
	if !a.in(phaseAdopting) {
		return true
	}
	var survivors []*weirpb.Survivor
	for _, w := range a.workers {
		switch {
		case w.survivor != nil:
			survivors = append(survivors, w.survivor)
		case c.hasReported(w.host.Id):
			w.miss("did not have its worker when the leader changed")
		case !c.now().Before(c.adoptUntil):
			w.miss("did not come back when the leader changed")
		}
	}
	if a.in(phaseFailed) && (j.stoppedAtLastCheckpoint() || isFinal(newest(j.record))) {
		j.retire() // The old leader was right to stop these workers.
	} else if len(survivors) == len(a.workers) {
		j.coordinateSurvivors(survivors)
	}
	return j.supervise()
}

func (j *job) coordinateSurvivors(survivors []*weirpb.Survivor) {
	a, c := j.attempt, j.cluster
	adopted, err := coordinator.Adopt(j.coordinatorConfig(a), newest(j.record), survivors, c.now())
	if err != nil {
		a.workers[0].fail(lostMachine, &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "the new leader could not adopt the attempt: " + err.Error()})
		return
	}
	for _, w := range a.workers {
		w.survivor, w.heard = nil, c.now()
		c.send(w.host, &weirpb.Order{Worker: w.id, Order: &weirpb.Order_Adopt{Adopt: &weirpb.Adopt{}}})
	}
	j.coordinateWith(a, adopted)
	if adopted.Running() {
		a.enter(phaseRunning)
	}
}

// hasReported reports whether a TaskManager has joined, and has reported all its survivors.
func (c *Cluster) hasReported(id string) bool {
	return slices.ContainsFunc(c.hosts, func(h *host) bool { return h.Id == id && h.unreported <= 0 })
}

// miss fails an attempt that lacks this worker. The words of how follow the name of its TaskManager.
func (w *worker) miss(how string) {
	w.fail(lostMachine, &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "TaskManager " + w.host.Id + " " + how})
}

// stoppedAtLastCheckpoint reports whether the job's last checkpoint is a stop, after which its attempt reads nothing.
func (j *job) stoppedAtLastCheckpoint() bool {
	last := newest(j.record)
	return last.GetBarrier().GetKind() == weirpb.Barrier_STOP && (idOf(last) >= j.record.FirstCheckpoint || j.stopping())
}

// presumedRunning reports whether a job that waits to be adopted counts as running. It does if its attempt is known
// to have run, for as long as a silent TaskManager counts as alive.
func (j *job) presumedRunning() bool {
	c := j.cluster
	return j.attempt.in(phaseAdopting) && c.now().Sub(c.elected) < weirpb.SilenceLimit &&
		idOf(newest(j.record)) >= j.record.FirstCheckpoint && !j.stoppedAtLastCheckpoint()
}

// adoptionObstacle is what a job waits for while its attempt is in phaseAdopting.
func (c *Cluster) adoptionObstacle() obstacle {
	if len(c.hosts) == 0 {
		return obstacle{"a TaskManager to find the new leader: if none is running, start one with `weir taskmanager start`", weirpb.Shortage_NO_TASKMANAGER}
	}
	return obstacle{words: "its TaskManagers to find the new leader"}
}
