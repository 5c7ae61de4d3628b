package task

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
)

// Operator is what a task knows of one of its operators. Set-up fills it in.
type Operator struct {
	*Task
	ID string
	// Site is the file and line that made the operator.
	Site string
	// Busy is set while the operator's own code runs, so that a panic can be blamed on it.
	Busy bool
	// Where, on the head of a chain, describes the current record by its key or
	// position. It returns nothing between records.
	Where func() string

	// Table holds the keyed state. Only the head of a chain has one.
	Table  *state.Table
	States []State

	OnOpen       []func(context.Context) error
	OnClose      []func() error
	OnEnd        []func() error
	OnCheckpoint []func(*Checkpoint) error
	// EmitsAtBarrier says that a checkpoint hook may emit, even after all input.
	EmitsAtBarrier bool
	// OnSaved runs after the operator's states are saved, and must not emit.
	OnSaved func(*Checkpoint)
	// OnTick runs every [TickInterval] or so, and may add to the task's statistics.
	OnTick []func(*weirpb.Stats_Task)

	// Commit finishes one commit. It and OnSweep run off the task's goroutine.
	Commit  func(context.Context, Commit) error
	OnSweep []func(ctx context.Context, before uint32) error

	opened    bool
	stageFull atomic.Bool
}

// State is a state that the operator holds itself, outside the table.
type State struct {
	*weirpb.State
	// Restore gets the state as it was declared and as each old subtask saved it,
	// which may be nil. It is not called if the snapshot has no such state.
	Restore func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error
	// Save must return nothing that the operator changes later.
	Save func() (*weirpb.OperatorState, error)
}

// AddOperator adds an operator to the chain, after the one that feeds it.
func (t *Task) AddOperator(id, site string) *Operator {
	o := &Operator{Task: t, ID: id, Site: site}
	t.operators = append(t.operators, o)
	return o
}

// Logger returns a logger that names the operator and the subtask.
func (o *Operator) Logger() *zap.Logger {
	return o.Log.With(zap.String("operator", o.ID), zap.Int("subtask", o.Index))
}

// Declared returns every state of the operator.
func (o *Operator) Declared() []*weirpb.State {
	var declared []*weirpb.State
	if o.Table != nil {
		declared = append(declared, o.Table.Declared()...)
	}
	for _, s := range o.States {
		declared = append(declared, s.State)
	}
	return declared
}

// Call runs some of the operator's own code on the task's goroutine, and fails the task if it fails.
func (o *Operator) Call(f func() error) {
	o.Busy = true
	if err := f(); err != nil {
		o.Fail(err)
	}
	o.Busy = false
}

// Go runs f on a goroutine that the task waits for. An error or a panic fails the task.
func (o *Operator) Go(f func(context.Context) error) {
	o.goroutines.Go(func() {
		if err := Protect(func() error { return f(o.ctx) }); err != nil {
			o.report(o, "", err)
		}
	})
}

// SetStageFull says whether the operator holds all the uncommitted output that
// it may. Call it from one goroutine at a time.
func (o *Operator) SetStageFull(full bool) {
	if o.stageFull.Swap(full) != full {
		o.Report(o.Task, &weirpb.Event{Event: &weirpb.Event_StageFull{StageFull: full}})
	}
}

// AskForCheckpoint says that the operator has much output that waits for one.
func (o *Operator) AskForCheckpoint() {
	o.Report(o.Task, &weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{}}})
}

// Operators returns the chain's operators, each before those that it feeds.
func (t *Task) Operators() []*Operator { return t.operators }

// head returns the first operator of the chain.
func (t *Task) head() *Operator { return t.operators[0] }

func (t *Task) open() {
	for _, o := range t.operators {
		o.opened = true
		for _, hook := range o.OnOpen {
			o.Call(func() error { return o.Retry(t.ctx, "open", hook) })
		}
	}
	if t.source != nil && !t.stopped {
		t.head().Call(t.source.Open)
	}
	t.Report(t, &weirpb.Event{Event: &weirpb.Event_Running{Running: &weirpb.Running{}}})
	t.head().Go(t.commitLoop)
}

// close runs once all the task's goroutines have ended. By then every result is
// either committed or void, so a failure is only logged.
func (t *Task) close() {
	for _, o := range t.operators {
		for i := len(o.OnClose) - 1; i >= 0 && o.opened; i-- {
			if err := Protect(o.OnClose[i]); err != nil {
				o.Logger().Warn("could not close", zap.Error(err))
			}
		}
	}
	if t.backend != nil {
		if err := t.backend.Close(); err != nil {
			t.head().Logger().Warn("could not close the state backend", zap.Error(err))
		}
	}
}
