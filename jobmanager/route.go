package jobmanager

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/stateread"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// A job may have maxReads reads under way, and as many final ones. They are counted apart, since those wait much longer.
const maxReads = 1024

// A route reads from the workers of one attempt. It is made for the attempt's first read, and closed when the
// attempt ends. That fails the reads under way, so none goes on waiting for a frozen worker.
type route struct {
	lifecycle.Route
	conns             []*grpc.ClientConn
	callers           map[string]*stateread.Caller // by address
	targets           sync.Map                     // from a state's name to its *stateread.Target
	reads, finalReads atomic.Int32
}

type routeKey struct {
	term uint64
	job  string
}

// routeTo returns the route to a job's running attempt, and waits for one if the job is between two.
func (l *leader) routeTo(ctx context.Context, job string) (r *route, err error) {
	err = l.ask(ctx, func(c *lifecycle.Cluster) error {
		if known, ok := l.server.routes.Load(routeKey{l.term, job}); ok && c.Leads(job, known.(*route).Route) {
			r = known.(*route)
			return nil
		}
		to, err := c.Route(job)
		if err == nil {
			r, err = l.openRoute(job, to)
		}
		return err
	})
	return r, err
}

// openRoute needs the leader's lock.
func (l *leader) openRoute(job string, to lifecycle.Route) (*route, error) {
	r := &route{Route: to, callers: map[string]*stateread.Caller{}}
	for _, address := range to.Workers {
		if r.callers[address] != nil {
			continue
		}
		conn, err := l.server.config.Credentials.DialWorker(address, grpc.WithStaticStreamWindowSize(readWindow), grpc.WithStaticConnWindowSize(readWindow))
		if err != nil {
			r.close()
			return nil, err
		}
		r.conns = append(r.conns, conn)
		r.callers[address] = stateread.NewCaller(func(ctx context.Context) (stateread.CallerStream, error) {
			return weirpb.NewWorkerStateClient(conn).ReadKeys(ctx)
		})
	}
	key := routeKey{l.term, job}
	l.server.routes.Store(key, r)
	l.goroutines.Go(func() {
		_ = l.wait(l.ctx, func(c *lifecycle.Cluster) (bool, error) { return !c.Leads(job, to), nil }) // It fails only when the term is over.
		l.server.routes.CompareAndDelete(key, r)
		r.close()
	})
	return r, nil
}

// readWindow holds several of the largest answers. Fixing it spares each small answer gRPC's pings for bandwidth.
const readWindow = 4 * stateread.MaxAnswerBytes

func (r *route) close() {
	for _, caller := range r.callers {
		caller.Close()
	}
	for _, conn := range r.conns {
		_ = conn.Close()
	}
}

func (r *route) target(name string) (*stateread.Target, error) {
	if t, ok := r.targets.Load(name); ok {
		return t.(*stateread.Target), nil
	}
	t, err := stateread.Find(r.Plan, name)
	if err == nil {
		r.targets.Store(name, t)
	}
	return t, err
}

func (r *route) read(ctx context.Context, request *weirpb.ReadStateRequest) (*weirpb.ReadStateResponse, error) {
	underWay := &r.reads
	if request.Final {
		underWay = &r.finalReads
	}
	defer underWay.Add(-1)
	if underWay.Add(1) > maxReads {
		return nil, status.Errorf(codes.ResourceExhausted, "%d such reads of the job are already under way: try again later, or put more keys in each", maxReads)
	}
	target, err := r.target(request.State)
	if err != nil {
		return nil, err
	}
	keys, err := target.EncodeKeys(request)
	if err != nil {
		return nil, err
	}
	states, err := r.gather(ctx, target, keys, request.Final)
	for i := 0; err == nil && i < len(states) && request.Form != weirpb.ReadStateRequest_STORED; i++ {
		err = target.ToJSON(keys[i], states[i])
	}
	if err != nil {
		return nil, err
	}
	return &weirpb.ReadStateResponse{Keys: states, Types: target.Types}, nil
}

// gather asks each subtask for the keys that it owns, and returns the answers in the order of the keys.
func (r *route) gather(ctx context.Context, target *stateread.Target, keys [][]byte, final bool) ([]*weirpb.KeyState, error) {
	owners, shares := make([]int, len(keys)), make([][][]byte, len(r.Workers))
	for i, key := range keys {
		owners[i] = keygroup.Owner(keygroup.Of(key), len(r.Workers))
		shares[owners[i]] = append(shares[owners[i]], key)
	}
	calls := make([]stateread.Call, len(shares))
	for subtask, share := range shares {
		if len(share) == 0 {
			continue
		}
		request := &weirpb.ReadKeysRequest{Run: r.Run, Attempt: r.Attempt, Subtask: uint32(subtask), Operator: target.Operator, State: target.State, Keys: share, Final: final}
		call, err := r.callers[r.Workers[subtask]].Start(ctx, &weirpb.ReadCall{Request: &weirpb.ReadCall_Keys{Keys: request}})
		if err != nil {
			return nil, err
		}
		defer call.Abandon()
		calls[subtask] = call
	}

	answers, weight := make([][]*weirpb.KeyState, len(shares)), 0
	for subtask, share := range shares {
		if len(share) == 0 {
			continue
		}
		reply, err := calls[subtask].Wait(ctx)
		if err != nil {
			return nil, err
		}
		if len(reply.Keys) != len(share) {
			return nil, status.Errorf(codes.Internal, "subtask %d answered for %d of %d keys", subtask, len(reply.Keys), len(share))
		}
		answers[subtask], weight = reply.Keys, weight+weightOf(reply.Keys)
		if weight > stateread.MaxAnswerBytes {
			return nil, stateread.ErrTooLarge
		}
	}
	states := make([]*weirpb.KeyState, len(keys))
	for i, owner := range owners {
		states[i], answers[owner] = answers[owner][0], answers[owner][1:]
	}
	return states, nil
}

func weightOf(states []*weirpb.KeyState) (weight int) {
	for _, state := range states {
		for _, e := range state.Entries {
			weight += stateread.Weight(e.MapKey, e.Value)
		}
	}
	return weight
}
