package stream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/task"
)

// Subtask is one parallel instance of an operator, as its set-up function sees it.
type Subtask struct {
	op       *task.Operator
	instance *graph.Instance
	// reject is nil unless the job has named a stream for the operator's rejects.
	reject func(Reject)
	// failures has an entry for each FailuresTo.
	failures []*failureStream
	// ringingWall is set during a wall timer's callback.
	ringingWall bool
}

func newSubtask(i *graph.Instance) *Subtask { return &Subtask{op: i.Op, instance: i} }

// AnyScope is a [*Subtask] or a [*Scope], for what both can declare.
type AnyScope interface{ subtask() *Subtask }

func (s *Subtask) subtask() *Subtask { return s }

// ID returns the operator's id.
func (s *Subtask) ID() string { return s.op.ID }

// Index returns which subtask this is, from zero.
func (s *Subtask) Index() int { return s.op.Place.Index }

// Parallelism returns the number of subtasks.
func (s *Subtask) Parallelism() int { return s.op.Place.Parallelism }

// Job returns the name that the job runs under.
func (s *Subtask) Job() string { return s.op.Place.Job }

// Run returns an id that is new with each submission of a job, and stays the
// same through its recoveries, rescales and upgrades.
func (s *Subtask) Run() string { return s.op.Place.Run }

// Attempt returns a number that grows each time the run's subtasks are started.
func (s *Subtask) Attempt() int { return int(s.op.Place.Attempt) }

// ScratchDir returns a local folder for temporary files, which the subtasks of
// a process share. It is removed after the attempt.
func (s *Subtask) ScratchDir() string { return s.op.Place.ScratchDir }

// NotesDir returns a local folder, which may not exist yet, for hints to the run's later
// attempts on this host. It is in no checkpoint, so an operator must be right without it.
func (s *Subtask) NotesDir() string { return s.op.Place.NotesDir }

// AskForCheckpoint has the job take a checkpoint before the next is due, because a
// source could not read its last records again. It is safe to call from any goroutine.
func (s *Subtask) AskForCheckpoint() { s.op.AskForCheckpoint() }

// Context ends when the subtask must stop.
func (s *Subtask) Context() context.Context { return s.op.Context() }

// Logger returns a logger whose lines `weir logs` shows.
func (s *Subtask) Logger() *zap.Logger { return s.op.Logger() }

// Now returns the wall clock, as of the start of the current batch of records. Tests can move it.
func (s *Subtask) Now() time.Time { return eventtime.Time(s.op.Clock.Wall) }

// Time returns the event time of the current record or timer. What is emitted gets the same.
func (s *Subtask) Time() time.Time {
	if s.op.Clock.Record == eventtime.Unstamped {
		return eventtime.Time(s.op.EarliestOnTime())
	}
	return eventtime.Time(s.op.Clock.Record)
}

// Stamp gives another event time to what the current handler or callback emits from now on.
//
// Without it, the output of a wall timer, a hook or a record with no event time gets the earliest time that
// is not late. Such output can be late only if a keyed operator's sources are all idle, and it meets another
// source that has gone on.
func (s *Subtask) Stamp(t time.Time) {
	if !eventtime.InRange(t) {
		s.op.Fail(errors.New(whyNoTime(t)))
	}
	s.op.Clock.Record = t.UnixMicro()
}

// Ended reports whether time has run out, because all input has ended or the
// job is being drained. Every timer fires then, so one that sets itself again must stop.
func (s *Subtask) Ended() bool { return s.op.TimeRunsOut() }

// OnOpen adds a hook that runs before the first record, when state has been
// restored. Open connections here. A [Retryable] error makes it run again.
func (s *Subtask) OnOpen(hook func(context.Context) error) {
	s.instance.MustBeSettingUp("a hook")
	s.op.Hooks.Open = append(s.op.Hooks.Open, hook)
}

// OnClose adds a hook that runs when the subtask stops, even if an OnOpen hook
// failed, but not if its process is killed. It must not emit.
func (s *Subtask) OnClose(hook func() error) {
	s.instance.MustBeSettingUp("a hook")
	s.op.Hooks.Close = append(s.op.Hooks.Close, hook)
}

// OnEnd adds a hook that runs, and may emit, after the job's last record and timer.
// No job can go on from a snapshot that was taken after it.
func (s *Subtask) OnEnd(hook func() error) {
	s.instance.MustBeSettingUp("a hook")
	s.op.Hooks.End = append(s.op.Hooks.End, hook)
}

// Go runs f in the background, from a hook or handler. The subtask waits for it
// before closing, and fails if it returns an error or panics. It must neither
// emit nor touch state.
func (s *Subtask) Go(f func(context.Context) error) { s.op.Go(f) }

// Retry calls try until it succeeds or returns an error that is not [Retryable].
// Meanwhile the job's status shows what is being tried, and why it fails.
func (s *Subtask) Retry(ctx context.Context, what string, try func(context.Context) error) error {
	return s.op.Retry(ctx, what, try)
}

// Counter is a total that the job publishes. It starts at zero with each
// attempt, and is safe for concurrent use.
type Counter struct{ value *atomic.Int64 }

// Counter returns the subtask's counter of that name.
func (s *Subtask) Counter(name string) Counter { return Counter{s.op.Counter(name, false)} }

// Add adds n to the counter.
func (c Counter) Add(n int64) { c.value.Add(n) }

// Gauge is a level that the job publishes. It is safe for concurrent use.
type Gauge struct{ value *atomic.Int64 }

// Gauge returns the subtask's gauge of that name.
func (s *Subtask) Gauge(name string) Gauge { return Gauge{s.op.Counter(name, true)} }

// Set sets the gauge.
func (g Gauge) Set(n int64) { g.value.Store(n) }

// Add adds n to the gauge.
func (g Gauge) Add(n int64) { g.value.Add(n) }

// Refuse reports a mistake that a set-up function has found, such as a bad
// setting. The job does not start, so the function may return any handler.
func (s *Subtask) Refuse(err error) { s.instance.Refuse(err) }
