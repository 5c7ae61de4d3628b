package main

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

// A fault's play begins it, waits, and ends it, unless it is [lasting]. If there is nothing to hit just then, it does nothing.
type fault struct {
	kind string
	play func(*turn)
}

var faults = []fault{
	{"kill a worker", (*turn).killWorker},
	{"kill a worker", (*turn).killWorker},
	{"kill a TaskManager", func(t *turn) { t.kill(t.taskManager()) }},
	{"kill a mirror", func(t *turn) { t.kill(t.mirror()) }},
	{"freeze a mirror", func(t *turn) { t.freeze(t.mirror()) }},
	{"damage a mirror, and kill another TaskManager", (*turn).rotMirrors},
	{"kill the leader", func(t *turn) { t.kill(t.leader()) }},
	{"kill every JobManager", (*turn).killJobManagers},
	{"kill an etcd member", func(t *turn) { t.kill(t.oneOf(t.members)) }},
	{"terminate a TaskManager", func(t *turn) { t.terminate(t.taskManager()) }},
	{"terminate the leader", func(t *turn) { t.terminate(t.leader()) }},
	{"freeze a worker", (*turn).freezeWorker},
	{"freeze a TaskManager with its workers", func(t *turn) { t.freeze(t.taskManager()) }},
	{"freeze the leader", func(t *turn) { t.freeze(t.leader()) }},
	{"freeze an etcd member", func(t *turn) { t.freeze(t.oneOf(t.members)) }},
	{"cut a TaskManager off from the other TaskManagers", func(t *turn) { t.partition(t.taskManager(), t.hosts) }},
	{"cut a TaskManager off from the JobManagers", func(t *turn) { t.partition(t.taskManager(), t.managers) }},
	{"cut a TaskManager off from all, until its workers have been replaced", (*turn).isolate},
	{"cut the leader off from etcd", func(t *turn) { t.partition(t.leader(), t.members) }},
	{"cut any machine off from all", func(t *turn) { t.partition(t.oneOf(t.machines()), t.machines()) }},
	{"cut the leader or a TaskManager off from storage", (*turn).cutStorage},
	{"cut TaskManagers apart until the jobs have moved", (*turn).cutForGood},
	{"fill a TaskManager's disk until the jobs have moved", (*turn).fillDisk},
	{"nearly fill a TaskManager's disk", (*turn).crampDisk},
	{"storage answers 503", func(t *turn) { t.spoilStorage((*bucket).refuse) }},
	{"storage breaks off its answers", func(t *turn) { t.spoilStorage((*bucket).breakOff) }},
	{"storage fails requests and carries them out later", func(t *turn) { t.spoilStorage((*bucket).postpone) }},
	{"rescale", operation((*turn).rescale)},
	{"upgrade", operation((*turn).upgrade)},
	{"kill a follower during a rescale", operation((*turn).killFollower)},
	{"kill a standby", operation((*turn).killStandby)},
	{"kill a TaskManager of a job that has a standby", operation((*turn).killWithStandby)},
	{"savepoint", operation((*turn).savepoint)},
	{"stop, and start from the savepoint", operation((*turn).stopAndStart)},
	{"kill a worker after an unaligned checkpoint", operation((*turn).killUnaligned)},
	{"cancel after an unaligned checkpoint, and resume rescaled", operation((*turn).rescaleUnaligned)},
}

// A turn is one playing of a fault.
type turn struct {
	*site
	kind   string
	random *rand.Rand
	// atLeast is the shortest time that the fault may last.
	atLeast time.Duration
}

// injected counts the fault, once it is known to have taken place.
func (t *turn) injected(format string, args ...any) {
	t.tally.add(t.kind)
	t.note("%s: "+format, append([]any{t.kind}, args...)...)
}

// duration is mostly too short for any failure detector, and otherwise close to their limits or past them.
func (t *turn) duration() time.Duration {
	if t.random.IntN(5) < 3 {
		return max(t.atLeast, time.Duration(100+t.random.IntN(2400))*time.Millisecond)
	}
	return max(t.atLeast, time.Duration(4000+t.random.IntN(3500))*time.Millisecond)
}

func (t *turn) oneOf(machines []*machine) *machine { return machines[t.random.IntN(len(machines))] }

func (t *turn) taskManager() *machine { return t.busyOneOf(t.hosts) }

// busyOneOf prefers a TaskManager that has work.
func (t *turn) busyOneOf(hosts []*machine) *machine {
	busy := slices.DeleteFunc(slices.Clone(hosts), func(m *machine) bool { return len(m.Processes()) < 2 })
	if len(busy) == 0 {
		return t.oneOf(hosts)
	}
	return t.oneOf(busy)
}

// worker returns zero if there is none.
func (t *turn) worker() (*machine, int) {
	m := t.taskManager()
	for _, pid := range m.Processes() {
		if workers := cluster.Children(pid); len(workers) > 0 {
			return m, workers[t.random.IntN(len(workers))]
		}
	}
	return m, 0
}

// mayKillWorker keeps a round below the three crashes that fail a job.
func (t *turn) mayKillWorker() bool { return t.workerKills.Add(1) <= 2 }

func (t *turn) killWorker() {
	if m, pid := t.worker(); pid != 0 && t.mayKillWorker() && syscall.Kill(pid, syscall.SIGKILL) == nil {
		t.injected("process %d on %s", pid, m.Name)
	}
}

func (t *turn) freezeWorker() {
	if m, pid := t.worker(); pid != 0 {
		t.suspend(m, pid)
	}
}

func (t *turn) freeze(m *machine) {
	if m != nil && m.TryLock() {
		defer m.Unlock()
		t.suspend(m, m.Processes()...)
	}
}

func (t *turn) suspend(m *machine, pids ...int) {
	pids = slices.DeleteFunc(pids, func(pid int) bool { return syscall.Kill(pid, syscall.SIGSTOP) != nil })
	if len(pids) == 0 {
		return
	}
	d := t.duration()
	t.injected("%v on %s, for %v", pids, m.Name, d)
	time.Sleep(d)
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

func (t *turn) kill(m *machine) {
	if m == nil || !m.TryLock() {
		return
	}
	defer m.Unlock()
	d := t.duration()
	t.injected("%s, for %v", m.Name, d)
	m.Kill()
	time.Sleep(d)
	m.start()
}

func (t *turn) terminate(m *machine) {
	if m == nil || !m.TryLock() {
		return
	}
	defer m.Unlock()
	t.injected("%s", m.Name)
	m.Signal(syscall.SIGTERM)
	// One that has only just started has no handler yet, and dies of the signal.
	if code := m.daemon.(weirDaemon).Wait(); code > 0 {
		t.t.Errorf("%s exited with %d after SIGTERM", m.Name, code)
	}
	m.start()
}

// A link is one direction between a machine and an address.
type link struct {
	from *machine
	to   string
}

func (t *turn) partition(m *machine, others []*machine) {
	if m == nil {
		return
	}
	links, way := t.linksBetween(m, others)
	t.cut(links, m.Name, way)
}

// linksBetween returns the links from m to the others, or those back, or both.
func (t *turn) linksBetween(m *machine, others []*machine) (links []link, way string) {
	way = []string{"both ways", "outward", "inward"}[t.random.IntN(3)]
	for _, other := range others {
		if other != m && way != "inward" {
			links = append(links, link{m, other.Address})
		}
		if other != m && way != "outward" {
			links = append(links, link{other, m.Address})
		}
	}
	return links, way
}

func (t *turn) cutStorage() {
	m := t.leader()
	if m == nil || t.random.IntN(2) == 0 {
		m = t.taskManager()
	}
	defer t.bucket.outages.begin()()
	t.cut([]link{{m, t.bucket.address}}, m.Name, "outward")
}

func (t *turn) cut(links []link, description ...string) {
	d := t.duration()
	t.count(links, +1)
	t.injected("%s, for %v", strings.Join(description, ", "), d)
	time.Sleep(d)
	t.count(links, -1)
}

// count keeps each link cut for as long as any fault wants it to be.
func (s *site) count(links []link, change int) {
	s.linksMu.Lock()
	defer s.linksMu.Unlock()
	changed := make(map[*machine][]string)
	for _, l := range links {
		s.cuts[l] += change
		if s.cuts[l] == max(change, 0) {
			changed[l.from] = append(changed[l.from], l.to)
		}
	}
	for m, to := range changed {
		if change > 0 {
			m.Cut(to...)
		} else {
			m.Mend(to...)
		}
	}
}

func (t *turn) spoilStorage(spoil func(*bucket, http.ResponseWriter, *http.Request)) {
	trouble, d := &trouble{spoil: spoil, share: []float64{0.2, 0.6, 1}[t.random.IntN(3)]}, t.duration()
	defer t.bucket.outages.begin()()
	if !t.bucket.trouble.CompareAndSwap(nil, trouble) {
		return
	}
	time.Sleep(d)
	t.bucket.trouble.Store(nil)
	if n := trouble.spoiled.Load(); n > 0 {
		t.injected("%d requests in the last %v", n, d)
	}
}
