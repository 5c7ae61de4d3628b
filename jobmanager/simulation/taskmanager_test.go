package simulation

import (
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const platform = "linux/amd64"

// A taskmanager does what control.proto asks of one.
type taskmanager struct {
	process
	w        *world
	id       string
	slots    uint32
	term     uint64
	stream   *stream
	workers  []*worker
	leaving  bool
	diskFull bool
}

// A stream joins a taskmanager and a leader.
type stream struct {
	leader      *leader
	taskmanager *taskmanager
	session     lifecycle.Session
	up, down    pipe
	heard       time.Duration
}

func (w *world) startTaskManager(id string, slots uint32) {
	t := &taskmanager{w: w, id: id, slots: slots}
	w.taskmanagers = append(w.taskmanagers, t)
	t.connect()
	w.every(time.Second, &t.process, func() {
		switch {
		case t.stream == nil:
			t.connect()
		case w.elapsed-t.stream.heard > 5*time.Second:
			t.disconnect()
		default:
			t.report(t.heartbeat())
		}
	})
}

// connect picks any leader whose term it has not seen surpassed, so it may pick a deposed one.
func (t *taskmanager) connect() {
	w := t.w
	leaders := slices.DeleteFunc(slices.Clone(w.leaders), func(l *leader) bool { return l.term < t.term })
	if len(leaders) == 0 {
		return
	}
	l := leaders[len(leaders)-1]
	if w.chance(3) {
		l = leaders[0]
	}
	s := &stream{leader: l, taskmanager: t, heard: w.elapsed}
	t.stream, t.term = s, l.term
	w.carry(&s.up, &l.process, func() {
		l.streams = append(l.streams, s)
		s.session = l.cluster.Join(&weirpb.Register{Id: t.id, Slots: t.slots, Platform: platform})
		l.dispatch()
	})
}

func (t *taskmanager) report(r *weirpb.Report) {
	if s := t.stream; s != nil {
		t.w.carry(&s.up, &s.leader.process, func() {
			s.leader.cluster.Report(s.session, r)
			s.leader.dispatch()
		})
	}
}

func (t *taskmanager) disconnect() {
	s := t.stream
	if s == nil {
		return
	}
	for _, worker := range t.workers {
		worker.stop()
	}
	t.stream, t.workers = nil, nil
	t.w.carry(&s.up, &s.leader.process, func() {
		s.leader.cluster.Disconnected(s.session)
		s.leader.dispatch()
	})
}

func (t *taskmanager) die() {
	t.disconnect()
	t.dead = true
	t.w.taskmanagers = slices.DeleteFunc(t.w.taskmanagers, func(other *taskmanager) bool { return other == t })
}

func (t *taskmanager) leave() {
	t.leaving = true
	t.report(&weirpb.Report{Report: &weirpb.Report_Leaving{Leaving: &weirpb.Leaving{}}})
	t.w.after(20*time.Second, &t.process, t.die)
}

func (t *taskmanager) freeze(d time.Duration) {
	t.w.pause(&t.process, d)
	for _, worker := range t.workers {
		t.w.pause(&worker.process, d)
	}
}

func (s *stream) closeFromLeader() {
	t := s.taskmanager
	t.w.carry(&s.down, &t.process, func() {
		if t.stream == s {
			t.disconnect()
		}
	})
}

func (s *stream) order(o *weirpb.Order) {
	t := s.taskmanager
	t.w.carry(&s.down, &t.process, func() {
		if t.stream == s {
			s.heard = t.w.elapsed
			t.obey(o)
		}
	})
}

func (t *taskmanager) obey(order *weirpb.Order) {
	i := slices.IndexFunc(t.workers, func(w *worker) bool { return w.id == order.Worker })
	switch o := order.Order.(type) {
	case *weirpb.Order_Start:
		if t.diskFull {
			t.report(&weirpb.Report{Worker: order.Worker, Report: &weirpb.Report_Exited{Exited: &weirpb.Exited{Reason: "disk full", Retryable: true}}})
		} else {
			t.workers = append(t.workers, startWorker(t, order.Worker, o.Start))
		}
	case *weirpb.Order_Command:
		if i >= 0 {
			worker := t.workers[i]
			t.w.carry(&worker.commands, &worker.process, func() { worker.obey(o.Command) })
		}
	case *weirpb.Order_Stop:
		if i >= 0 {
			t.workers[i].stop()
			t.exited(t.workers[i], "exit status 0")
		}
	case *weirpb.Order_Released:
		if len(t.workers) > 0 {
			violated("%s is released with workers", t.id)
		}
		t.w.tally["TaskManager released"]++
		t.die()
	}
}

// exited is silent about a worker of an earlier stream, whose id may be another's by now.
func (t *taskmanager) exited(w *worker, reason string) {
	if !slices.Contains(t.workers, w) {
		return
	}
	t.workers = slices.DeleteFunc(t.workers, func(other *worker) bool { return other == w })
	t.report(&weirpb.Report{Worker: w.id, Report: &weirpb.Report_Exited{Exited: &weirpb.Exited{Reason: reason}}})
}

func (w *world) workers() (all []*worker) {
	for _, t := range w.taskmanagers {
		all = append(all, t.workers...)
	}
	return all
}
