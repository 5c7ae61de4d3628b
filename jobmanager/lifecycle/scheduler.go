package lifecycle

import (
	"fmt"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// rejoinGrace is how long a new leader waits for the TaskManagers that hold a job's local copies.
	rejoinGrace = 2 * time.Second
	// spreadAfter is how long there must have been room before a degraded job moves into it.
	spreadAfter = 10 * time.Second
)

// An obstacle is what a job waits for.
type obstacle struct {
	words    string
	shortage weirpb.Shortage
}

// place chooses a TaskManager for each subtask, or says what the job waits for.
//
// A pending job waits until it has slots of its own, or one free slot if its parallelism is
// a snapshot's. One that has run takes what there is, since falling behind is better than standing still.
func (c *Cluster) place(j *job, spec *weirpb.JobSpec) (placement []*host, waitingFor obstacle) {
	r, platform := j.record, spec.Program.Platform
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
	return assign(j, j.usable(spec), int(spec.Parallelism)), obstacle{}
}

// assign keeps subtasks where their local copies are, and spreads the rest.
func assign(j *job, hosts []*host, parallelism int) []*host {
	load := make([]int, len(hosts))
	for i, h := range hosts {
		load[i] = h.load(j)
	}
	placement, previous := make([]*host, parallelism), j.record.Placement
	for subtask := 0; subtask < parallelism && len(previous) > 0; subtask++ {
		id := previous[subtask*len(previous)/parallelism]
		if i := slices.IndexFunc(hosts, func(h *host) bool { return h.Id == id }); i >= 0 && load[i] < int(hosts[i].Slots) {
			placement[subtask] = hosts[i]
			load[i]++
		}
	}
	for subtask := range placement {
		if placement[subtask] == nil {
			i := leastLoaded(hosts, load)
			placement[subtask] = hosts[i]
			load[i]++
		}
	}
	return placement
}

// leastLoaded returns the host with the smallest share of its slots in use.
func leastLoaded(hosts []*host, load []int) (best int) {
	for i, h := range hosts {
		if load[i]*int(hosts[best].Slots) < load[best]*int(h.Slots) {
			best = i
		}
	}
	return best
}

// load counts the slots that jobs other than except take on a host. A job with a
// successor counts where it is going.
func (h *host) load(except *job) (slots int) {
	for _, w := range h.workers {
		if a, j := w.attempt, w.attempt.job; j != nil && j != except && !a.dismissed && (j.successor == nil || j.successor == a) {
			slots += len(w.subtasks)
		}
	}
	return slots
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
		free += max(int(h.Slots)-h.load(j), 0)
	}
	return free
}

func (c *Cluster) absent(id string) bool {
	return !slices.ContainsFunc(c.hosts, func(h *host) bool { return h.Id == id })
}

// checkRoom says what is lacking for a spec, once every job that has started has all its slots.
func (c *Cluster) checkRoom(j *job, spec *weirpb.JobSpec) error {
	total, taken := 0, 0
	for _, h := range c.hostsFor(spec.Program.Platform) {
		total += int(h.Slots)
	}
	for _, other := range c.jobs {
		r := other.record
		if other != j && (r.GetState() == weirpb.JobState_RUNNING || other.attempt != nil) && r.Spec.Program.Platform == spec.Program.Platform {
			taken += int(r.Spec.Parallelism)
		}
	}
	if free := max(total-taken, 0); free == 0 || free < int(spec.Parallelism) && !spec.ParallelismInherited {
		return fmt.Errorf("slots: it needs %d, and %d of the cluster's %d are free", spec.Parallelism, free, total)
	}
	return nil
}

func (j *job) degraded() bool {
	return j.attempt != nil && slices.ContainsFunc(j.attempt.workers, func(w *worker) bool {
		return w.host.load(j)+len(w.subtasks) > int(w.host.Slots)
	})
}

// watchForRoom notes since when a degraded job could have had slots of its own.
func (j *job) watchForRoom() {
	free := 0
	if j.degraded() {
		free = j.freeSlots(j.usable(j.record.Spec))
	}
	if free < int(j.record.Spec.Parallelism) {
		j.roomSince = time.Time{}
	} else if j.roomSince.IsZero() {
		j.roomSince = j.cluster.now()
	}
}

func (j *job) spreadIsDue() bool {
	return !j.roomSince.IsZero() && j.cluster.now().Sub(j.roomSince) >= spreadAfter
}
