// Package async makes the calls of a MapAsync operator, many at a time, and emits their results.
//
// The records whose results are not out yet are the operator's [task.Backlog]. They hold
// its watermark back, are part of each checkpoint, and are called again after a restore.
package async

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/guard"
	"github.com/weirstream/weir/taskmanager/task"
)

// overdraft is how many records past its capacity the queue takes, so that its task can finish one input record and return to its loop.
const overdraft = 1024

// Limits are the options of stream.MapAsync.
type Limits struct {
	Concurrency, Retries int
	// GiveUpAfter is zero if a call is tried for ever.
	Timeout, GiveUpAfter time.Duration
	Unordered            bool
}

// Config describes one subtask of a MapAsync.
type Config[In, Out any] struct {
	Limits
	Call func(context.Context, In) (Out, error)
	Emit func(Out)
	// Guard sets aside the records whose calls fail.
	Guard *guard.Guard[In]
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
	// key describes the record's key. It is nil if the record has none.
	key func() string
	// The call's goroutine sets either result, or the failure for which the record is set aside, and then done.
	result  Out
	failure error
	done    atomic.Bool
	// emitted is set when the call is about to leave the queue.
	emitted bool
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
	q.op.Check(q.enqueue(record, stamp, q.config.LaneOfInput(), q.op.KeyOfInput(), q.op.InputProgress()))
	q.startCalls()
	if q.Full() {
		q.op.Mailbox.Interrupt()
	}
	for len(q.calls) >= q.capacity()+overdraft {
		q.op.WaitUntil(func() bool {
			q.startCalls()
			return slices.ContainsFunc(q.due(), func(c *call[Out]) bool { return c.done.Load() })
		})
		q.Emit()
		q.op.Clock.Record = stamp
	}
}

func (q *queue[In, Out]) enqueue(record In, stamp int64, lane task.Lane, key func() string, arrival eventtime.Progress) error {
	encoded, err := q.config.Records.Codec.Append(nil, &record)
	stored := &weirpb.OperatorState_Item{Key: []byte(lane.Name), Index: lane.Index, Value: encoded, Latest: &stamp}
	q.calls = append(q.calls, &call[Out]{stored: stored, key: key, arrival: arrival})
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

// due returns the calls whose results may go out next: the oldest, or in an unordered queue all that came under the same watermark.
func (q *queue[In, Out]) due() []*call[Out] {
	started := q.calls[:q.started]
	if !q.config.Unordered {
		return started[:min(1, len(started))]
	}
	if next := slices.IndexFunc(started, func(c *call[Out]) bool { return c.arrival.Watermark != started[0].arrival.Watermark }); next >= 0 {
		return started[:next]
	}
	return started
}

// Emit implements [task.Backlog].
func (q *queue[In, Out]) Emit() (emitted bool) {
	q.startCalls()
	for {
		due, gone := q.due(), 0
		for _, c := range due {
			if c.done.Load() && (!emitted || !q.op.Mailbox.Interrupted()) {
				// The call stays in the queue, and so holds the watermark back, until its result is out.
				q.emit(c)
				c.emitted, emitted, gone = true, true, gone+1
			}
		}
		if gone == 0 {
			return emitted
		}
		// The calls that stay move to the end of the due ones, so that those behind them need not move.
		copy(due[gone:], slices.DeleteFunc(due, func(c *call[Out]) bool { return c.emitted }))
		clear(due[:gone])
		q.calls, q.started = q.calls[gone:], q.started-gone
	}
}

func (q *queue[In, Out]) emit(c *call[Out]) {
	q.op.Clock.Record, *q.config.LaneOfOutput = c.stored.GetLatest(), laneOf(c.stored)
	if c.failure == nil {
		q.config.Emit(c.result)
		return
	}
	record, err := q.decode(c)
	q.op.Check(err)
	q.config.Guard.SetAside(record, c.failure.Error())
}

// startCalls starts as many calls as the limit allows.
func (q *queue[In, Out]) startCalls() {
	for ; q.started < len(q.calls) && q.running.Load() < int64(q.config.Concurrency); q.started++ {
		c, restored := q.calls[q.started], q.restored > 0
		q.restored = max(q.restored-1, 0)
		q.running.Add(1)
		q.op.Go(func(ctx context.Context) error {
			if err := q.complete(ctx, c, restored); err != nil {
				return err
			}
			c.done.Store(true)
			q.running.Add(-1)
			q.op.Mailbox.Wake()
			return nil
		})
	}
}
