package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	maxConcurrency = 10_000
	// asyncOverdraft is how many records past its capacity the queue takes, so that
	// its task can finish one input record and return to its loop.
	asyncOverdraft = 1024
)

// AsyncOption adjusts [MapAsync].
type AsyncOption func(*asyncConfig)

type asyncConfig struct {
	concurrency, retries int
	timeout              time.Duration
}

// Concurrency sets how many calls each subtask makes at once. The default is 32.
func Concurrency(calls int) AsyncOption { return func(c *asyncConfig) { c.concurrency = calls } }

// Timeout sets when a call's context ends. The default is 30 s.
func Timeout(d time.Duration) AsyncOption { return func(c *asyncConfig) { c.timeout = d } }

// Retries sets how often a call is repeated after an ordinary error before the
// job fails. The default is 2.
func Retries(n int) AsyncOption { return func(c *asyncConfig) { c.retries = n } }

// MapAsync is [Map] for a function that waits for another service. It makes many
// calls at once, and emits the results in the order of their records.
//
// A call that times out, or returns a [Retryable] error, is repeated for as long
// as it takes, and one that returns a [Fatal] error never. Records whose results
// are not out yet are part of each checkpoint, and are called again after a restore.
// Where their key or split is not known, as after a [Union], a stop or a savepoint waits for them instead.
func MapAsync[In, Out any](in Stream[In], id string, call func(context.Context, In) (Out, error), options ...AsyncOption) Stream[Out] {
	return MapAsyncWith(in, id, func(*Subtask) func(context.Context, In) (Out, error) { return call }, options...)
}

// MapAsyncWith is [MapAsync] with a set-up function, which can open a client in a hook.
func MapAsyncWith[In, Out any](in Stream[In], id string, setUp func(*Subtask) func(context.Context, In) (Out, error), options ...AsyncOption) Stream[Out] {
	config := asyncConfig{concurrency: 32, retries: 2, timeout: 30 * time.Second}
	for _, option := range options {
		option(&config)
	}
	n, out := in.owner().add("MapAsync", id), &port[Out]{}
	n.delays = true
	if config.concurrency < 1 || config.concurrency > maxConcurrency || config.timeout <= 0 || config.retries < 0 {
		n.mistakef("MapAsync needs a Concurrency from 1 to %d, a Timeout above zero, and Retries of zero or more", maxConcurrency)
	}
	attach(n, in, nil, func(s *Subtask) func(In) {
		q := &asyncQueue[In, Out]{asyncConfig: config, s: s, call: setUp(s), ordered: n.ordered()}
		if s.chain.emitting == nil {
			s.chain.emitting = map[*node]*task.Lane{}
		}
		s.chain.emitting[n] = &q.emitting
		s.op.SetBacklog(q)
		q.emit = out.emitter(s)
		q.declare()
		return q.add
	})
	return out.stream(n)
}

// asyncQueue holds the records of a MapAsync from their arrival until their results are emitted.
type asyncQueue[In, Out any] struct {
	asyncConfig
	s    *Subtask
	spec state.Spec[In]
	call func(context.Context, In) (Out, error)
	emit func(Out)
	// ordered says that the input has an order, which a restore must keep.
	ordered  bool
	emitting task.Lane

	calls   []*asyncCall[Out]
	started int // how many of calls
	// restored is how many of the calls that are not started came from a checkpoint.
	restored int
	running  atomic.Int64
}

type asyncCall[Out any] struct {
	// stored is the encoded record, with its timestamp and lane. Each try decodes a copy of its own.
	stored   *item
	upstream network.Progress
	result   Out
	done     atomic.Bool
}

func (q *asyncQueue[In, Out]) declare() {
	var ok bool
	if q.spec, ok = newSpec[In](q.s, "calls", nil); !ok {
		return
	}
	q.s.op.States = append(q.s.op.States, task.State{
		State: q.spec.Describe(weirpb.State_OPERATOR_LIST),
		Restore: func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
			if err := q.checkOrder(subtasks); err != nil {
				return err
			}
			share := q.shareOf(subtasks)
			q.restored = len(share)
			return decodeItems(q.spec, declared, share, func(stored *item, record In) error {
				return q.enqueue(record, stored.GetLatest(), laneOf(stored), network.Start())
			})
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{}
			for _, c := range q.calls {
				saved.Items = append(saved.Items, c.stored)
			}
			return saved, nil
		},
	})
}

// checkOrder refuses another parallelism if later records could then overtake saved ones.
func (q *asyncQueue[In, Out]) checkOrder(subtasks []*weirpb.OperatorState) error {
	if !q.ordered || len(subtasks) == q.s.Parallelism() || q.s.op.Restore.Snapshot.Manifest.GetBarrier().GetKind() != weirpb.Barrier_PERIODIC {
		return nil
	}
	for _, saved := range subtasks {
		if slices.ContainsFunc(saved.GetItems(), lacksLane) {
			return task.Fatal(fmt.Errorf("the checkpoint holds calls that keep their order only at parallelism %d: run the job at that, and then rescale it", len(subtasks)))
		}
	}
	return nil
}

// shareOf returns the saved records that are this subtask's now. Each goes where
// the later records of its lane will, so that they cannot overtake it.
func (q *asyncQueue[In, Out]) shareOf(subtasks []*weirpb.OperatorState) (share []*item) {
	lanes := q.s.op.Lanes()
	for old, saved := range subtasks {
		for _, stored := range saved.GetItems() {
			own := old%q.s.Parallelism() == q.s.Index()
			if lanes != nil && !lacksLane(stored) {
				own = lanes.OwnsLane(laneOf(stored))
			}
			if own {
				share = append(share, stored)
			}
		}
	}
	return share
}

func laneOf(stored *item) task.Lane { return task.Lane{Name: string(stored.Key), Index: stored.Index} }

func lacksLane(stored *item) bool { return len(stored.Key) == 0 }

func (q *asyncQueue[In, Out]) enqueue(record In, stamp int64, lane task.Lane, upstream network.Progress) error {
	encoded, err := q.spec.Codec.Append(nil, &record)
	stored := &item{Key: []byte(lane.Name), Index: lane.Index, Value: encoded, Latest: &stamp}
	q.calls = append(q.calls, &asyncCall[Out]{stored: stored, upstream: upstream})
	return err
}

func (q *asyncQueue[In, Out]) add(record In) {
	op := q.s.op
	stamp := op.Clock.Record
	q.s.check(q.enqueue(record, stamp, q.s.laneOfInput(), op.Upstream()))
	if q.start(); q.Full() {
		op.Interrupt()
	}
	for len(q.calls) >= q.capacity()+asyncOverdraft {
		op.WaitUntil(func() bool {
			q.start()
			return q.calls[0].done.Load()
		})
		q.Emit()
		op.Clock.Record = stamp
	}
}

// capacity leaves room for results that wait behind a slower one.
func (q *asyncQueue[In, Out]) capacity() int { return 2 * q.concurrency }

// Full implements [task.Backlog].
func (q *asyncQueue[In, Out]) Full() bool { return len(q.calls) >= q.capacity() }

// Pinned implements [task.Backlog].
func (q *asyncQueue[In, Out]) Pinned() bool {
	return q.ordered && slices.ContainsFunc(q.calls, func(c *asyncCall[Out]) bool { return lacksLane(c.stored) })
}

// Oldest implements [task.Backlog].
func (q *asyncQueue[In, Out]) Oldest() (network.Progress, bool) {
	if len(q.calls) == 0 {
		return network.Progress{}, false
	}
	return q.calls[0].upstream, true
}

// Emit implements [task.Backlog].
func (q *asyncQueue[In, Out]) Emit() (emitted bool) {
	q.start()
	for len(q.calls) > 0 && q.calls[0].done.Load() && (!emitted || !q.s.op.Interrupted()) {
		// The call holds the watermark until its result is out.
		q.s.op.Clock.Record, q.emitting = q.calls[0].stored.GetLatest(), laneOf(q.calls[0].stored)
		q.emit(q.calls[0].result)
		q.calls[0] = nil
		q.calls, q.started, emitted = q.calls[1:], q.started-1, true
	}
	return emitted
}

// start starts as many calls as the limit allows.
func (q *asyncQueue[In, Out]) start() {
	for ; q.started < len(q.calls) && q.running.Load() < int64(q.concurrency); q.started++ {
		c, restored := q.calls[q.started], q.restored > 0
		q.restored = max(q.restored-1, 0)
		q.running.Add(1)
		q.s.Go(func(ctx context.Context) error {
			if err := task.Protect(func() error { return q.complete(ctx, c) }); err != nil {
				return &task.Error{Kind: task.FailureOf(err).Kind, Restored: restored, Err: err}
			}
			c.done.Store(true)
			q.running.Add(-1)
			q.s.op.Wake()
			return nil
		})
	}
}

// complete makes one record's call, as often as it may.
func (q *asyncQueue[In, Out]) complete(ctx context.Context, c *asyncCall[Out]) error {
	failures := 0
	return q.s.Retry(ctx, "call", func(ctx context.Context) (err error) {
		var record In
		if err := q.spec.Codec.Decode(c.stored.Value, &record); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, q.timeout)
		defer cancel()
		switch c.result, err = q.call(ctx, record); {
		case err == nil || retryableOrFatal(err):
			return err
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return Retryable(fmt.Errorf("no answer in %v: %w", q.timeout, err))
		case failures < q.retries:
			failures++
			return Retryable(err)
		}
		return fmt.Errorf("a call failed %d times: %w", failures+1, err)
	})
}
