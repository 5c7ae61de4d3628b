package lifecycle

import (
	"cmp"
	"maps"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A subtask's mirror is a TaskManager, other than its own, that downloads its state files after each checkpoint.
// If the subtask's own TaskManager is lost, the subtask restarts on its mirror.
//
// Mirrors only save time: no step of a job waits for one, and etcd knows nothing of them. A new leader learns of
// them from the first report of each TaskManager.

const (
	// From largeSubtask bytes of state on, a download takes long enough to matter. A heap job then gets mirrors, and a
	// Pebble subtask would rather share a slot on its mirror than start on an empty disk.
	largeSubtask = 128 << 20
	// mirrorGrace is how long a new leader waits to hear of a job's mirrors before it chooses new ones.
	mirrorGrace = weirpb.SilenceLimit + rejoinGrace
	// A spare TaskManager is the first choice for a mirror until it has mirrorsPerSlot of them for each slot.
	mirrorsPerSlot = 4
)

// hostMirrors is what a leader knows of one TaskManager's mirrors.
type hostMirrors struct {
	// reported is nil until the TaskManager has said that it keeps mirrors.
	reported *weirpb.MirrorReports
	// ordered is nil until the TaskManager has had its first orders.
	ordered *weirpb.MirrorOrders
	// refusals holds, by run, why the TaskManager has given a mirror up.
	refusals map[string]flaw
}

// mirrors returns the mirror of each subtask, or nil for one that has none. It is nil itself if the job needs none.
func (j *job) mirrors() []*host { return j.cluster.mirrors[LocalName(j.record)] }

// noteMirrors takes a TaskManager's report of its mirrors.
func (c *Cluster) noteMirrors(h *host, reports *weirpb.MirrorReports) {
	m, now := &h.mirrors, c.now()
	first := m.reported == nil
	if first {
		m.refusals = make(map[string]flaw)
	}
	m.reported = reports
	maps.DeleteFunc(m.refusals, func(_ string, f flaw) bool { return f.forgotten(now) })
	for _, s := range reports.Mirrors {
		if s.GivenUp {
			m.refusals[s.Run] = flaw{m.refusals[s.Run].renewed(now), clip(s.Error)}
		} else if i, known := c.search(s.Job); first && known && LocalName(c.jobs[i].record) == s.Run {
			c.jobs[i].adoptMirror(h, s.Subtasks)
		}
	}
}

// adoptMirror makes a TaskManager that already has the files of some subtasks their mirror, unless they have another.
func (j *job) adoptMirror(h *host, subtasks []uint32) {
	if j.mirrors() == nil {
		j.cluster.mirrors[LocalName(j.record)] = make([]*host, len(j.record.Placement))
	}
	for _, subtask := range subtasks {
		if int(subtask) < len(j.mirrors()) && !j.canMirrorOn(j.mirrors()[subtask]) {
			j.mirrors()[subtask] = h
		}
	}
}

// keepMirrors gives a mirror to each subtask that should have one, and tells the TaskManagers what has changed.
func (c *Cluster) keepMirrors() {
	held := make(map[*host]int) // how many subtasks each TaskManager mirrors
	useful := make(map[string][]*host)
	for _, j := range c.jobs {
		if !j.wantsMirrors() {
			continue
		}
		useful[LocalName(j.record)] = j.usefulMirrors()
		for _, h := range useful[LocalName(j.record)] {
			held[h]++
		}
	}
	c.mirrors = useful
	orders := make(map[*host][]*weirpb.MirrorOrder)
	for _, j := range c.jobs {
		j.chooseMirrors(held)
		for _, group := range j.mirrorGroups() {
			r := j.record
			orders[group.host] = append(orders[group.host], &weirpb.MirrorOrder{
				Job: r.Name, Run: LocalName(r), Subtasks: group.subtasks, Storage: c.location(r), Manifest: newest(r).Manifest,
			})
		}
	}
	for _, h := range c.hosts {
		m := &h.mirrors
		if m.reported != nil && (m.ordered == nil || !slices.EqualFunc(m.ordered.Mirrors, orders[h], sameMirrorOrder)) {
			m.ordered = &weirpb.MirrorOrders{Mirrors: orders[h]}
			c.send(h, &weirpb.Order{Order: &weirpb.Order_Mirrors{Mirrors: m.ordered}})
		}
	}
}

func sameMirrorOrder(a, b *weirpb.MirrorOrder) bool {
	return a.Run == b.Run && a.Manifest.GetName() == b.Manifest.GetName() && slices.Equal(a.Subtasks, b.Subtasks)
}

// wantsMirrors reports whether the job has state to mirror. A heap job keeps its mirrors when its state shrinks.
func (j *job) wantsMirrors() bool {
	r := j.record
	if !Active(r) || r.Deleting || newest(r) == nil {
		return false
	}
	return r.Spec.Backend == weirpb.Backend_PEBBLE || j.hasLargeSubtasks() || j.mirrors() != nil
}

func (j *job) hasLargeSubtasks() bool {
	return newest(j.record).GetStateBytes() >= largeSubtask*int64(j.record.Spec.Parallelism)
}

// settled reports whether an attempt is running, and divides the state as the job's mirrors are to. Until then the
// mirrors stay as they are, since the next workers may need their files.
func (j *job) settled() bool {
	a := j.attempt
	return a.in(phaseRunning) && (len(j.mirrors()) == len(a.placement) || idOf(newest(j.record)) >= j.record.FirstCheckpoint)
}

// canMirrorOn reports whether a TaskManager, which may be nil, is willing and able to mirror the job.
func (j *job) canMirrorOn(h *host) bool {
	return h != nil && h.mirrors.reported != nil && !h.leaving && h.diskError == "" &&
		!h.mirrors.refusals[LocalName(j.record)].holds(j.cluster.now()) && slices.Contains(j.cluster.hosts, h)
}

// usefulMirrors returns the job's mirrors, with nil in place of each that can no longer serve.
func (j *job) usefulMirrors() []*host {
	mirrors, settled := slices.Clone(j.mirrors()), j.settled()
	if settled && len(mirrors) != len(j.attempt.placement) {
		return make([]*host, len(j.attempt.placement))
	}
	for subtask, h := range mirrors {
		if !j.canMirrorOn(h) || settled && h == j.attempt.placement[subtask] {
			mirrors[subtask] = nil
		}
	}
	return mirrors
}

// chooseMirrors finds a mirror for each subtask that has none, and counts it in held.
func (j *job) chooseMirrors(held map[*host]int) {
	c := j.cluster
	if !slices.Contains(j.mirrors(), nil) || !j.settled() {
		return
	}
	if j.record.Submitted.AsTime().Before(c.elected) && c.now().Sub(c.elected) < mirrorGrace {
		return
	}
	able := slices.DeleteFunc(c.sound(j.record.Spec.Program), func(h *host) bool { return !j.canMirrorOn(h) })
	for subtask, own := range j.attempt.placement {
		if j.mirrors()[subtask] == nil {
			j.mirrors()[subtask] = j.bestMirror(own, able, held)
			held[j.mirrors()[subtask]]++
		}
	}
}

// bestMirror chooses a mirror for a subtask that runs on own, or returns nil if no other host is able. It prefers
// another machine, then a host that would have a free slot if own were lost, and then the host with the fewest mirrors.
func (j *job) bestMirror(own *host, able []*host, held map[*host]int) (best *host) {
	promised := make(map[*host]int) // the slots that the loss of own would take
	for subtask, h := range j.mirrors() {
		if j.attempt.placement[subtask] == own {
			promised[h]++
		}
	}
	drawbacks := func(h *host) (n int) {
		if h.Host == own.Host {
			n += 2
		}
		if slots := int(h.Slots); h.slotsUsed(nil)+promised[h] >= slots || held[h] >= mirrorsPerSlot*slots {
			n++
		}
		return n
	}
	for _, h := range able {
		if h != own && (best == nil || cmp.Or(drawbacks(h)-drawbacks(best), held[h]*int(best.Slots)-held[best]*int(h.Slots)) < 0) {
			best = h
		}
	}
	return best
}

// placeOnMirrors places, on their mirrors, those subtasks that have no place yet. Used counts the slots that are taken
// on each of hosts.
//
// A large Pebble subtask that has lost its TaskManager goes to its mirror even if it must share a slot there. The job
// is then degraded, and spreads out later while it runs.
func (j *job) placeOnMirrors(placement, hosts []*host, used []int) {
	if len(j.mirrors()) != len(placement) || len(j.record.Placement) != len(placement) {
		return
	}
	urgent := j.attempt == nil && j.record.Spec.Backend == weirpb.Backend_PEBBLE && j.hasLargeSubtasks()
	for subtask, mirror := range j.mirrors() {
		i := slices.Index(hosts, mirror)
		if placement[subtask] != nil || i < 0 || !j.canMirrorOn(mirror) {
			continue
		}
		lost := !slices.ContainsFunc(hosts, func(h *host) bool { return h.Id == j.record.Placement[subtask] })
		if used[i] < int(mirror.Slots) || urgent && lost {
			placement[subtask] = mirror
			used[i]++
		}
	}
}

// A mirrorGroup is the subtasks of a job that have the same mirror. Its host is nil for those that have none.
type mirrorGroup struct {
	host     *host
	subtasks []uint32
}

func (j *job) mirrorGroups() (groups []mirrorGroup) {
	index := make(map[*host]int)
	for subtask, h := range j.mirrors() {
		if _, known := index[h]; !known {
			index[h] = len(groups)
			groups = append(groups, mirrorGroup{host: h})
		}
		group := &groups[index[h]]
		group.subtasks = append(group.subtasks, uint32(subtask))
	}
	return groups
}

func (j *job) mirrorStatus() (all []*weirpb.MirrorStatus) {
	for _, group := range j.mirrorGroups() {
		s := &weirpb.MirrorStatus{Job: j.name, Run: LocalName(j.record), Subtasks: group.subtasks}
		if h := group.host; h == nil {
			s.Error = j.whyNoMirror()
		} else {
			reported := h.mirrors.reportOn(s.Run, s.Subtasks)
			s.Taskmanager, s.Checkpoint, s.MissingBytes, s.Error = h.Id, reported.GetCheckpoint(), reported.GetMissingBytes(), clip(reported.GetError())
		}
		all = append(all, s)
	}
	return all
}

// reportOn returns what the TaskManager last said of a mirror of exactly these subtasks, or nil.
func (m *hostMirrors) reportOn(run string, subtasks []uint32) *weirpb.MirrorStatus {
	for _, s := range m.reported.Mirrors {
		if s.Run == run && slices.Equal(s.Subtasks, subtasks) {
			return s
		}
	}
	return nil
}

func (j *job) whyNoMirror() string {
	c := j.cluster
	for _, h := range c.hosts {
		if refusal := h.mirrors.refusals[LocalName(j.record)]; refusal.holds(c.now()) {
			return "TaskManager " + h.Id + " gave up: " + refusal.reason
		}
	}
	return "no other TaskManager has taken them yet"
}
