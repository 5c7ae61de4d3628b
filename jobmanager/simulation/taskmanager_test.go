package simulation

import (
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/survivor"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const platform = "linux/amd64"

// A taskmanager does what control.proto asks of one.
type taskmanager struct {
	process
	keeper
	w        *world
	id       string
	slots    uint32
	term     uint64
	stream   *stream
	workers  []*worker
	leaving  bool
	diskFull bool
	// It reaches no leader before isolatedUntil.
	isolatedUntil time.Duration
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
	if len(leaders) == 0 || w.elapsed < t.isolatedUntil {
		return
	}
	l := leaders[len(leaders)-1]
	if w.chance(3) {
		l = leaders[0]
	}
	s := &stream{leader: l, taskmanager: t, heard: w.elapsed}
	t.stream, t.term, l.dialed = s, l.term, append(l.dialed, s)
	register := &weirpb.Register{Id: t.id, Slots: t.slots, Platform: platform, Survivors: uint32(len(t.workers))}
	w.carry(&s.up, &l.process, func() {
		l.streams = append(l.streams, s)
		s.session = l.cluster.Join(register)
		l.dispatch()
	})
	t.reportSurvivors()
	t.reportMirrors()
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
	t.stream = nil
	t.keepSurvivors()
	t.w.carry(&s.up, &s.leader.process, func() {
		s.leader.cluster.Disconnected(s.session)
		s.leader.dispatch()
	})
}

func (t *taskmanager) die() {
	for _, worker := range t.workers {
		worker.stop()
	}
	t.workers = nil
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
			startWorker(t, order.Worker, o.Start)
		}
	case *weirpb.Order_Command:
		if i >= 0 && t.workers[i].notes.Command(o.Command) {
			t.workers[i].tell(o.Command)
		}
	case *weirpb.Order_Adopt:
		if i >= 0 {
			t.workers[i].adopt()
		}
	case *weirpb.Order_Stop:
		if order.Worker >= survivor.FirstID {
			t.w.tally["survivor stopped"]++
		}
		if i >= 0 {
			t.workers[i].stop()
			t.exited(t.workers[i], "exit status 0")
		}
	case *weirpb.Order_Mirrors:
		t.keepMirrors(o.Mirrors)
	case *weirpb.Order_Released:
		if len(t.workers) > 0 {
			violated("%s is released with workers", t.id)
		}
		t.w.tally["TaskManager released"]++
		t.die()
	}
}

func (t *taskmanager) exited(w *worker, reason string) {
	w.relay(&weirpb.Report{Report: &weirpb.Report_Exited{Exited: &weirpb.Exited{Reason: reason}}})
	if t.stream != nil {
		t.workers = slices.DeleteFunc(t.workers, func(other *worker) bool { return other == w })
	}
}

func (w *world) workers() (all []*worker) {
	for _, t := range w.taskmanagers {
		all = append(all, t.workers...)
	}
	return all
}
