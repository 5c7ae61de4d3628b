// Package lifecycle decides what a leading JobManager does: where jobs run, when
// they checkpoint, and what follows a failure or a request.
//
// It only computes. A driver tells a [Cluster] what happened, by calling its
// methods one at a time, and carries out the [Effect]s that result. The same
// calls at the same times give the same effects, so a simulation can stand in
// for the driver.
//
// The comment on the type job explains a job's lifecycle and its invariants, and the type phase explains
// the steps of one attempt.
package lifecycle

import (
	"cmp"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A gap of stall between two ticks means that this process was paused. The TaskManagers are then not
// blamed for their silence.
const stall = time.Second

// Config is what a [Cluster] needs to know of its leader.
type Config struct {
	// Term is the leader's term. The stored [Fence] must have this term and sequence zero.
	Term uint64
	// Storage is the URL at which workers find the storage, or empty if the JobManager serves it.
	Storage string
	Now     func() time.Time
	// AutoscaleInterval is the time that one sample of an autoscaling job covers. Zero means the default.
	AutoscaleInterval time.Duration
}

// A Cluster is the state of one leader, for one term.
type Cluster struct {
	config            Config
	elected           time.Time
	ticked, heartbeat time.Time
	// adoptUntil is when the leader stops waiting for TaskManagers to report their survivors.
	adoptUntil time.Time
	journal    journal
	hosts      []*host // sorted by id
	jobs       []*job  // sorted by name
	lost       []*weirpb.LostTaskManager
	cuts       cuts
	sinkFiles  []*weirpb.Order // the latest orders to remove a sink's hidden files
	probes     int
	chores     map[uint64]*chore
	lastID     uint64
	effects    []Effect
	// mirrors holds, by run, the mirror of each subtask.
	mirrors map[string][]*host
	// runs is the list of runs for the TaskManagers. It is nil from a change until it is next needed.
	runs *weirpb.Runs
	// room holds the slots of each platform as they were last counted. It is nil outside [Cluster.advance].
	room map[string]room
}

// New takes over the jobs in records, which must have been read after the fence was set.
func New(config Config, records []*weirpb.JobRecord) *Cluster {
	now := config.Now()
	c := &Cluster{config: config, elected: now, ticked: now, adoptUntil: now.Add(weirpb.IsolationLimit), chores: make(map[uint64]*chore), mirrors: make(map[string][]*host)}
	c.journal.fence.Term = config.Term
	for _, record := range records {
		j := c.addJob(record.Name)
		j.setRecord(record)
		j.expectSurvivors()
	}
	c.advance()
	return c
}

// Effects returns the effects that have arisen since the last call, in the order in which to carry them
// out.
func (c *Cluster) Effects() []Effect {
	effects := c.effects
	c.effects = nil
	return effects
}

// Tick lets time pass. Call it many times a second.
func (c *Cluster) Tick() {
	now := c.now()
	gap := now.Sub(c.ticked)
	c.ticked = now
	if gap >= stall {
		c.adoptUntil = c.adoptUntil.Add(gap)
	}
	beat := now.Sub(c.heartbeat) >= weirpb.HeartbeatInterval
	if beat {
		c.heartbeat = now
	}
	for _, h := range slices.Clone(c.hosts) {
		if gap >= stall {
			h.excuse(now)
		}
		if now.Sub(h.heard) >= weirpb.SilenceLimit {
			c.lose(h, "was silent for "+weirpb.SilenceLimit.String())
			continue
		}
		h.checkWorkers()
		if beat {
			c.send(h, &weirpb.Order{Order: &weirpb.Order_Heartbeat{Heartbeat: &weirpb.Heartbeat{Moving: h.awaitsFollowers()}}})
		}
	}
	c.advance()
	c.keepMirrors()
}

// Dispensable reports whether the leader can shut down without harm. That is so unless a TaskManager is leaving,
// and waits for its work to be moved.
func (c *Cluster) Dispensable() bool {
	return !slices.ContainsFunc(c.hosts, func(h *host) bool { return h.leaving && !h.released })
}

func (c *Cluster) advance() {
	c.room = map[string]room{}
	for _, j := range c.jobs {
		j.advance()
	}
	c.room = nil
	for _, h := range c.hosts {
		if h.leaving && !h.released && len(h.workers) == 0 {
			h.released = true
			c.send(h, &weirpb.Order{Order: &weirpb.Order_Released{Released: &weirpb.Released{}}})
		}
	}
}

func (c *Cluster) search(name string) (int, bool) {
	return slices.BinarySearchFunc(c.jobs, name, func(j *job, name string) int { return cmp.Compare(j.name, name) })
}

func (c *Cluster) addJob(name string) *job {
	i, _ := c.search(name)
	j := &job{cluster: c, name: name}
	c.jobs = slices.Insert(c.jobs, i, j)
	return j
}

func (c *Cluster) now() time.Time { return c.config.Now() }

func (c *Cluster) newID() uint64 {
	c.lastID++
	return c.lastID
}

func (c *Cluster) emit(effect Effect) { c.effects = append(c.effects, effect) }
