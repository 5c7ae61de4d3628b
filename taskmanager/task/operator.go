package task

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// Operator is all that an operator's code may touch of its task, and all that the task knows of the operator.
//
// The operator's set-up function fills in Parts and Hooks, and the task reads them once set-up is over.
// Only the task's loop may use an Operator, except where a method says otherwise.
type Operator struct {
	// Busy is set while code of the operator's that has no [Guard] runs, so that a panic can be blamed on it.
	Busy bool
	// Clock has the current record's timestamp, the watermark and the wall time. The operators of a chain share it.
	Clock   *state.Clock
	Mailbox *Mailbox
	// Suspects is for the operator's guards.
	Suspects *Suspects

	ID string
	// Site is the file and line that made the operator.
	Site   string
	Place  Place
	Origin Origin
	Parts  Parts
	Hooks  Hooks

	clock      *clock
	outputs    *outputs
	meters     *meters
	supervisor *supervisor
	log        *zap.Logger
	// slotUploaded is behind [Operator.StateUploaded].
	slotUploaded func() int64

	// lanes are those of the chain's head, and earlierBacklogs those of the operators before this one in the chain.
	lanes           Lanes
	earlierBacklogs backlogs
	opened          bool
	stageFull       atomic.Bool
}

// Place says where and as part of what an operator runs. It never changes.
type Place struct {
	Job, Run           string
	Attempt            uint32
	Index, Parallelism int
	// OnTrial and Skip are as in [Env].
	OnTrial bool
	Skip    []string

	ScratchDir, NotesDir, SecretsDir string
}

// Groups returns the key groups that the subtask owns.
func (p Place) Groups() keygroup.Range { return keygroup.RangeOf(p.Index, p.Parallelism) }

// Parts are the pieces of an operator that the task drives.
type Parts struct {
	// States are saved whole at each checkpoint.
	States []State
	// Backlog is set if the operator emits a record's result later than it takes the record.
	Backlog Backlog
	// Guards has one entry for each of the user's functions that the operator calls with a record or a key.
	Guards []Guard

	// Only the head of a chain has the rest. It has either a Source or Inputs.
	Source      Source
	Inputs      []Input
	TableInputs []*TableInput
	Lanes       Lanes
	// Where describes the current record by its key or position. It returns nothing between records.
	Where func() string
	// Key is behind [Operator.KeyOfInput]. It is nil if the head has no keys.
	Key func() (describe func() string)

	// State holds the keyed state and the timers' settings.
	State                   *state.Table
	EventTimers, WallTimers []Timer
}

// Hooks are the functions that the task calls at the turning points of an operator's life.
type Hooks struct {
	Open       []func(context.Context) error
	Checkpoint []func(*Checkpoint) error
	// EmitsAtCheckpoint says that a checkpoint hook may emit, even after all input.
	EmitsAtCheckpoint bool
	// Saved runs after the operator's states are saved, and must not emit.
	Saved func(*Checkpoint)
	// Tick runs at each tick, and may add to the task's statistics.
	Tick  []func(*weirpb.Stats_Task)
	End   []func() error
	Close []func() error

	// Commit finishes one commit. It and Sweep run on the committer's goroutine.
	Commit func(context.Context, Commit) error
	Sweep  []func(ctx context.Context, before uint32) error
}

// State is a state that the operator keeps itself, outside the keyed table.
type State struct {
	*weirpb.State
	// Restore gets the state as it was declared, and what each old subtask saved of it,
	// which may be nil. It is not called if the snapshot has no such state.
	Restore func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error
	// Save must return nothing that the operator changes later.
	Save func() (*weirpb.OperatorState, error)
}

func (t *Task) addOperator(id, site string) *Operator {
	env := t.env
	o := &Operator{
		ID: id, Site: site, Clock: &t.clock.Clock, Mailbox: t.mailbox,
		Place: Place{
			Job: env.Job, Run: env.Run, Attempt: env.Attempt, Index: t.index, Parallelism: env.Parallelism,
			OnTrial: env.OnTrial, Skip: env.Skip, ScratchDir: env.ScratchDir, SecretsDir: env.SecretsDir,
		},
		clock: t.clock, outputs: t.outputs, meters: t.meters, supervisor: t.supervisor, log: env.Log, slotUploaded: t.slotUploaded,
	}
	o.Suspects = newSuspects(env.Suspects, o)
	if env.Copies != nil {
		o.Place.NotesDir = env.Copies.NotesDir()
	}
	t.operators = append(t.operators, o)
	t.supervisor.operators = t.operators
	return o
}

// Rehearsal returns an operator that will never run. Planning gives it to a set-up function, to see what that declares.
func Rehearsal(id, site string) *Operator {
	env := &Env{Parallelism: 1, Now: time.Now, Log: zap.NewNop(), Report: func(_ *Task, event *weirpb.Event) {
		if failure := event.GetFailure(); failure != nil {
			panic(failure.Message)
		}
	}}
	return newTask(env, &plan.Task{}, 0).addOperator(id, site)
}

// Declared returns every state of the operator.
func (o *Operator) Declared() []*weirpb.State {
	var declared []*weirpb.State
	if o.Parts.State != nil {
		declared = append(declared, o.Parts.State.Declared()...)
	}
	for _, s := range o.Parts.States {
		declared = append(declared, s.State)
	}
	return declared
}

func (o *Operator) emitsAtEnd() bool { return len(o.Hooks.End) > 0 || o.Hooks.EmitsAtCheckpoint }

// Logger returns a logger that names the operator and the subtask. Any goroutine may call it.
func (o *Operator) Logger() *zap.Logger {
	return o.log.With(zap.String("operator", o.ID), zap.Int("subtask", o.Place.Index))
}

// Outlets returns the outlets of an edge, in the order of the subtasks that they lead to.
func (o *Operator) Outlets(edge int) []*network.Outlet { return o.outputs.byEdge[edge] }

// Send sends the full batch of one of those outlets. It may wait for credit.
func (o *Operator) Send(outlet *network.Outlet) { o.outputs.sendFull(outlet) }

// WaitUntil blocks the task in the middle of a record until done reports true. Whatever changes the answer must wake the task.
func (o *Operator) WaitUntil(done func() bool) { o.outputs.waitUntil(done) }

// Lanes returns the lanes of the chain's head, or nil if it has none. Call it after set-up.
func (o *Operator) Lanes() Lanes { return o.lanes }

// InputProgress returns how far the records that reach the operator have come.
func (o *Operator) InputProgress() eventtime.Progress {
	return o.earlierBacklogs.limit(o.clock.time.Progress())
}

// EarliestOnTime returns the earliest timestamp that is not late, as far as the task knows.
func (o *Operator) EarliestOnTime() int64 { return o.clock.time.EarliestOnTime() }

// TimeRunsOut reports whether event time is running to its end, so that every event timer fires.
func (o *Operator) TimeRunsOut() bool { return o.clock.time.RunningOut() }

// Ending reports whether the task is doing its last work, in which every wall timer fires too.
func (o *Operator) Ending() bool { return o.clock.time.Ending() }

// ReadWallClock brings Clock.Wall up to date.
func (o *Operator) ReadWallClock() { o.clock.readWall() }

// Present returns the time by which to judge whether a timestamp is in the future. That is a fresh
// reading of the wall clock, or the latest possible time in a test that trusts all timestamps.
func (o *Operator) Present() int64 {
	if o.clock.trustsTimestamps {
		return eventtime.Latest
	}
	return o.clock.now().UnixMicro()
}

// SetStageFull says whether a staged sink has all the uncommitted output that it may keep.
// While one has, the job's sources are paused. Any one goroutine at a time may call it.
func (o *Operator) SetStageFull(full bool) {
	if o.stageFull.Swap(full) != full {
		o.supervisor.report(&weirpb.Event{Event: &weirpb.Event_StageFull{StageFull: full}})
	}
}

// AskForCheckpoint has the job take a checkpoint before the next is due. Any goroutine may call it.
func (o *Operator) AskForCheckpoint() { o.AskForCheckpointAfter(0) }

// AskForCheckpointAfter is AskForCheckpoint, but any checkpoint after the given one will do, even one that has begun.
func (o *Operator) AskForCheckpointAfter(checkpoint uint64) {
	o.supervisor.report(&weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{After: checkpoint}}})
}
