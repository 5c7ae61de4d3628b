package taskmanager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// handOverLimit is how long a TaskManager that is shutting down waits for its work to move, not counting
	// the time in which followers load its state.
	handOverLimit = 25 * time.Second
	// maxQueries limits the log and profile queries that are being answered.
	maxQueries = 32
)

var errReleased = errors.New("released")

// session is the life of one control stream.
type session struct {
	daemon *TaskManager
	crew   *crew
	leader *leader

	ctx     context.Context
	end     context.CancelCauseFunc
	reports chan *weirpb.Report
	queries chan struct{}
	// moving gets a signal whenever the leader says that followers are loading this TaskManager's work.
	moving chan struct{}
	group  sync.WaitGroup
}

func newSession(daemon *TaskManager, c *crew, l *leader) *session {
	ctx, end := context.WithCancelCause(context.Background())
	return &session{
		daemon: daemon, crew: c, leader: l, ctx: ctx, end: end,
		reports: make(chan *weirpb.Report, 256), queries: make(chan struct{}, maxQueries), moving: make(chan struct{}, 1),
	}
}

// serve returns when the stream has ended. When shutdown
// ends, it asks to leave, and returns nil if the leader has agreed.
func (s *session) serve(shutdown context.Context) error {
	s.crew.setRoster(s.leader.roster)
	survivors := s.crew.attach(s)
	s.group.Go(func() { s.send(survivors) })
	s.group.Go(s.receive)
	s.group.Go(s.reportMirrors)
	select {
	case <-shutdown.Done():
		s.daemon.config.Log.Info("handing over work")
		s.report(&weirpb.Report{Report: &weirpb.Report_Leaving{Leaving: &weirpb.Leaving{}}})
		s.awaitRelease()
	case <-s.ctx.Done():
	}
	s.leader.hangUp()
	s.group.Wait()
	if err := context.Cause(s.ctx); !errors.Is(err, errReleased) {
		return err
	}
	return nil
}

// awaitRelease returns when the session has ended. It ends the session itself if the work is not being moved.
func (s *session) awaitRelease() {
	for {
		select {
		case <-s.moving:
		case <-time.After(handOverLimit):
			s.end(fmt.Errorf("the work was not moved in %v", handOverLimit))
		case <-s.ctx.Done():
			return
		}
	}
}

// report queues a report, unless the session has ended.
func (s *session) report(r *weirpb.Report) {
	select {
	case s.reports <- r:
	case <-s.ctx.Done():
	}
}

// send sends the reports in first, and then the queued ones and the heartbeats.
func (s *session) send(first []*weirpb.Report) {
	for _, report := range first {
		if s.leader.stream.Send(report) != nil {
			return
		}
	}
	heartbeat := time.NewTicker(weirpb.HeartbeatInterval)
	defer heartbeat.Stop()
	for {
		var report *weirpb.Report
		select {
		case report = <-s.reports:
		case <-heartbeat.C:
			report = &weirpb.Report{Report: &weirpb.Report_Heartbeat{Heartbeat: &weirpb.Heartbeat{DiskError: s.daemon.disk.trouble(), Uses: s.crew.credentialsInUse()}}}
		case <-s.ctx.Done():
			return
		}
		if s.leader.stream.Send(report) != nil {
			return // The stream is broken, and receive learns why.
		}
	}
}

// receive carries out orders. None of them may block it, or the leader would seem silent.
func (s *session) receive() {
	silence := time.AfterFunc(weirpb.SilenceLimit, func() { s.end(fmt.Errorf("it was silent for %v", weirpb.SilenceLimit)) })
	defer silence.Stop()
	for {
		order, err := s.leader.stream.Recv()
		if err != nil {
			s.end(errors.New(status.Convert(err).Message()))
			return
		}
		silence.Reset(weirpb.SilenceLimit)
		s.obey(order)
	}
}

func (s *session) obey(order *weirpb.Order) {
	switch o := order.Order.(type) {
	case *weirpb.Order_Start:
		s.crew.start(s, order.Worker, o.Start)
	case *weirpb.Order_Command, *weirpb.Order_Stop, *weirpb.Order_Adopt:
		s.crew.obey(order)
	case *weirpb.Order_Heartbeat:
		if o.Heartbeat.GetMoving() {
			select {
			case s.moving <- struct{}{}:
			default:
			}
		}
	case *weirpb.Order_Released:
		s.end(errReleased)
	case *weirpb.Order_Roster:
		s.crew.setRoster(o.Roster)
	case *weirpb.Order_Runs:
		s.daemon.runs.keep(o.Runs)
	case *weirpb.Order_Mirrors:
		s.keepMirrors(o.Mirrors)
	case *weirpb.Order_Leftovers:
		s.daemon.runs.removeSinkFiles(o.Leftovers)
	case *weirpb.Order_Query:
		select {
		case s.queries <- struct{}{}:
			// A profile can take long, and must not hold up the search for the next leader.
			s.crew.goroutines.Go(func() {
				defer func() { <-s.queries }()
				s.report(&weirpb.Report{Report: &weirpb.Report_Answer{Answer: s.answer(o.Query)}})
			})
		default: // The asker gives up after a while.
		}
	}
}

func (s *session) answer(query *weirpb.Query) *weirpb.Answer {
	answer := &weirpb.Answer{Id: query.Id}
	var err error
	if log := query.GetLog(); log != nil {
		answer.Data, answer.Cursor, err = s.daemon.runs.readLog(log.Run, log.Cursor)
	} else if erased := query.GetErased(); erased != nil {
		err = awaitErasure(s.ctx, s.daemon.config.DataDir, erased)
	} else if p := s.crew.worker(query.GetProfile().GetWorker()); p != nil {
		answer.Data, err = p.profile(query.GetProfile())
	} else {
		err = errWorkerEnded
	}
	if err != nil {
		answer.Error = validText(err.Error())
	}
	return answer
}
