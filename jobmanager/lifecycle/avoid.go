package lifecycle

import (
	"cmp"
	"maps"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// The scheduler avoids three things, as long as it has another choice:
//
//   - a TaskManager that reports that it cannot write to its disk, until it can;
//   - a TaskManager that has failed to run a binary, for that binary and for a while;
//   - placing one job on two TaskManagers that could not reach each other, for a while.

const (
	shortestBan = 30 * time.Second
	longestBan  = 10 * time.Minute
)

// A ban is a time for which something is avoided.
type ban struct {
	until  time.Time
	length time.Duration
}

func (b ban) holds(now time.Time) bool { return now.Before(b.until) }

func (b ban) forgotten(now time.Time) bool { return now.Sub(b.until) >= longestBan }

// renewed returns the ban that follows another failure. If the previous ban has only just ended, the new
// one is twice as long, so a lasting fault restarts a job less and less often.
func (b ban) renewed(now time.Time) ban {
	switch {
	case b.forgotten(now):
		b.length = shortestBan
	case !b.holds(now):
		b.length = min(2*b.length, longestBan)
	}
	b.until = now.Add(b.length)
	return b
}

// A flaw is a TaskManager's latest failure to run one binary.
type flaw struct {
	ban
	reason string
}

func binaryOf(program *weirpb.Program) string { return string(program.GetBinary().GetSha256()) }

// blameHost keeps the worker's binary away from its TaskManager.
func (w *worker) blameHost(reason string) {
	h, binary, now := w.host, binaryOf(w.attempt.program), w.attempt.cluster.now()
	maps.DeleteFunc(h.flaws, func(_ string, f flaw) bool { return f.forgotten(now) })
	last := h.flaws[binary].ban
	if !w.attempt.wasDeployed() {
		last = ban{} // A worker that fails this early disturbs no running job, so the next try can come soon.
	}
	h.flaws[binary] = flaw{last.renewed(now), clip(reason)}
}

// failOnHost handles a failure that the worker's machine is to blame for. The failure does not count
// against the job if the job can run on other machines.
func (w *worker) failOnHost(cause *weirpb.Failure) {
	w.blameHost(cause.Message)
	if w.attempt.canAvoidFlawedHosts() {
		cause = w.host.couldNotRun(cause.Message)
	}
	w.fail(ownFault, cause)
}

// cannotExecute handles a report that the worker's machine cannot execute the binary. If no other machine
// can either, a job with no checkpoint fails, and a job with one waits for a machine that can.
func (w *worker) cannotExecute(reason string) {
	cause := &weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: reason}
	if j := w.attempt.job; j != nil && newest(j.record) != nil {
		cause.Kind = weirpb.Failure_RETRYABLE
	}
	w.failOnHost(cause)
}

// noteDisk records the disk error in a TaskManager's heartbeat. A worker may never notice that its disk
// hangs, so noteDisk fails each attempt there that could run on other machines.
func (c *Cluster) noteDisk(h *host, diskError string) {
	h.diskError = clip(diskError)
	if diskError == "" {
		return
	}
	for _, w := range h.workers {
		if w.attempt.canAvoidFlawedHosts() {
			w.fail(lostMachine, h.couldNotRun(diskError))
		}
	}
	c.advance()
}

// sound returns the hosts that can run a program, leaving out those with a disk error or a ban for its
// binary.
func (c *Cluster) sound(program *weirpb.Program) []*host {
	now := c.now()
	return slices.DeleteFunc(c.hostsFor(program.Platform), func(h *host) bool {
		return h.diskError != "" || h.flaws[binaryOf(program)].holds(now)
	})
}

// preferred returns the sound hosts. If there are none, it returns the hosts whose disks work, and failing
// that, all hosts of the program's platform.
func (c *Cluster) preferred(program *weirpb.Program) []*host {
	if sound := c.sound(program); len(sound) > 0 {
		return sound
	}
	all := c.hostsFor(program.Platform)
	if writable := slices.DeleteFunc(slices.Clone(all), func(h *host) bool { return h.diskError != "" }); len(writable) > 0 {
		return writable
	}
	return all
}

// canAvoidFlawedHosts reports whether the attempt could run on sound hosts alone. A job with no checkpoint
// yet needs a free slot for each subtask. Any other job may share slots.
func (a *attempt) canAvoidFlawedHosts() bool {
	hosts := a.cluster.sound(a.program)
	if j := a.job; j != nil && newest(j.record) == nil {
		return j.freeSlots(hosts) >= len(a.placement)
	}
	return len(hosts) > 0
}

// A cut is a pair of TaskManagers whose workers could not reach each other. cuts holds all the known ones.
// They share one ban, so that the first cuts are not forgotten while more are being found.
type cuts struct {
	pairs [][2]*host
	ban
}

func (c *cuts) add(a, b *host, now time.Time) {
	if !c.holds(now) {
		c.pairs = nil
	}
	if !slices.Contains(c.from(a, now), b) {
		c.pairs = append(c.pairs, [2]*host{a, b})
	}
	c.ban = c.renewed(now)
}

// from returns the hosts that h is cut off from.
func (c *cuts) from(h *host, now time.Time) (others []*host) {
	for _, pair := range c.pairs {
		if i := slices.Index(pair[:], h); i >= 0 && c.holds(now) {
			others = append(others, pair[1-i])
		}
	}
	return others
}

func (c *cuts) forget(h *host) {
	c.pairs = slices.DeleteFunc(c.pairs, func(pair [2]*host) bool { return slices.Contains(pair[:], h) })
}

// loseLink handles a worker's report of a broken link. A worker that fails closes all its links, so a
// broken link suggests a cut only if it was the attempt's first failure, or if it never opened.
func (w *worker) loseLink(cause *weirpb.Failure) {
	a := w.attempt
	i := slices.IndexFunc(a.workers, func(other *worker) bool { return other != w && other.ready != nil && other.ready.Address == cause.Peer })
	if i >= 0 && (!a.in(phaseFailed) || cause.Unreachable) {
		peer := a.workers[i].host
		a.brokenLinks = append(a.brokenLinks, [2]*host{w.host, peer})
		cause = &weirpb.Failure{Kind: cause.Kind, Message: "between TaskManagers " + w.host.Id + " and " + peer.Id + ": " + cause.Message}
	}
	w.fail(echo, cause)
}

// noteCuts records the broken links of an attempt that failed for no other reason. It does nothing if the
// attempt completed a checkpoint: its links did work, and the next attempt will show whether the fault
// lasts.
func (j *job) noteCuts() {
	if idOf(newest(j.record)) >= j.record.FirstCheckpoint {
		return
	}
	c := j.cluster
	for _, link := range j.attempt.brokenLinks {
		if slices.Contains(c.hosts, link[0]) && slices.Contains(c.hosts, link[1]) {
			c.cuts.add(link[0], link[1], c.now())
		}
	}
}

// usable returns the preferred hosts, leaving out as many as it must so that the job is not placed on both
// sides of a cut.
func (j *job) usable(spec *weirpb.JobSpec) []*host {
	c, now := j.cluster, j.cluster.now()
	hosts := c.preferred(spec.Program)
	for len(hosts) > 1 && c.cuts.holds(now) {
		placement := assign(j, hosts, int(spec.Parallelism))
		divided := slices.DeleteFunc(slices.Clone(placement), func(h *host) bool {
			return !slices.ContainsFunc(c.cuts.from(h, now), func(other *host) bool { return slices.Contains(placement, other) })
		})
		if len(divided) == 0 {
			break
		}
		// The host with the most cuts is the likeliest cause. If several tie, the one with the fewest free slots
		// is left out.
		worst := slices.MaxFunc(divided, func(a, b *host) int {
			return cmp.Or(len(c.cuts.from(a, now))-len(c.cuts.from(b, now)), j.freeSlots([]*host{b})-j.freeSlots([]*host{a}))
		})
		hosts = slices.DeleteFunc(hosts, func(h *host) bool { return h == worst })
	}
	return hosts
}

// reasonsToAvoid says why a host is avoided.
func (c *Cluster) reasonsToAvoid(h *host) (reasons []string) {
	now := c.now()
	if h.diskError != "" {
		reasons = append(reasons, h.diskError)
	}
	for _, f := range h.flaws {
		if f.holds(now) {
			reasons = append(reasons, f.reason)
		}
	}
	for _, other := range c.cuts.from(h, now) {
		reasons = append(reasons, "its workers lost their link to those of "+other.Id)
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}
