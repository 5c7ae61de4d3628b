package simulation

import (
	"errors"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// A leader drives a real Cluster, as package jobmanager does. It learns that it
// was deposed only from the answer to a write, or much later.
type leader struct {
	process
	w       *world
	term    uint64
	cluster *lifecycle.Cluster
	// dialed holds every stream that was opened to it, and streams those that have joined.
	dialed, streams []*stream
	leaving         bool
	// commandsLeft, if above zero, is how many more commands it sends before it dies.
	commandsLeft int
}

// elect starts a term, whatever the last leader is doing.
func (w *world) elect() {
	for _, old := range w.leaders {
		w.after(8*time.Second, &old.process, old.die)
	}
	w.fence = lifecycle.Fence{Term: w.fence.Term + 1}
	l := &leader{w: w, term: w.fence.Term}
	var records []*weirpb.JobRecord
	for _, r := range w.records {
		records = append(records, r)
	}
	l.cluster = lifecycle.New(lifecycle.Config{Term: l.term, Now: w.now, AutoscaleInterval: autoscaleInterval}, records)
	w.leaders = append(w.leaders, l)
	w.logf("leader %d is elected", l.term)
	l.dispatch()
	w.every(100*time.Millisecond, &l.process, func() {
		l.tell(l.cluster.Tick)
		if l.leaving && l.cluster.Dispensable() {
			w.tally["handover done"]++
			l.die()
		}
	})
}

// current returns the leader of the latest term, or nil if it is dead.
func (w *world) current() *leader {
	if n := len(w.leaders); n > 0 && w.leaders[n-1].term == w.fence.Term {
		return w.leaders[n-1]
	}
	return nil
}

func (l *leader) die() {
	if l.dead {
		return
	}
	l.w.logf("leader %d is gone", l.term)
	l.dead = true
	l.w.leaders = slices.DeleteFunc(l.w.leaders, func(other *leader) bool { return other == l })
	for _, s := range l.dialed {
		s.closeFromLeader()
	}
}

func (l *leader) handOver() {
	l.leaving = true
	l.w.after(10*time.Second, &l.process, l.die)
}

func (l *leader) tell(event func()) {
	event()
	l.dispatch()
}

// request makes a request of the cluster, again while it is busy.
func (l *leader) request(what string, request func(*lifecycle.Cluster) error) {
	l.w.after(0, &l.process, func() {
		switch err := request(l.cluster); {
		case errors.Is(err, lifecycle.ErrBusy):
			l.w.after(20*time.Millisecond, &l.process, func() { l.request(what, request) })
		case err != nil:
			l.w.logf("%s is refused: %s", what, messageOf(err))
		default:
			l.w.tally[what]++
		}
		l.dispatch()
	})
}

func (l *leader) dispatch() {
	for _, effect := range l.cluster.Effects() {
		if l.dead {
			return
		}
		if l.w.log != nil {
			l.narrate(effect)
		}
		switch e := effect.(type) {
		case lifecycle.Send:
			if s := l.stream(e.Session); s != nil {
				s.order(e.Order)
			}
			l.noteFollowers(e.Order)
			l.countCommand(e.Order)
		case lifecycle.HangUp:
			l.stream(e.Session).closeFromLeader()
		case lifecycle.Write:
			l.write(e, new(bool))
		case lifecycle.Chore:
			l.work(e)
		}
	}
}

func (l *leader) stream(session lifecycle.Session) *stream {
	if i := slices.IndexFunc(l.streams, func(s *stream) bool { return s.session == session }); i >= 0 {
		return l.streams[i]
	}
	// Join sends before it returns the session.
	return l.streams[len(l.streams)-1]
}

// write tries a transaction until it is answered. Each try may be lost, or take
// effect at any later time, even after the leader's death.
func (l *leader) write(write lifecycle.Write, answered *bool) {
	w := l.w
	w.after(time.Second, &l.process, func() {
		if !*answered {
			l.write(write, answered)
		}
	})
	if w.chance(40) {
		w.tally["write lost"]++
		return
	}
	w.step("etcd", nil, func() {
		if w.fence == write.Expect {
			w.fence = w.fence.Next()
			w.tallyWaits(w.records[write.Name], write.Record)
			w.apply(write)
		} else if w.fence.Term != l.term {
			w.tally["write fenced"]++
		} else {
			w.tally["write repeated"]++
		}
		if w.chance(40) {
			w.tally["answer lost"]++
			return
		}
		found := w.fence
		w.step("answers", &l.process, func() {
			if *answered {
				return
			}
			*answered = true
			if l.cluster.Written(found) {
				l.dispatch()
			} else {
				l.die()
			}
		})
	})
}
