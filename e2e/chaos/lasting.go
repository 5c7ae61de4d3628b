package main

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Lasting faults outlive their round. They are mended only when both jobs have found a way around them.
type lasting struct {
	mu    sync.Mutex
	mends []func()
}

func (l *lasting) add(mend func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mends = append(l.mends, mend)
}

// mend ends all the faults.
func (l *lasting) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, mend := range l.mends {
		mend()
	}
	l.mends = nil
}

// outlastFaults demands new output in spite of the lasting faults, and then mends them. The
// output that ended the round does not count, since its checkpoint may have begun before they did.
func (s *site) outlastFaults() {
	if n := len(s.lasting.mends); n > 0 {
		s.awaitHealth()
		s.note("both jobs have committed new output under %d lasting faults", n)
		s.lasting.mend()
	}
}

// fillDisk keeps a TaskManager's disk full, whatever is deleted from it.
func (t *turn) fillDisk() {
	m := t.taskManager()
	m.disk.Fill()
	ctx, cancel := context.WithCancel(context.Background())
	var filling sync.WaitGroup
	filling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			m.disk.Fill()
		}
	})
	t.lasting.add(func() {
		cancel()
		filling.Wait()
		m.disk.Free()
	})
	t.injected("%s", m.Name)
}

// crampDisk leaves a little room, so that any step of a job may be the one to use it up.
func (t *turn) crampDisk() {
	m, room := t.taskManager(), 64+t.random.Int64N(128)
	m.disk.Leave(room << 10)
	t.lasting.add(m.disk.Free)
	t.injected("%s, with %d KiB free", m.Name, room)
}

// cutForGood cuts a TaskManager off from one other, or from all. They all still reach the JobManagers.
func (t *turn) cutForGood() {
	m := t.taskManager()
	others := slices.DeleteFunc(slices.Clone(t.hosts), func(other *machine) bool { return other == m })
	from := "all others"
	if t.random.IntN(2) == 0 {
		others = []*machine{t.busyOneOf(others)}
		from = others[0].Name
	}
	links, way := t.linksBetween(m, others)
	t.count(links, +1)
	t.lasting.add(func() { t.count(links, -1) })
	t.injected("%s from %s, %s", m.Name, from, way)
}
