package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A standby is a successor whose followers the job does not stop for. It takes over when the current attempt fails.
//
// It is of use only if it outlives any one TaskManager of that attempt, so it runs on none of them. It takes
// spare slots, which count as free: when another job takes them, the standby goes.

// The pause after a standby has failed starts at firstStandbyPause, and doubles with each further failure.
const (
	firstStandbyPause = time.Second
	maxStandbyPause   = 10 * time.Minute
)

// standbyTries is what a job knows of its standbys that have failed. It starts afresh with each attempt.
type standbyTries struct {
	pause     time.Duration
	notBefore time.Time
	// failure is why the last one failed.
	failure string
}

// successorSpec returns the spec of the successor that the job should have, or nil, and whether that is a standby.
func (j *job) successorSpec() (spec *weirpb.JobSpec, standby bool) {
	r := j.record
	if next, _ := j.nextSpec(); next != nil || !r.Spec.Standby || j.stopping() {
		return next, false
	}
	return r.Spec, true
}

func (a *attempt) isStandby() bool { return a.followers() != nil && a.following.standby }

// launchStandby starts a standby, if the time has come and there is room.
//
// It waits for the attempt's first checkpoint. Otherwise a job that fails at once would restart with no pause.
func (j *job) launchStandby() {
	r, now := j.record, j.cluster.now()
	if now.Before(j.standby.notBefore) || idOf(newest(r)) < r.FirstCheckpoint || !j.attempt.follows() {
		return
	}
	hosts := j.hostsBeside(j.attempt.placement, r.Spec)
	if !j.hasSpareSlots(hosts, r.Spec) {
		j.standby.notBefore = now.Add(firstStandbyPause)
		return
	}
	spare, placement := make([]int, len(hosts)), make([]*host, r.Spec.Parallelism)
	for i, h := range hosts {
		spare[i] = j.spareSlots(h)
	}
	for subtask := range placement {
		i := slices.Index(spare, slices.Max(spare))
		placement[subtask] = hosts[i]
		spare[i]--
	}
	j.successor = j.cluster.launch(j, r.Spec, placement)
	j.successor.following = j.newFollowing()
	j.successor.following.standby = true
}

// promoteStandby has the job stop for its standby, as it would for any followers.
func (j *job) promoteStandby() {
	f, now := j.successor.following, j.cluster.now()
	f.standby = false
	if j.successor.leastFollowed((*weirpb.Following).GetSaved) != 0 {
		f.began, f.round = now, round{target: j.attempt.coordinator.NextID(), began: now}
	}
}

func (j *job) loseStandby(reason string) {
	t, now := &j.standby, j.cluster.now()
	if now.Sub(t.notBefore) > 2*maxStandbyPause {
		t.pause = 0 // It has served for long.
	}
	t.pause = min(max(2*t.pause, firstStandbyPause), maxStandbyPause)
	t.notBefore, t.failure = now.Add(t.pause), reason
}

// hostsBeside returns the sound hosts that a placement leaves out.
func (j *job) hostsBeside(placement []*host, spec *weirpb.JobSpec) []*host {
	return slices.DeleteFunc(j.cluster.sound(spec.Program), func(h *host) bool { return slices.Contains(placement, h) })
}

// standbySlots counts the slots on a host that the standbys of jobs other than except take.
func (h *host) standbySlots(except *job) (slots int) {
	for _, w := range h.workers {
		if j := w.attempt.job; j != nil && j != except && j.successor == w.attempt && w.attempt.isStandby() {
			slots += len(w.subtasks)
		}
	}
	return slots
}

// spareSlots counts the slots on a host that no other job takes, not even for its standby.
func (j *job) spareSlots(h *host) int { return max(int(h.Slots)-h.slotsUsed(j)-h.standbySlots(j), 0) }

func (j *job) hasSpareSlots(hosts []*host, spec *weirpb.JobSpec) bool {
	spare := 0
	for _, h := range hosts {
		spare += j.spareSlots(h)
	}
	return spare >= int(spec.Parallelism)
}

// lostItsSlots reports whether other jobs have taken slots of the job's standby.
func (j *job) lostItsSlots() bool {
	return slices.ContainsFunc(j.successor.workers, func(w *worker) bool { return len(w.subtasks) > j.spareSlots(w.host) })
}

// sparingStandbys returns those of hosts to place a spec on, so that other jobs keep their standbys and this one has
// room for its own, as far as there are slots enough. A restart after a failure is in a hurry, and keeps all hosts.
func (j *job) sparingStandbys(hosts []*host, spec *weirpb.JobSpec) []*host {
	if j.attempt == nil && j.record.State != weirpb.JobState_PENDING {
		return hosts
	}
	unclaimed := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return h.standbySlots(j) > 0 && !j.ranOn(h) })
	if len(unclaimed) < len(hosts) && j.hasSpareSlots(unclaimed, spec) {
		hosts = unclaimed
	}
	if !spec.Standby || j.hasSpareSlots(j.hostsBeside(assign(j, hosts, int(spec.Parallelism)), spec), spec) {
		return hosts
	}
	if fewer := j.leavingRoom(hosts, spec); fewer != nil {
		return fewer
	}
	return hosts
}

func (j *job) ranOn(h *host) bool { return slices.Contains(j.record.Placement, h.Id) }

// leavingRoom returns as many of hosts as a spec can run on and still leave room for its standby, or nil if there
// is no such choice. It gives up first the hosts that the job has not run on.
func (j *job) leavingRoom(hosts []*host, spec *weirpb.JobSpec) []*host {
	rank := func(h *host) int {
		if j.ranOn(h) {
			return 0
		}
		return 1
	}
	hosts = slices.SortedStableFunc(slices.Values(hosts), func(a, b *host) int { return cmp.Compare(rank(a), rank(b)) })
	for ; j.hasSpareSlots(hosts, spec); hosts = hosts[:len(hosts)-1] {
		if j.hasSpareSlots(j.hostsBeside(hosts, spec), spec) {
			return hosts
		}
	}
	return nil
}

// crowdsItsStandby reports whether the job has no room for its standby, and would have if it moved.
func (j *job) crowdsItsStandby() bool {
	spec := j.record.Spec
	return spec.Standby && j.attempt != nil && !j.successor.isStandby() &&
		!j.hasSpareSlots(j.hostsBeside(j.attempt.placement, spec), spec) && j.leavingRoom(j.usable(spec), spec) != nil
}

// whyNoStandby explains an active job that should have a standby and has none.
func (j *job) whyNoStandby() string {
	r := j.record
	switch {
	case !j.attempt.in(phaseRunning) || idOf(newest(r)) < r.FirstCheckpoint:
		return "it starts after the job's next checkpoint"
	case !j.attempt.follows():
		return firstReleaseJob
	case j.successor != nil || j.stopping():
		return "the job is being changed"
	case j.crowdsItsStandby():
		return "the job is about to move onto fewer TaskManagers, to leave room for it"
	case !j.hasSpareSlots(j.hostsBeside(j.attempt.placement, r.Spec), r.Spec):
		return fmt.Sprintf("too few slots: it needs %d on TaskManagers that the job does not run on", r.Spec.Parallelism)
	case j.standby.failure != "":
		return "the last one failed: " + j.standby.failure
	}
	return "it is about to start"
}
