package lifecycle

import (
	"fmt"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// rejoinGrace is how long a new leader waits for the TaskManagers that have local copies of a job's state.
	rejoinGrace = 2 * time.Second
	// A degraded job is one that shares slots. It moves once there have been enough free slots for
	// spreadAfter.
	spreadAfter = 10 * time.Second
)

// An obstacle is what a job waits for.
type obstacle struct {
	words    string
	shortage weirpb.Shortage
}

// place chooses a TaskManager for each subtask, or says what the job waits for.
//
// A pending job waits until there is a free slot for each subtask. If it inherited its parallelism from a
// snapshot, one free slot is enough. A job that has already run shares slots if it must, since falling
// behind is better than standing still.
func (c *Cluster) place(j *job, spec *weirpb.JobSpec) (placement []*host, waitingFor obstacle) {
	r, platform := j.record, spec.Program.Platform
	// Many jobs may wait for slots, and each is tried at every tick. One count is enough to refuse them all.
	if counted, ok := c.room[platform]; ok && r.State == weirpb.JobState_PENDING && j.attempt == nil {
		if err := counted.check(spec); err != nil {
			return nil, obstacle{err.Error(), weirpb.Shortage_NO_SLOTS}
		}
	}
	if len(c.hostsFor(platform)) == 0 {
		return nil, obstacle{"a TaskManager for " + platform + ": start one with `weir taskmanager start`", weirpb.Shortage_NO_TASKMANAGER}
	}
	if r.State == weirpb.JobState_PENDING {
		if err := c.checkRoom(j, spec); err != nil {
			return nil, obstacle{err.Error(), weirpb.Shortage_NO_SLOTS}
		}
	} else if j.lastAttempt == nil && c.now().Sub(c.elected) < rejoinGrace && slices.ContainsFunc(r.Placement, c.absent) {
		return nil, obstacle{words: "its TaskManagers to find the new leader"}
	}
	return assign(j, j.sparingStandbys(j.usable(spec), spec), int(spec.Parallelism)), obstacle{}
}

// assign keeps subtasks where their local copies are, or else on their mirrors, and spreads the rest.
func assign(j *job, hosts []*host, parallelism int) []*host {
	used := make([]int, len(hosts))
	for i, h := range hosts {
		used[i] = h.slotsUsed(j)
	}
	placement, previous := make([]*host, parallelism), j.record.Placement
	for subtask := 0; subtask < parallelism && len(previous) > 0; subtask++ {
		id := previous[subtask*len(previous)/parallelism]
		if i := slices.IndexFunc(hosts, func(h *host) bool { return h.Id == id }); i >= 0 && used[i] < int(hosts[i].Slots) {
			placement[subtask] = hosts[i]
			used[i]++
		}
	}
	j.placeOnMirrors(placement, hosts, used)
	for subtask := range placement {
		if placement[subtask] == nil {
			i := leastUsed(hosts, used)
			placement[subtask] = hosts[i]
			used[i]++
		}
	}
	return placement
}

// leastUsed returns the host with the smallest share of its slots in use.
func leastUsed(hosts []*host, used []int) (best int) {
	for i, h := range hosts {
		if used[i]*int(hosts[best].Slots) < used[best]*int(h.Slots) {
			best = i
		}
	}
	return best
}

// slotsUsed counts the slots on a host that are taken by jobs other than except. For a job with a
// successor, only the successor's slots count, unless that is a standby.
func (h *host) slotsUsed(except *job) (slots int) {
	for _, w := range h.workers {
		if a, j := w.attempt, w.attempt.job; j != nil && j != except && a == j.slotHolder() {
			slots += len(w.subtasks)
		}
	}
	return slots
}

// slotHolder returns the attempt whose slots the job counts as using, or nil.
func (j *job) slotHolder() *attempt {
	if j.successor == nil || j.successor.isStandby() {
		return j.attempt
	}
	return j.successor
}

func (c *Cluster) hostsFor(platform string) (hosts []*host) {
	for _, h := range c.hosts {
		if h.Platform == platform && !h.leaving {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// freeSlots counts the slots that no other job takes.
func (j *job) freeSlots(hosts []*host) (free int) {
	for _, h := range hosts {
		free += max(int(h.Slots)-h.slotsUsed(j), 0)
	}
	return free
}

func (c *Cluster) absent(id string) bool {
	return !slices.ContainsFunc(c.hosts, func(h *host) bool { return h.Id == id })
}

// room is the slots of a platform, and those of them that no other job has a claim on.
type room struct{ total, free int }

// check returns an error if there are too few free slots for a spec.
func (r room) check(spec *weirpb.JobSpec) error {
	if r.free == 0 || r.free < int(spec.Parallelism) && !spec.ParallelismInherited {
		return fmt.Errorf("slots: it needs %d, and %d of the cluster's %d are free", spec.Parallelism, r.free, r.total)
	}
	return nil
}

// checkRoom returns an error if the cluster has too few free slots for a spec.
func (c *Cluster) checkRoom(j *job, spec *weirpb.JobSpec) error {
	counted := c.roomFor(j, spec.Program.Platform)
	if c.room != nil {
		c.room[spec.Program.Platform] = counted
	}
	return counted.check(spec)
}

func (c *Cluster) roomFor(j *job, platform string) (r room) {
	for _, h := range c.hostsFor(platform) {
		r.total += int(h.Slots)
	}
	claimed := 0
	for _, other := range c.jobs {
		if other != j {
			claimed += other.claim(platform)
		}
	}
	r.free = max(r.total-claimed, 0)
	return r
}

// claim returns how many slots of a platform a job counts for. A job that has started counts with its full
// parallelism, even while it shares slots, and with that of any version that it is about to have.
func (j *job) claim(platform string) (slots int) {
	r := j.latest()
	if r.GetState() != weirpb.JobState_RUNNING && j.attempt == nil {
		return 0
	}
	for _, spec := range [...]*weirpb.JobSpec{r.GetSpec(), r.GetOperation().GetUpgrade().GetNext()} {
		if spec.GetProgram().GetPlatform() == platform {
			slots = max(slots, int(spec.GetParallelism()))
		}
	}
	return slots
}

func (j *job) degraded() bool {
	return j.attempt != nil && slices.ContainsFunc(j.attempt.workers, func(w *worker) bool {
		return !w.host.isStandIn() && w.host.slotsUsed(j)+len(w.subtasks) > int(w.host.Slots)
	})
}

// watchForRoom notes since when a degraded job could have had slots of its own, or a job could have made room
// for its standby.
func (j *job) watchForRoom() {
	free := 0
	if j.degraded() {
		free = j.freeSlots(j.usable(j.record.Spec))
	}
	if free < int(j.record.Spec.Parallelism) && !j.crowdsItsStandby() {
		j.roomSince = time.Time{}
	} else if j.roomSince.IsZero() {
		j.roomSince = j.cluster.now()
	}
}

func (j *job) spreadIsDue() bool {
	return !j.roomSince.IsZero() && j.cluster.now().Sub(j.roomSince) >= spreadAfter
}
