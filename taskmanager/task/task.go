package task

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// Task runs one subtask of one chain of operators.
//
// One goroutine owns a task: the one that runs its loop (loop.go). Records, timers and barriers take turns
// on that goroutine, and only it calls the operators' handlers or touches their state. So operators need no locks,
// and a checkpoint always falls between two records. What the loop may do at any time is given by its [phase].
//
// Other goroutines reach a task in three ways, and no other:
//
//   - They post to its [Mailbox], as [Task.Trigger] does. The loop reads the mailbox at the start of each turn.
//   - They put batches into its gate or credit into its outlets (package network), and wake it.
//   - They read its [meters], which work even while the loop is stuck in the user's code.
//
// Two kinds of work run beside the loop, so that storage never holds up a record. The [uploader] stores
// a frozen copy of the state, which the loop no longer changes. The [committer] publishes output once
// its checkpoint is complete. The [supervisor] waits for all goroutines, and ends them at the first failure.
//
// The loop relies on these invariants:
//
//   - When it has nothing to do, or no credit, it waits on its mailbox, so a barrier or a cancel reaches it.
//     Only work that it has begun delays them: a handler, a send, or a spill of state to disk.
//   - No record sees a watermark whose timers have not fired.
//   - A checkpoint has three steps, in this order: all operators' hooks run, the barrier is sent on, and state is saved.
//   - At most one checkpoint is being taken. The JobManager starts the next only when this one is complete.
type Task struct {
	env   *Env
	plan  *plan.Task
	index int
	// slot holds all the tasks that have this subtask index, by number.
	slot []*Task

	// Any goroutine may use these.
	mailbox    *Mailbox
	meters     *meters
	supervisor *supervisor
	committer  *committer
	uploader   *uploader

	// The rest belongs to the loop.
	lifecycle lifecycle
	// mail is what the mailbox said at the start of this turn.
	mail mail
	// lastBarrier is the latest checkpoint that the task has taken.
	lastBarrier uint64

	// operators holds the head of the chain first, and each operator before those that it feeds.
	operators []*Operator
	// The records come from either source or inputs. The other is nil.
	source  Source
	inputs  *inputs
	outputs *outputs
	clock   *clock
	timers  *timers
	readers readers
	// backend is nil unless the task has keyed state.
	backend state.Backend
	// drained is set once the source has ended and the JobManager has been told.
	drained bool
}

// NewSlot returns one subtask of every task in the plan, by number. Join their channels next, and then set them up.
func NewSlot(env *Env, index int) []*Task {
	slot := make([]*Task, len(env.Graph.Plan.Tasks))
	for number, planned := range env.Graph.Plan.Tasks {
		t := newTask(env, planned, index)
		t.slot, slot[number] = slot, t
		if !planned.IsSource() {
			t.inputs = newInputs(planned.ChannelsInto(index, env.Parallelism), t.mailbox, t.clock, t.timers, t.meters, t.supervisor, t.tableLoaded)
		}
	}
	return slot
}

func newTask(env *Env, planned *plan.Task, index int) *Task {
	t := &Task{env: env, plan: planned, index: index, mailbox: newMailbox(), meters: &meters{}, clock: newClock(env.Now, env.TrustsTimestamps)}
	t.supervisor = newSupervisor(t.mailbox, env.Troubles, []string{env.ScratchDir, env.CopiesDir}, func(event *weirpb.Event) { env.Report(t, event) })
	t.timers = &timers{clock: t.clock, mailbox: t.mailbox}
	t.outputs = newOutputs(t.mailbox, t.clock.time, t.meters, t.supervisor)
	t.committer = newCommitter(t.supervisor)
	t.uploader = &uploader{
		name: fmt.Sprintf("task%d-%d", planned.Number, index), attempt: env.Attempt, storage: env.Storage, copies: env.Copies,
		supervisor: t.supervisor, committer: t.committer, meters: t.meters,
	}
	return t
}

// Plan returns the chain that the task runs.
func (t *Task) Plan() *plan.Task { return t.plan }

// Gate returns where the task's records arrive, or nil if it is a source.
func (t *Task) Gate() *network.Gate {
	if t.inputs == nil {
		return nil
	}
	return t.inputs.gate
}

// AddOutlet returns the sending end of a channel. Add the channels in the order of [plan.Task.ChannelsFrom].
func (t *Task) AddOutlet(channel plan.Channel) *network.Outlet {
	return t.outputs.add(channel.Edge.Number)
}

// SetUp runs the operators' set-up functions, and reports whether all went well.
func (t *Task) SetUp() (ok bool) {
	t.supervisor.goroutines.Go(func() {
		defer t.supervisor.reportPanic()
		restored := t.env.Restore.watermarksFrom(t.plan)
		t.env.Graph.SetUp(t.plan, func(id string) *Operator {
			o := t.addOperator(id, t.env.Graph.Plan.Operator(id).Site)
			o.Origin = t.env.Restore.originOf(id, t.env.Run, restored)
			return o
		})
		t.assemble(restored.highest)
		ok = true
	})
	t.supervisor.goroutines.Wait()
	return ok
}

// assemble hands the parts that the operators have declared to the components that run them.
func (t *Task) assemble(restoredWatermark int64) {
	head := &t.head().Parts
	t.source = head.Source
	if t.inputs != nil {
		t.inputs.handlers, t.inputs.loading = head.Inputs, slices.Clone(head.TableInputs)
	}
	t.timers.table, t.timers.event, t.timers.wall = head.State, head.EventTimers, head.WallTimers
	for _, o := range t.operators {
		o.lanes, o.earlierBacklogs = head.Lanes, slices.Clip(t.outputs.backlogs)
		if o.Parts.Backlog != nil {
			t.outputs.backlogs = append(t.outputs.backlogs, o.Parts.Backlog)
		}
	}
	t.clock.time.Begin(eventtime.Traits{
		Keyed:      head.State != nil,
		HasTimers:  len(head.EventTimers) > 0,
		EmitsAtEnd: len(head.WallTimers) > 0 || slices.ContainsFunc(t.operators, (*Operator).emitsAtEnd),
	}, restoredWatermark)
	t.lifecycle = lifecycle{
		isSource: t.source != nil, newRun: !t.env.Restore.SameRun,
		tablesAhead: len(t.plan.HeldFor), ownTables: len(t.plan.FirstLoads),
	}
}

// Execute restores the task and runs it until ctx ends or the task fails. It closes the operators before it returns.
func (t *Task) Execute(ctx context.Context) {
	defer context.AfterFunc(ctx, t.supervisor.stop)()
	defer t.mailbox.stopAlarm()
	t.supervisor.run(func() {
		t.restore()
		t.open()
		t.loop()
	})
	t.close()
}

func (t *Task) open() {
	runHasEnded := t.env.Restore.runHasEnded()
	for _, o := range t.operators {
		o.opened = true
		for _, hook := range o.Hooks.Open {
			o.call(func() error { return o.Retry(o.Context(), "open", hook) })
		}
	}
	if t.source != nil && !runHasEnded {
		t.head().call(t.source.Open)
	}
	t.lifecycle.open(runHasEnded)
	t.supervisor.report(&weirpb.Event{Event: &weirpb.Event_Running{Running: &weirpb.Running{}}})

	// A run that has ended takes no more checkpoints, so it sweeps at once what the attempts before its last one left.
	var sweepNow uint32
	if runHasEnded {
		sweepNow = t.env.Restore.Snapshot.Manifest.Attempt
	}
	t.head().Go(func(ctx context.Context) error { return t.committer.run(ctx, t.operators, sweepNow, t.env.Attempt) })
}

// close runs once all the task's goroutines have ended. By then every result
// is either committed or void, so a failure is only logged.
func (t *Task) close() {
	for _, o := range t.operators {
		if !o.opened {
			continue
		}
		for _, hook := range slices.Backward(o.Hooks.Close) {
			if err := Protect(hook); err != nil {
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

// head returns the first operator of the chain.
func (t *Task) head() *Operator { return t.operators[0] }

// tableLoaded ends the waits for the broadcast table on one of the task's inputs.
func (t *Task) tableLoaded(input int) {
	for _, load := range t.plan.FirstLoads {
		if load.Input != input {
			continue
		}
		t.lifecycle.ownTableLoaded()
		for _, held := range load.Held {
			t.slot[held.Number].mailbox.post(func(m *mail) { m.tablesLoaded++ })
		}
	}
}
