package stream

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// Subtask is one parallel instance of an operator, as its set-up function sees it.
type Subtask struct {
	op    *task.Operator
	node  *node
	chain *chain

	names  map[string]bool
	inputs int
	// running is set once the set-up function has returned.
	running bool
	emits   bool
	// reject is nil unless the job has named a stream for the operator's rejects.
	reject func(Reject)
	// ringingWall is set during a wall timer's callback.
	ringingWall bool
}

// AnyScope is a [*Subtask] or a [*Scope], for what both can declare.
type AnyScope interface{ subtask() *Subtask }

func (s *Subtask) subtask() *Subtask { return s }

// ID returns the operator's id.
func (s *Subtask) ID() string { return s.node.id }

// Index returns which subtask this is, from zero.
func (s *Subtask) Index() int { return s.op.Index }

// Parallelism returns the number of subtasks.
func (s *Subtask) Parallelism() int { return s.op.Parallelism }

// Job returns the name that the job runs under.
func (s *Subtask) Job() string { return s.op.Job }

// Run returns an id that is new with each submission of a job, and stays the
// same through its recoveries, rescales and upgrades.
func (s *Subtask) Run() string { return s.op.Run }

// Attempt returns a number that grows each time the run's subtasks are started.
func (s *Subtask) Attempt() int { return int(s.op.Attempt) }

// ScratchDir returns a local folder for temporary files, which the subtasks of
// a process share. It is removed after the attempt.
func (s *Subtask) ScratchDir() string { return s.op.ScratchDir }

// NotesDir returns a local folder, which may not exist yet, for hints to the run's later
// attempts on this host. It is in no checkpoint, so an operator must be right without it.
func (s *Subtask) NotesDir() string { return s.op.Copies.NotesDir() }

// AskForCheckpoint has the job take a checkpoint before the next is due, because a
// source could not read its last records again. It is safe to call from any goroutine.
func (s *Subtask) AskForCheckpoint() { s.op.AskForCheckpoint() }

// Context ends when the subtask must stop.
func (s *Subtask) Context() context.Context { return s.op.Context() }

// Logger returns a logger whose lines `weir logs` shows.
func (s *Subtask) Logger() *zap.Logger { return s.op.Logger() }

// Now returns the wall clock, as of the start of the current batch of records. Tests can move it.
func (s *Subtask) Now() time.Time { return timeOf(s.op.Clock.Wall) }

// Time returns the event time of the current record or timer. What is emitted gets the same.
func (s *Subtask) Time() time.Time {
	if s.op.Clock.Record == network.Unstamped {
		return timeOf(s.op.EarliestOnTime())
	}
	return timeOf(s.op.Clock.Record)
}

// Stamp gives another event time to what the current handler or callback emits from now on.
func (s *Subtask) Stamp(t time.Time) { s.op.Clock.Record = s.timestamp(t) }

// Ended reports whether time has run out, because all input has ended or the
// job is being drained. Every timer fires then, so one that sets itself again must stop.
func (s *Subtask) Ended() bool { return s.op.Ending() }

// OnOpen adds a hook that runs before the first record, when state has been
// restored. Open connections here. A [Retryable] error makes it run again.
func (s *Subtask) OnOpen(hook func(context.Context) error) {
	s.mustBeSettingUp("a hook")
	s.op.OnOpen = append(s.op.OnOpen, hook)
}

// OnClose adds a hook that runs when the subtask stops, even if an OnOpen hook
// failed, but not if its process is killed. It must not emit.
func (s *Subtask) OnClose(hook func() error) {
	s.mustBeSettingUp("a hook")
	s.op.OnClose = append(s.op.OnClose, hook)
}

// OnEnd adds a hook that runs, and may emit, after the job's last record and timer.
// No job can go on from a snapshot that was taken after it.
func (s *Subtask) OnEnd(hook func() error) {
	s.mustBeSettingUp("a hook")
	s.op.OnEnd = append(s.op.OnEnd, hook)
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

// Retryable marks an error that time may mend, such as a service being down. A
// job is retried for ever after those, and fails after three of any other kind.
// It leaves nil alone.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return &task.Error{Kind: weirpb.Failure_RETRYABLE, Err: err}
}

// Fatal marks an error that another attempt would only repeat, such as a missing
// input, so that the job fails at once. It leaves nil alone.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return task.Fatal(err)
}

// retryableOrFatal reports whether an error says itself what must become of the job.
func retryableOrFatal(err error) bool {
	kind := task.FailureOf(err).Kind
	return kind == weirpb.Failure_RETRYABLE || kind == weirpb.Failure_FATAL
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
func (s *Subtask) Refuse(err error) { s.refuseAt(s.node.site, err) }

// refuseHere is Refuse with the line of the user's call rather than of the operator.
func (s *Subtask) refuseHere(err error) { s.refuseAt(callSite(), err) }

func (s *Subtask) refuseAt(site string, err error) {
	if !s.chain.planning {
		s.op.Fail(task.Fatal(err))
	}
	s.node.job.mistake(site, fmt.Errorf("operator %q: %w", s.node.id, err))
}

// check fails the subtask if there is an error.
func (s *Subtask) check(err error) {
	if err != nil {
		s.op.Fail(err)
	}
}

func (s *Subtask) mustBeSettingUp(what string) {
	if s.running {
		s.op.Fail(task.Fatal(fmt.Errorf("%s is declared at %s, after set-up: declare it in the set-up function", what, callSite())))
	}
}

// declare claims the name of a state or timer, and reports whether it is good.
func (s *Subtask) declare(name string) bool {
	s.mustBeSettingUp("state")
	switch {
	case !validName.MatchString(name):
		s.refuseHere(fmt.Errorf("%q is no valid name for a state: %s", name, nameRule))
	case s.names[name]:
		s.refuseHere(fmt.Errorf("state %q is declared twice", name))
	default:
		s.names[name] = true
		return true
	}
	return false
}

// needsEventTime refuses the job unless, with all its inputs declared, the operator has event time.
func (s *Subtask) needsEventTime(what string) {
	if !s.chain.planning {
		return
	}
	site := callSite()
	s.node.job.checks = append(s.node.job.checks, func() {
		if !s.node.timed {
			s.refuseAt(site, fmt.Errorf("%s needs event time, and the input has none: call WithEventTime after Read", what))
		}
	})
}
