package jobmanager

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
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
	conns             map[string]*grpc.ClientConn // by address
	targets           sync.Map                    // from a state's name to its *stateread.Target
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
	r := &route{Route: to, conns: map[string]*grpc.ClientConn{}}
	for _, address := range to.Workers {
		if r.conns[address] != nil {
			continue
		}
		conn, err := l.server.config.Credentials.DialWorker(address, grpc.WithStaticStreamWindowSize(readWindow), grpc.WithStaticConnWindowSize(readWindow))
		if err != nil {
			r.close()
			return nil, err
		}
		r.conns[address] = conn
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
	places := map[int][]int{} // by subtask, the indexes of its keys
	for i, key := range keys {
		owner := keygroup.Owner(keygroup.Of(key), len(r.Workers))
		places[owner] = append(places[owner], i)
	}
	states := make([]*weirpb.KeyState, len(keys))
	var weight atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for subtask, indexes := range places {
		group.Go(func() error {
			request := &weirpb.ReadKeysRequest{Run: r.Run, Attempt: r.Attempt, Subtask: uint32(subtask), Operator: target.Operator, State: target.State, Final: final}
			for _, i := range indexes {
				request.Keys = append(request.Keys, keys[i])
			}
			answer, err := weirpb.NewWorkerStateClient(r.conns[r.Workers[subtask]]).ReadKeys(ctx, request)
			if err != nil {
				return err
			}
			if len(answer.Keys) != len(indexes) {
				return status.Errorf(codes.Internal, "subtask %d answered for %d of %d keys", subtask, len(answer.Keys), len(indexes))
			}
			for n, i := range indexes {
				states[i] = answer.Keys[n]
				for _, e := range states[i].Entries {
					if weight.Add(int64(stateread.Weight(e.MapKey, e.Value))) > stateread.MaxAnswerBytes {
						return stateread.ErrTooLarge
					}
				}
			}
			return nil
		})
	}
	return states, group.Wait()
}
