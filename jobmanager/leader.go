package jobmanager

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/wallclock"
	"github.com/weirstream/weir/jobmanager/history"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const (
	tickInterval = 20 * time.Millisecond
	// tidyInterval is how much of etcd's history is kept, at least.
	tidyInterval = time.Minute
)

// A leader is the driver of a [lifecycle.Cluster] for one term. It passes events to the cluster one at a
// time, under its lock. Each effect that could block runs on a goroutine of its own, which ends with the
// term.
type leader struct {
	server     *Server
	term       uint64
	elected    time.Time
	transfers  transfers
	ctx        context.Context
	cancel     context.CancelCauseFunc
	goroutines sync.WaitGroup
	troubles   retry.Troubles
	// changes counts the entries that this term has added to the audit log.
	changes atomic.Uint64
	history *history.Recorder

	mu       sync.Mutex
	cluster  *lifecycle.Cluster
	changed  chan struct{} // closed by the next event; nil if nobody waits
	sessions map[lifecycle.Session]*session
	chores   map[uint64]context.CancelFunc
	runs     map[string]*run
	// dispatched is the time of the last event, and woke that of the first after this process was last paused for long.
	dispatched, woke time.Time
}

func newLeader(ctx context.Context, s *Server, term uint64, cluster string, records []*weirpb.JobRecord) *leader {
	l := &leader{
		server: s, term: term, elected: time.Now(), transfers: transfers{s, clusterFolder(cluster) + "/" + transfersFolder + "/"},
		cluster:  lifecycle.New(lifecycle.Config{Term: term, Storage: s.workerStorage(), Now: wallclock.New(wallclock.Always).Now}, records),
		sessions: make(map[lifecycle.Session]*session), chores: make(map[uint64]context.CancelFunc), runs: make(map[string]*run),
		dispatched: time.Now(),
	}
	l.history = history.New(l.cluster.Now(), records)
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.tell((*lifecycle.Cluster).Tick)
	l.goroutines.Go(func() { l.every(tickInterval, func() { l.tell((*lifecycle.Cluster).Tick) }) })
	l.goroutines.Go(l.tidy)
	l.goroutines.Go(func() { l.every(history.SampleInterval, l.sample) })
	if !s.config.Embedded {
		l.goroutines.Go(l.holdOffice)
	}
	return l
}

func (l *leader) close() {
	l.mu.Lock()
	l.cancel(nil)
	l.mu.Unlock()
	l.goroutines.Wait()
}

func (l *leader) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-l.ctx.Done():
			return
		}
	}
}

// tell gives the cluster an event, unless the term is over.
func (l *leader) tell(event func(*lifecycle.Cluster)) { l.pass(event, true) }

// pass is tell for an event that need not wake the requests that wait. The next tick wakes them anyway.
func (l *leader) pass(event func(*lifecycle.Cluster), wake bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	event(l.cluster)
	l.dispatch()
	if wake && l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// wait calls check now and after each event, until it is done or fails.
func (l *leader) wait(ctx context.Context, check func(*lifecycle.Cluster) (done bool, err error)) error {
	for {
		changed, err := l.try(ctx, check)
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-l.ctx.Done():
		}
	}
}

// try calls check once. If check must be called again, try returns a channel that the next event closes.
func (l *leader) try(ctx context.Context, check func(*lifecycle.Cluster) (bool, error)) (<-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, l.server.notLeader()
	}
	if ctx.Err() != nil {
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	done, err := check(l.cluster)
	l.dispatch()
	if !errors.Is(err, lifecycle.ErrBusy) && (done || err != nil) {
		return nil, err
	}
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed, nil
}

// ask calls f, and calls it again after each event for as long as it returns [lifecycle.ErrBusy].
func (l *leader) ask(ctx context.Context, f func(*lifecycle.Cluster) error) error {
	return l.wait(ctx, func(c *lifecycle.Cluster) (bool, error) { return true, f(c) })
}

// change is ask for a request that writes. It returns when the write is durable.
func (l *leader) change(ctx context.Context, request func(*lifecycle.Cluster) error) error {
	var ticket uint64
	err := l.ask(ctx, func(c *lifecycle.Cluster) error {
		err := request(c)
		ticket = c.Ticket()
		return err
	})
	if err != nil {
		return err
	}
	return l.wait(ctx, func(c *lifecycle.Cluster) (bool, error) { return c.Durable(ticket), nil })
}

// lostTaskManagerToPause reports whether effects give up a TaskManager just after this process was paused for long.
// The TaskManagers have then left this leader, through no fault of theirs.
func (l *leader) lostTaskManagerToPause(effects []lifecycle.Effect) bool {
	now := time.Now()
	if now.Sub(l.dispatched) >= leaderSilence {
		l.woke = now
	}
	l.dispatched = now
	return now.Sub(l.woke) < weirpb.SilenceLimit && slices.ContainsFunc(effects, func(e lifecycle.Effect) bool {
		_, hangsUp := e.(lifecycle.HangUp)
		return hangsUp
	})
}

func (l *leader) dispatch() {
	effects := l.cluster.Effects()
	if l.lostTaskManagerToPause(effects) {
		// These effects would restart the TaskManager's jobs. The leader of the next term can adopt them instead.
		l.cancel(errPaused)
		return
	}
	for _, effect := range effects {
		switch e := effect.(type) {
		case lifecycle.Send:
			l.sessions[e.Session].send(e.Order)
		case lifecycle.HangUp:
			l.hangUp(e)
		case lifecycle.Write:
			l.goroutines.Go(func() { l.write(e) })
		case lifecycle.Recorded:
			l.recorded(e.Before, e.After)
		case lifecycle.Chore:
			l.startChore(e)
		case lifecycle.Abandon:
			l.endChore(e.ID)
		}
	}
}

func (l *leader) write(w lifecycle.Write) {
	var found lifecycle.Fence
	err := retry.Do(l.ctx, &l.troubles, retry.Call{Kind: weirpb.Trouble_ETCD, Action: "write to etcd"}, func(ctx context.Context) (err error) {
		found, err = l.server.etcd.write(ctx, w)
		return err
	})
	if err != nil {
		return // The term is over.
	}
	l.tell(func(c *lifecycle.Cluster) {
		if !c.Written(found) {
			l.cancel(errDeposed)
		}
	})
}

// persist tries a request's own write to etcd until it succeeds, or the request or the term ends.
func (l *leader) persist(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	err := retry.Do(ctx, &l.troubles, retry.Call{Kind: weirpb.Trouble_ETCD, Action: "write to etcd"}, write)
	if err != nil && l.ctx.Err() != nil {
		return l.server.notLeader()
	}
	return err
}

// recorded logs a change of a record, and frees what only the old one needed.
func (l *leader) recorded(before, after *weirpb.JobRecord) {
	logChange(l.server.log, before, after)
	l.history.Changed(l.cluster.Now(), before, after)
	if before != nil && before.Run != after.GetRun() {
		delete(l.runs, before.Run)
	}
	if unused := l.transfers.dropped(before, after); len(unused) > 0 {
		l.discardInBackground(unused...)
	}
	// The savepoint's files can be removed only now that its failure is in etcd. Before that, a new leader
	// could still have finished it.
	if op := before.GetOperation(); op.GetSavepoint() != nil && lifecycle.OutcomeOf(after, op.Id).GetError() != "" {
		l.goroutines.Go(func() { l.server.discardSavepoint(l.ctx, op.GetSavepoint().To) })
	}
}

// tidy keeps etcd's history and abandoned transfers from piling up.
func (l *leader) tidy() {
	var old *view
	l.every(tidyInterval, func() {
		err := l.transfers.sweep(l.ctx)
		if old != nil {
			if tidyErr := l.server.etcd.tidy(l.ctx, old); !errors.Is(tidyErr, rpctypes.ErrCompacted) {
				err = errors.Join(err, tidyErr)
			}
		}
		if err != nil && l.ctx.Err() == nil {
			l.server.log.Warn("could not clean up", zap.Error(err))
		}
		old, _ = l.server.etcd.poll(l.ctx, false) // If it fails, the next round catches up.
	})
}
