package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A world is everything outside the state machines, on one goroutine and one clock.
type world struct {
	// rng is nil in a story, where every delay is a millisecond and only the script brings faults.
	rng     *rand.Rand
	unruly  bool
	elapsed time.Duration
	// clockAhead is how far the clock has been set forward.
	clockAhead time.Duration
	events     events
	planned    uint64
	// gates holds back the steps of a kind, such as "commits", while it has that key.
	gates map[string][]func()
	log   func(line string)
	// tally counts faults and outcomes, to prove that they came about.
	tally map[string]int

	fence   lifecycle.Fence
	records map[string]*weirpb.JobRecord
	storage map[string]map[string]*object // by run, then name
	// scheduled holds the folders of scheduled savepoints, and whether each is complete.
	scheduled map[string]bool

	// backend is that of new versions, and subtaskBytes the size that each subtask gives for its state.
	backend      weirpb.Backend
	subtaskBytes int64

	leaders      []*leader
	taskmanagers []*taskmanager
	machines     machines
	jobs         map[string]*job // by run
	requests     int
	// followerTime is how long a follower takes over each checkpoint, beside the usual delay.
	followerTime time.Duration
}

func newWorld(rng *rand.Rand, log func(string), tally map[string]int) *world {
	return &world{
		rng: rng, log: log, tally: tally, gates: make(map[string][]func()), scheduled: make(map[string]bool),
		records: make(map[string]*weirpb.JobRecord), storage: make(map[string]map[string]*object), jobs: make(map[string]*job),
	}
}

// A violation is a broken guarantee. It is raised as a panic, which ends the run.
type violation string

func violated(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func (w *world) now() time.Time { return epoch.Add(w.elapsed + w.clockAhead) }

func (w *world) logf(format string, args ...any) {
	if w.log != nil {
		w.log(fmt.Sprintf(format, args...))
	}
}

// A process can be paused or killed. Its pending actions are then delayed or dropped.
type process struct {
	pausedUntil time.Duration
	dead        bool
}

// pause never shortens a pause, which would let later events overtake those put off until its end.
func (w *world) pause(p *process, d time.Duration) { p.pausedUntil = max(p.pausedUntil, w.elapsed+d) }

type event struct {
	at    time.Duration
	order uint64
	by    *process
	do    func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}
func (e *events) Push(x any) { *e = append(*e, x.(*event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

// after has a process do something later. With no process, nothing can stop it.
func (w *world) after(delay time.Duration, by *process, do func()) {
	w.planned++
	heap.Push(&w.events, &event{w.elapsed + delay, w.planned, by, do})
}

func (w *world) every(interval time.Duration, by *process, do func()) {
	var repeat func()
	repeat = func() {
		do()
		w.after(interval, by, repeat)
	}
	w.after(interval, by, repeat)
}

// step is after, with a usual delay, for something that a gate can hold back.
func (w *world) step(gate string, by *process, do func()) {
	w.after(w.delay(), by, func() {
		if waiting, closed := w.gates[gate]; closed {
			w.gates[gate] = append(waiting, func() { w.step(gate, by, do) })
		} else {
			do()
		}
	})
}

func (w *world) hold(gate string) {
	if _, closed := w.gates[gate]; !closed {
		w.gates[gate] = nil
	}
}

func (w *world) release(gate string) {
	waiting := w.gates[gate]
	delete(w.gates, gate)
	for _, resume := range waiting {
		resume()
	}
}

func (w *world) run(d time.Duration) {
	end := w.elapsed + d
	for len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(*event)
		w.elapsed = e.at
		switch {
		case e.by != nil && e.by.dead:
		case e.by != nil && e.by.pausedUntil > e.at:
			e.at = e.by.pausedUntil
			heap.Push(&w.events, e)
		default:
			e.do()
		}
	}
	w.elapsed = end
}

// delay is mostly short, but in an unruly world now and then longer than any timeout.
func (w *world) delay() time.Duration {
	switch {
	case w.rng == nil:
		return time.Millisecond
	case w.chance(400):
		return w.upTo(8 * time.Second)
	case w.chance(10):
		return w.upTo(300 * time.Millisecond)
	}
	return w.upTo(10 * time.Millisecond)
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

// chance is true one time in n, while the world is unruly.
func (w *world) chance(n int) bool { return w.unruly && w.rng.IntN(n) == 0 }

// A pipe delivers in order, like one direction of a stream.
type pipe struct {
	busyUntil time.Duration
	// A pipe that is cut loses everything from then on, and tells nobody.
	cut bool
}

func (w *world) carry(p *pipe, to *process, deliver func()) {
	if !p.cut {
		p.busyUntil = max(p.busyUntil, w.elapsed+w.delay())
		w.after(p.busyUntil-w.elapsed, to, deliver)
	}
}
