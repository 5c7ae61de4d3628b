package taskmanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/survivor"
)

// A crew is all the workers of a TaskManager. It outlives control streams. While it has a session, it relays
// between that session and the workers. Between two sessions the deployed workers run on, and the crew keeps the
// notes with which the next leader can adopt them.
type crew struct {
	daemon *TaskManager
	// goroutines supervise the workers, and send reports about them.
	goroutines sync.WaitGroup

	// Nothing that can block is done under mu.
	mu sync.Mutex
	// members holds the workers by their ids in the current session. None comes or goes between two sessions.
	members map[uint64]*member
}

// A member is one worker of a crew. The crew's lock guards all its fields but process.
type member struct {
	process *process
	notes   survivor.Notes
	// session gets the reports about the worker, under this id. It is nil if no leader knows of the worker.
	session *session
	id      uint64
	// stopped says that a leader has stopped the worker, which is then no survivor.
	stopped bool
}

func newCrew(daemon *TaskManager) *crew {
	return &crew{daemon: daemon, members: make(map[uint64]*member)}
}

// start starts a worker for the leader of a session.
func (c *crew) start(s *session, id uint64, start *weirpb.Start) {
	m := &member{session: s, id: id}
	c.mu.Lock()
	defer c.mu.Unlock()
	// With the lock held, the worker either starts on new credentials or hears of them from shareAccess.
	m.process = newProcess(context.Background(), c.daemon, s.leader, start, func(r *weirpb.Report) { c.relay(m, r) })
	c.members[id] = m
	c.goroutines.Go(m.process.run)
}

// relay notes a report about a worker, and passes it on if the worker has a session.
func (c *crew) relay(m *member, r *weirpb.Report) {
	c.mu.Lock()
	m.notes.Report(r)
	m.restrain()
	s := m.session
	r.Worker = m.id
	if s != nil && r.GetExited() != nil {
		delete(c.members, m.id)
	}
	c.mu.Unlock()
	if s != nil {
		s.report(r)
	}
}

// obey carries out an order about a worker that has been started. It ignores one that has exited.
func (c *crew) obey(order *weirpb.Order) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[order.Worker]
	if m == nil {
		return
	}
	switch o := order.Order.(type) {
	case *weirpb.Order_Command:
		if m.notes.Command(o.Command) {
			m.process.command(o.Command)
		}
	case *weirpb.Order_Stop:
		m.stopped = true
		m.process.stop(nil)
	case *weirpb.Order_Adopt:
		m.process.log.Info("worker adopted")
		m.notes.SetLeaderless(false)
		m.restrain()
		if m.notes.AwaitsCheckpoint() {
			request := &weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{}}}
			s, report := m.session, &weirpb.Report{Worker: m.id, Report: &weirpb.Report_Event{Event: request}}
			c.goroutines.Go(func() { s.report(report) })
		}
	}
}

// worker returns the process with an id, or nil.
func (c *crew) worker(id uint64) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.members[id]; m != nil {
		return m.process
	}
	return nil
}

// detach is called when a session has ended. It keeps the deployed workers as survivors, ends the others, and
// returns how many it has kept.
func (c *crew) detach() (survivors uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, m := range c.members {
		m.session = nil
		if m.stopped || !m.notes.Deployed() {
			m.process.stop(nil)
			delete(c.members, id)
			continue
		}
		m.notes.SetLeaderless(true)
		m.restrain()
	}
	return uint32(len(c.members))
}

// attach hands the survivors to a new session. It returns the reports that describe them, which the session
// must send before any other.
func (c *crew) attach(s *session) (reports []*weirpb.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	survivors := slices.Collect(maps.Values(c.members))
	clear(c.members)
	for i, m := range survivors {
		if !s.leader.adopts {
			m.end("the leader is of a release that cannot adopt it")
			continue
		}
		m.id = survivor.FirstID + uint64(i)
		reports = append(reports, &weirpb.Report{Worker: m.id, Report: &weirpb.Report_Survivor{Survivor: m.describeTo(s.leader)}})
		if !m.notes.Gone() {
			m.session, c.members[m.id] = s, m
		}
	}
	return reports
}

// describeTo returns a survivor's description. It first ends a worker that cannot serve this leader.
func (m *member) describeTo(l *leader) *weirpb.Survivor {
	if m.notes.UsesServedStorage() && !l.sameAddress(m.process.leader) {
		m.end("the JobManager that serves its storage has moved to " + l.address)
	}
	s := m.notes.Survivor()
	if size := proto.Size(s); size > maxEventSize {
		m.end(fmt.Sprintf("its acknowledgements take %d bytes, which is too many to report", size))
		s = m.notes.Survivor()
		s.Acks = nil
	}
	return s
}

// endSurvivors ends the workers that have no session. The next leader is told the reason.
func (c *crew) endSurvivors(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if m.session == nil {
			m.end(reason)
		}
	}
}

// close ends all workers, and waits for them. The crew must have no session.
func (c *crew) close() {
	c.endSurvivors("the TaskManager shut down")
	c.goroutines.Wait()
}

func (m *member) restrain() {
	command, mustEnd := m.notes.Restrain()
	if command != nil {
		m.process.command(command)
	}
	if mustEnd {
		m.end("a sink's stage was full while there was no leader, and a job built with the first release cannot wait for one")
	}
}

// end ends a worker that has no leader. A session that already knows of the worker gets its Exited.
func (m *member) end(reason string) {
	if !m.notes.Gone() {
		m.process.log.Warn("ending a worker that has no leader", zap.String("reason", reason))
	}
	m.notes.End(reason)
	m.process.stop(misconduct{errors.New(reason)})
}
