package task

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// Task is one subtask of one chain of operators.
//
// Wake, Interrupt, Stats and the methods in mail.go are safe to call from any
// goroutine. All else belongs to the task's own.
type Task struct {
	*Env
	// Number identifies the chain in the plan, and Index the subtask.
	Number, Index int
	// Clock is the time as the operators see it.
	Clock state.Clock
	// Gate is where records arrive, unless the chain starts with a source.
	Gate *network.Gate

	operators []*Operator // each before those that it feeds
	source    Source
	inputs    inputs
	outputs   outputs
	time      eventTime
	backlogs  backlogs
	backend   state.Backend
	commits   commitLog
	meters    meters

	// stopped is set once nothing more may be read, fired or emitted.
	stopped bool
	drained bool
	// lastBarrier is the latest checkpoint that the task has taken.
	lastBarrier uint64

	mail mail
	// holds counts the broadcast tables downstream whose first load the task waits for.
	holds atomic.Int32
	slot  []*Task // the other tasks of this subtask, by number

	wake        chan struct{}
	interrupted atomic.Bool
	alarm       *time.Timer
	alarmAt     time.Time

	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	ended      chan struct{}
}

// NewSlot returns one subtask of every task in the plan, by number.
func NewSlot(env *Env, index int) []*Task {
	count := 0
	for _, operator := range env.Graph.Plan.Operators {
		count = max(count, int(operator.Task)+1)
	}
	slot := make([]*Task, count)
	for number := range slot {
		slot[number] = New(env, number, index)
		slot[number].slot = slot
	}
	return slot
}

// New returns a task with no operators. By itself it serves for planning.
func New(env *Env, number, index int) *Task {
	t := &Task{
		Env: env, Number: number, Index: index,
		Clock:   state.Clock{Wall: env.Now().UnixMicro(), Watermark: network.NoWatermark, Record: MinTime},
		outputs: outputs{byEdge: map[int][]*network.Outlet{}},
		time:    eventTime{target: network.NoWatermark, restored: network.NoWatermark, progress: network.Start(), reached: network.Start()},
		commits: commitLog{wake: make(chan struct{}, 1)},
		wake:    make(chan struct{}, 1),
		ended:   make(chan struct{}),
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Groups returns the key groups that the subtask owns.
func (t *Task) Groups() keygroup.Range { return keygroup.RangeOf(t.Index, t.Parallelism) }

// Context ends when the task must stop.
func (t *Task) Context() context.Context { return t.ctx }

// Ended is closed when the task's own goroutine has stopped, which is just after its context ends.
func (t *Task) Ended() <-chan struct{} { return t.ended }

// Wake makes the task look for work, if it is waiting.
func (t *Task) Wake() { signal(t.wake) }

// Interrupt makes the task return to its loop after the current record.
func (t *Task) Interrupt() {
	t.interrupted.Store(true)
	t.Wake()
}

// Interrupted reports whether a loop over records or timers must return.
func (t *Task) Interrupted() bool { return t.interrupted.Load() }

// SetUp runs the operators' set-up functions, and reports whether all went well.
// Every task of a slot is set up before any of them runs.
func (t *Task) SetUp() (ok bool) {
	t.goroutines.Go(func() {
		defer t.reportPanic()
		t.Graph.SetUp(t)
		ok = true
	})
	t.goroutines.Wait()
	return ok
}

// Execute restores the task and runs it until ctx ends or it fails. It closes the
// operators before it returns.
func (t *Task) Execute(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		t.cancel()
		t.Interrupt()
	})()
	t.alarm = time.AfterFunc(time.Hour, t.Interrupt)
	defer t.alarm.Stop()

	// A failure ends the loop's goroutine where it stands, so the loop has one of its own.
	t.goroutines.Go(func() {
		defer close(t.ended)
		defer t.cancel()
		defer t.reportPanic()
		if !t.IsSource() {
			t.Gate.SetLineages(t.lineages())
		}
		t.restore()
		t.open()
		t.loop()
	})
	t.goroutines.Wait()
	t.close()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
