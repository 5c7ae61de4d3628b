package jobmanager

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const (
	// The leader disconnects a TaskManager that has maxQueuedOrders unread orders.
	maxQueuedOrders = 8192
	registerTimeout = 5 * time.Second
	maxIDLength     = 128
	maxSlots        = 1 << 16
)

// A session is the stream of one TaskManager. The leader's lock guards its fields.
type session struct {
	id     string
	orders chan *weirpb.Order
	ctx    context.Context
	end    context.CancelCauseFunc
	// answers holds a channel for the answer to each query that is under way.
	answers   map[uint64]chan<- *weirpb.Answer
	lastQuery uint64
	// uses lists the credentials that the TaskManager and its workers depend on.
	uses []*weirpb.CredentialsUse
}

// send queues an order. It does nothing for a nil session, which stands for one that has ended.
func (s *session) send(order *weirpb.Order) {
	if s == nil {
		return
	}
	select {
	case s.orders <- order:
	default:
		s.end(errors.New("it does not read its orders"))
	}
}

// Control serves one TaskManager until it or the term ends.
func (s *Server) Control(stream weirpb.JobManager_ControlServer) error {
	l, err := s.leading()
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(l.ctx)
	defer end(nil)
	session := &session{orders: make(chan *weirpb.Order, maxQueuedOrders), ctx: ctx, end: end, answers: make(map[uint64]chan<- *weirpb.Answer)}
	// A Recv is interrupted only when this method returns. So this method cannot wait for the receiving
	// goroutine, and the server does.
	s.receives.Go(func() { end(l.receive(session, stream)) })
	for {
		select {
		case order := <-session.orders:
			if err := stream.Send(order); err != nil {
				return err
			}
		case <-ctx.Done():
			if l.ctx.Err() != nil {
				return s.notLeader()
			}
			if refusal, ok := status.FromError(context.Cause(ctx)); ok {
				return refusal.Err()
			}
			return status.Errorf(codes.Unavailable, "the JobManager gave this TaskManager up: %v", context.Cause(ctx))
		}
	}
}

func (l *leader) receive(s *session, stream weirpb.JobManager_ControlServer) error {
	impatience := time.AfterFunc(registerTimeout, func() { s.end(errors.New("it did not register")) })
	first, err := stream.Recv()
	if !impatience.Stop() || err != nil {
		return err
	}
	register := first.GetRegister()
	if err := checkRegister(register); err != nil {
		return err
	}
	var id lifecycle.Session
	since := time.Now()
	err = l.ask(stream.Context(), func(c *lifecycle.Cluster) error {
		if err := c.CheckJoin(register, since); err != nil {
			return err
		}
		welcome := &weirpb.Welcome{Term: l.term, Adopts: true, Jobmanagers: append([]string{l.server.config.Advertise}, l.server.standbys()...)}
		welcome.Roster = l.server.config.Credentials.DaemonRoster()
		// A TaskManager of the first release reports none, and keeps those that it has joined with.
		s.uses = append(register.Uses, &weirpb.CredentialsUse{Id: credentials.CallerOf(stream.Context()).ID})
		s.send(&weirpb.Order{Order: &weirpb.Order_Welcome{Welcome: welcome}})
		s.id, id = register.Id, c.Join(register)
		l.sessions[id] = s
		l.server.log.Info("TaskManager joined", zap.String("id", register.Id), zap.Uint32("slots", register.Slots))
		return nil
	})
	if err != nil {
		return err
	}
	defer l.tell(func(c *lifecycle.Cluster) { c.Disconnected(id) })
	for {
		report, err := stream.Recv()
		if err != nil {
			return err
		}
		// No request waits for one acknowledgement, and a wide job has thousands.
		wake := !lifecycle.Routine(report) && report.GetEvent().GetAck() == nil
		l.pass(func(c *lifecycle.Cluster) {
			if answer := report.GetAnswer(); answer != nil && s.answers[answer.Id] != nil {
				s.answers[answer.Id] <- answer
				delete(s.answers, answer.Id)
			}
			if uses := report.GetHeartbeat().GetUses(); uses != nil {
				s.uses = uses
			}
			c.Report(id, report)
		}, wake)
	}
}

func checkRegister(r *weirpb.Register) error {
	if err := checkProtocol("TaskManager", r.GetProtocol()); err != nil {
		return err
	}
	if r.Id == "" || len(r.Id) > maxIDLength || r.Slots == 0 || r.Slots > maxSlots {
		return status.Errorf(codes.InvalidArgument, "a TaskManager needs an id of at most %d bytes, and 1 to %d slots", maxIDLength, maxSlots)
	}
	return nil
}

func checkProtocol(peer string, protocol uint32) error {
	if protocol != weirpb.Protocol {
		return status.Errorf(codes.FailedPrecondition, "this %s speaks protocol %d and the JobManager %d: use the same release of Weir for both",
			peer, protocol, weirpb.Protocol)
	}
	return nil
}

func (l *leader) hangUp(e lifecycle.HangUp) {
	s := l.sessions[e.Session]
	delete(l.sessions, e.Session)
	s.end(errors.New("it " + e.Reason))
	l.server.log.Info("TaskManager "+e.Reason, zap.String("id", s.id))
}

// query asks a TaskManager something. If no answer comes in time, it returns an answer whose error says
// so.
func (l *leader) query(ctx context.Context, s *session, q *weirpb.Query, timeout time.Duration) *weirpb.Answer {
	answer := make(chan *weirpb.Answer, 1)
	l.mu.Lock()
	s.lastQuery++
	q.Id, s.answers[s.lastQuery] = s.lastQuery, answer
	s.send(&weirpb.Order{Order: &weirpb.Order_Query{Query: q}})
	l.mu.Unlock()
	select {
	case a := <-answer:
		return a
	case <-time.After(timeout):
	case <-s.ctx.Done():
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(s.answers, q.Id)
	return &weirpb.Answer{Cursor: q.GetLog().GetCursor(), Error: "TaskManager " + s.id + " did not answer"}
}
