// Package async makes the calls of a MapAsync operator, many at a time, and emits their results in order.
//
// The records whose results are not out yet are the operator's [task.Backlog]. They hold
// its watermark back, are part of each checkpoint, and are called again after a restore.
package async

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// overdraft is how many records past its capacity the queue takes, so that its task can finish one input record and return to its loop.
const overdraft = 1024

// Limits are the options of stream.MapAsync.
type Limits struct {
	Concurrency, Retries int
	Timeout              time.Duration
}

// Config describes one subtask of a MapAsync.
type Config[In, Out any] struct {
	Limits
	Call func(context.Context, In) (Out, error)
	Emit func(Out)
	// Records says how checkpoints store the records that wait.
	Records state.Spec[In]

	// Ordered says that the input has an order, which a restore must keep.
	Ordered bool
	// LaneOfInput returns the lane of the record that is being added.
	LaneOfInput func() task.Lane
	// LaneOfOutput is set to the lane of each result while it is emitted.
	LaneOfOutput *task.Lane
}

// queue keeps the records from their arrival until their results are emitted.
type queue[In, Out any] struct {
	config Config[In, Out]
	op     *task.Operator

	// calls is in order of arrival. The first so many of them are started.
	calls   []*call[Out]
	started int
	// restored is how many of the calls that are not started came from a checkpoint.
	restored int
	running  atomic.Int64
}

type call[Out any] struct {
	// stored is the encoded record, with its timestamp and lane. Each try decodes a copy of its own.
	stored *weirpb.OperatorState_Item
	// arrival is how far the operator's input had come when the record arrived.
	arrival eventtime.Progress
	// The call's goroutine sets result, and then done.
	result Out
	done   atomic.Bool
}

// Declare makes an operator the MapAsync that config describes, and returns the handler of its input.
func Declare[In, Out any](op *task.Operator, config Config[In, Out]) func(In) {
	q := &queue[In, Out]{config: config, op: op}
	op.Parts.Backlog = q
	op.Parts.States = append(op.Parts.States, task.State{State: config.Records.Describe(weirpb.State_OPERATOR_LIST), Restore: q.restore, Save: q.save})
	return q.add
}

func (q *queue[In, Out]) add(record In) {
	stamp := q.op.Clock.Record
	q.op.Check(q.enqueue(record, stamp, q.config.LaneOfInput(), q.op.InputProgress()))
	q.startCalls()
	if q.Full() {
		q.op.Mailbox.Interrupt()
	}
	for len(q.calls) >= q.capacity()+overdraft {
		q.op.WaitUntil(func() bool {
			q.startCalls()
			return q.calls[0].done.Load()
		})
		q.Emit()
		q.op.Clock.Record = stamp
	}
}

func (q *queue[In, Out]) enqueue(record In, stamp int64, lane task.Lane, arrival eventtime.Progress) error {
	encoded, err := q.config.Records.Codec.Append(nil, &record)
	stored := &weirpb.OperatorState_Item{Key: []byte(lane.Name), Index: lane.Index, Value: encoded, Latest: &stamp}
	q.calls = append(q.calls, &call[Out]{stored: stored, arrival: arrival})
	return err
}

// capacity leaves room for results that wait behind a slower one.
func (q *queue[In, Out]) capacity() int { return 2 * q.config.Concurrency }

// Full implements [task.Backlog].
func (q *queue[In, Out]) Full() bool { return len(q.calls) >= q.capacity() }

// Pinned implements [task.Backlog].
func (q *queue[In, Out]) Pinned() bool {
	return q.config.Ordered && slices.ContainsFunc(q.calls, func(c *call[Out]) bool { return lacksLane(c.stored) })
}

// Oldest implements [task.Backlog].
func (q *queue[In, Out]) Oldest() (eventtime.Progress, bool) {
	if len(q.calls) == 0 {
		return eventtime.Progress{}, false
	}
	return q.calls[0].arrival, true
}

// Emit implements [task.Backlog].
func (q *queue[In, Out]) Emit() (emitted bool) {
	q.startCalls()
	for len(q.calls) > 0 && q.calls[0].done.Load() && (!emitted || !q.op.Mailbox.Interrupted()) {
		// The call stays in the queue, and so holds the watermark back, until its result is out.
		oldest := q.calls[0]
		q.op.Clock.Record, *q.config.LaneOfOutput = oldest.stored.GetLatest(), laneOf(oldest.stored)
		q.config.Emit(oldest.result)
		q.calls[0] = nil
		q.calls, q.started, emitted = q.calls[1:], q.started-1, true
	}
	return emitted
}

// startCalls starts as many calls as the limit allows.
func (q *queue[In, Out]) startCalls() {
	for ; q.started < len(q.calls) && q.running.Load() < int64(q.config.Concurrency); q.started++ {
		c, restored := q.calls[q.started], q.restored > 0
		q.restored = max(q.restored-1, 0)
		q.running.Add(1)
		q.op.Go(func(ctx context.Context) error {
			if err := task.Protect(func() error { return q.complete(ctx, c) }); err != nil {
				return &task.Error{Kind: task.FailureOf(err).Kind, Restored: restored, Err: err}
			}
			c.done.Store(true)
			q.running.Add(-1)
			q.op.Mailbox.Wake()
			return nil
		})
	}
}

// complete makes one record's call, as often as it may.
func (q *queue[In, Out]) complete(ctx context.Context, c *call[Out]) error {
	failures := 0
	return q.op.Retry(ctx, "call", func(ctx context.Context) (err error) {
		var record In
		if err := q.config.Records.Codec.Decode(c.stored.Value, &record); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, q.config.Timeout)
		defer cancel()
		c.result, err = q.config.Call(ctx, record)
		switch {
		case err == nil || task.RetryableOrFatal(err):
			return err
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return task.Retryable(fmt.Errorf("no answer in %v: %w", q.config.Timeout, err))
		case failures < q.config.Retries:
			failures++
			return task.Retryable(err)
		}
		return fmt.Errorf("a call failed %d times: %w", failures+1, err)
	})
}
