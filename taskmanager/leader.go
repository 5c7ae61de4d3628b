package taskmanager

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

const (
	firstSearchPause = 10 * time.Millisecond
	maxSearchPause   = 250 * time.Millisecond
	// A frozen JobManager accepts connections and never answers, so the first tries are short.
	firstJoinTimeout = time.Second
	// termMemory is how long a TaskManager with no leader refuses a term lower than the last. No deposed leader
	// goes on for this long, so a lower term after that means that etcd was replaced.
	termMemory = 15 * time.Second
)

// leader is a control stream to a JobManager that has accepted this TaskManager.
type leader struct {
	// address is the one that this TaskManager dialed, and advertised the one that the leader gives for itself.
	address, advertised string
	term                uint64
	// adopts is false for a leader of the first release, which knows nothing of survivors.
	adopts bool
	roster *weirpb.Roster
	conn   *grpc.ClientConn
	stream weirpb.JobManager_ControlClient
	// hangUp ends the stream and the connection. It may be called again.
	hangUp func()
}

// sameAddress reports whether a worker that connects to the other leader reaches this one.
func (l *leader) sameAddress(other *leader) bool {
	return l.address == other.address || l.advertised == other.advertised
}

// errNotListening means that a JobManager's machine has answered, and that the JobManager is not running there.
var errNotListening = errors.New("nothing listens at that address")

// leaderSearch finds one leader after another, and remembers enough to refuse a deposed one.
type leaderSearch struct {
	configured  []string
	credentials *credentials.Credentials
	register    *weirpb.Register
	log         *zap.Logger

	// learned holds the addresses of the JobManagers that the last leader listed. hint is the leader's address, as
	// a standby last gave it.
	learned []string
	hint    string
	last    leader
}

// find returns the leader, or nil if ctx ends or the cluster refuses this TaskManager for good.
//
// While some JobManager does not answer, it may be leading, and may have started this TaskManager's jobs elsewhere.
// find calls isolated once that has lasted for limit. A time in which every JobManager is known not to lead does
// not count.
func (s *leaderSearch) find(ctx context.Context, limit time.Duration, isolated func()) (*leader, error) {
	isolation := time.AfterFunc(limit, isolated)
	defer isolation.Stop()
	began, logged := time.Now(), make(map[string]time.Time)
	for pause, timeout := firstSearchPause, firstJoinTimeout; ; pause, timeout = min(2*pause, maxSearchPause), min(timeout+maxSearchPause, weirpb.SilenceLimit) {
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(pause):
		}
		noneLeads := true
		for _, address := range s.candidates() {
			found, err := s.join(ctx, address, timeout, time.Since(began))
			if err == nil {
				s.credentials.SetRefused(false)
				return found, nil
			}
			refusal := status.Convert(err)
			if refusal.Code() == codes.Unauthenticated {
				s.credentials.SetRefused(true)
			}
			if code := refusal.Code(); code == codes.FailedPrecondition || code == codes.InvalidArgument {
				return nil, fmt.Errorf("the JobManager at %s refuses this TaskManager: %s", address, refusal.Message())
			}
			if standby := standbyIn(refusal); standby != nil {
				s.hint = standby.Leader
			}
			noneLeads = noneLeads && provesNoLeader(err)
			if ctx.Err() == nil && time.Since(began) > time.Second && time.Since(logged[address]) > time.Minute {
				logged[address] = time.Now()
				s.log.Warn("waiting for a leader", zap.String("jobmanager", address), zap.String("reason", refusal.Message()))
			}
		}
		if noneLeads {
			isolation.Reset(limit)
		}
	}
}

// provesNoLeader reports whether the error of a join shows that no leader is at that address.
func provesNoLeader(err error) bool {
	return errors.Is(err, errNotListening) || standbyIn(status.Convert(err)) != nil
}

// standbyIn returns what a JobManager that does not lead has said in its refusal, or nil.
func standbyIn(refusal *status.Status) *weirpb.NotLeader {
	for _, detail := range refusal.Details() {
		if standby, ok := detail.(*weirpb.NotLeader); ok {
			return standby
		}
	}
	return nil
}

// candidates returns the addresses to try, with that of the leader just lost at the end.
func (s *leaderSearch) candidates() []string {
	var addresses []string
	for _, address := range slices.Concat(s.configured, s.learned, []string{s.hint}) {
		if address != "" && address != s.last.address && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if s.last.address != "" {
		addresses = append(addresses, s.last.address)
	}
	return addresses
}

// join registers at one address. The stream outlasts ctx, so that it can carry a hand-over.
func (s *leaderSearch) join(ctx context.Context, address string, timeout, leaderless time.Duration) (*leader, error) {
	// gRPC keeps only the text of a dial's error.
	var refused atomic.Bool
	conn, err := s.credentials.Dial(address, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		refused.Store(errors.Is(err, syscall.ECONNREFUSED))
		return conn, err
	}))
	if err != nil {
		return nil, err
	}
	streamCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	l := &leader{address: address, advertised: address, conn: conn, hangUp: func() {
		cancel()
		conn.Close()
	}}
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	inTime := context.AfterFunc(ctx, cancel)
	welcome, err := l.greet(streamCtx, s.register)
	switch {
	case !inTime():
		err = fmt.Errorf("no answer in %v", timeout)
	case err != nil && refused.Load():
		err = errNotListening
	case err != nil:
	case welcome.GetTerm() < s.last.term && leaderless < termMemory:
		err = fmt.Errorf("its term %d is older than %d", welcome.GetTerm(), s.last.term)
	default:
		l.term, l.adopts, l.roster = welcome.GetTerm(), welcome.GetAdopts(), welcome.GetRoster()
		if addresses := welcome.GetJobmanagers(); len(addresses) > 0 {
			l.advertised = addresses[0]
		}
		s.last, s.learned = *l, welcome.GetJobmanagers()
		return l, nil
	}
	l.hangUp()
	return nil, err
}

func (l *leader) greet(ctx context.Context, register *weirpb.Register) (_ *weirpb.Welcome, err error) {
	l.stream, err = weirpb.NewJobManagerClient(l.conn).Control(ctx)
	if err != nil {
		return nil, err
	}
	// If Send fails, Recv says why.
	_ = l.stream.Send(&weirpb.Report{Report: &weirpb.Report_Register{Register: register}})
	order, err := l.stream.Recv()
	return order.GetWelcome(), err
}
