package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

// leaderFaults each last long enough to change the leader, and hit nothing else.
var leaderFaults = []fault{
	{"kill the leader", func(t *turn) { t.kill(t.leader()) }},
	{"terminate the leader", func(t *turn) { t.terminate(t.leader()) }},
	{"freeze the leader", func(t *turn) { t.freeze(t.leader()) }},
	{"cut the leader off from etcd", func(t *turn) { t.partition(t.leader(), t.members) }},
	{"kill every JobManager", (*turn).killJobManagers},
}

// changeLeaders plays each fault of the leader by itself, and demands that every job goes on in the same attempt.
func (s *site) changeLeaders(random *rand.Rand) {
	attempts := make(map[*job]uint32)
	for _, j := range s.jobs {
		attempts[j] = s.Status(j.name).Attempt
	}
	for _, f := range leaderFaults {
		f.play(&turn{site: s, kind: f.kind + ", alone", random: random, atLeast: 6 * time.Second})
		s.awaitHealth()
		for _, j := range s.jobs {
			if status := s.Status(j.name); status.Attempt != attempts[j] {
				s.t.Fatalf("after %q, %s is in attempt %d: %v", f.kind, j.name, status.Attempt, status.Failures)
			}
		}
	}
}

// killJobManagers leaves the jobs with no leader, and no standby either.
func (t *turn) killJobManagers() {
	defer t.unmanaged.begin()()
	t.restartJobManagers()
	cluster.Eventually(t.t, "a JobManager to lead", func() bool { return t.leader() != nil })
}

func (t *turn) restartJobManagers() {
	var down []*machine
	for _, m := range t.managers {
		if m.TryLock() {
			defer m.Unlock()
			m.Kill()
			down = append(down, m)
		}
	}
	if len(down) == 0 {
		return
	}
	d := t.duration()
	t.injected("%d of %d, for %v", len(down), len(t.managers), d)
	time.Sleep(d)
	for _, m := range down {
		m.start()
	}
}

// isolate cuts a TaskManager off from the JobManagers and from the other TaskManagers, but not from storage or
// from the output folder. Its workers run on, while their jobs restart elsewhere.
func (t *turn) isolate() {
	m := t.taskManager()
	t.atLeast = 10 * time.Second
	links, way := t.linksBetween(m, slices.Concat(t.managers, t.hosts))
	t.cut(links, m.Name, way)
}
