// Package coordinator decides when a job takes a checkpoint, and when that checkpoint is complete.
package coordinator

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/plan"
)

// Attempt describes the attempt of a job that a [Coordinator] serves.
type Attempt struct {
	Job, Run string
	Number   uint32
	// Term is that of the leader, or zero if there is no JobManager.
	Term        uint64
	Plan        *plan.Plan
	Parallelism int
	Backend     weirpb.Backend
	// Workers is the number of processes, which are numbered from zero.
	Workers int
	// First is the id of the first checkpoint, greater than any that the run has used.
	First uint64
	// Restored is the barrier of the run's own checkpoint that the attempt starts
	// from. If there is none, the first checkpoint is taken at once.
	Restored *weirpb.Barrier
	Interval time.Duration
	// FirstInterval, if set, takes the place of Interval once, after a restore.
	FirstInterval time.Duration
}

// An Action is what a [Coordinator] needs done. One of its parts is set.
type Action struct {
	// Command is to be sent to every worker.
	Command *weirpb.Command
	// Manifest is to be written under Name, then recorded, then marked. After
	// all three, call [Coordinator.Complete].
	Manifest *weirpb.Manifest
	Name     string
	// Needs holds the manifest's parts and their files. It is nil if any acknowledgement did not list its files.
	Needs []*weirpb.File
}

// A Coordinator takes the checkpoints of one attempt. It only computes: it does no I/O, reads no clock and
// starts no goroutine, so the JobManager, a local run and the simulation all use the same one. Its driver tells
// it each event of a worker with [Coordinator.Observe], and then does what [Coordinator.Next] returns until
// that returns nothing. The driver also calls Next at the time that [Coordinator.Due] gives. Only one goroutine
// may use a Coordinator.
//
// # The life of a checkpoint
//
// Next returns a trigger, which sends a barrier to the workers, and the checkpoint is in flight. Each subtask
// of each task acknowledges the barrier once it has stored its part. With all acknowledgements in, Next returns
// the manifest. The driver writes it, records it and marks it, and then calls [Coordinator.Complete]. Next now
// announces the checkpoint to the workers, which commit its output and report that they have.
//
// # Invariants
//
//   - At most one checkpoint is in flight, and none is aborted. It completes, perhaps under the next
//     leader (see [Adopt]), or the attempt ends. So each checkpoint can build on the files of the one before.
//   - No checkpoint starts until every worker is running and has finished the commits that it restored.
//   - A checkpoint is announced only after Complete, and before the next one is triggered. So no output is
//     committed that a restore could take back.
//   - A run that has no checkpoint yet takes a periodic one before any other kind.
//   - No checkpoint follows a STOP or FINAL barrier.
//   - The sources are paused while any worker's stage is full. A stage is where a sink's output waits for its
//     commit.
type Coordinator struct {
	attempt Attempt
	tasks   int
	workers []Progress
	nextID  uint64
	due     time.Time // of the next periodic checkpoint; zero until the workers have recovered
	flight  *flight
	// last is the latest complete checkpoint, which may be the restored one.
	last *weirpb.Barrier
	// completed is the id of the latest checkpoint that this attempt completed, and completedBefore that of the one
	// before it. announced is the latest that the workers were told of. Each is zero until there is one.
	completed, completedBefore, announced uint64
	// halted says that no more checkpoints start.
	halted bool
	// paused is what the workers were last told about their sources.
	paused, commitOnly bool
	// outputWaits says that a sink has asked for a checkpoint since the last began.
	outputWaits bool
	// followed goes into each barrier that is not the last.
	followed bool
	// repeatPause and repeatTrigger are set by [Adopt], until the workers have been told again.
	repeatPause   bool
	repeatTrigger *weirpb.Command
}

// Progress is what one worker has reported.
type Progress struct {
	Running bool
	// Recovered means that the commits of the restored checkpoint are finished.
	Recovered bool
	Committed uint64
	Drained   bool
	StageFull bool
}

// flight is the checkpoint that has been triggered and is not yet complete.
type flight struct {
	status  *weirpb.CheckpointStatus
	acked   []bool // by task, then subtask
	storing bool
	// needs gathers the files that the acknowledgements list, which are kept out of the status. unnamed says that
	// an acknowledgement listed none, so that needs is incomplete.
	needs   []*weirpb.File
	unnamed bool
	// outlines gathers those of the acknowledgements, which are kept out of the status too.
	outlines []*weirpb.Outline
}

// New returns the coordinator of an attempt whose workers have been sent their Deploy.
func New(a Attempt) *Coordinator {
	c := &Coordinator{attempt: a, tasks: len(a.Plan.Tasks), workers: make([]Progress, a.Workers), nextID: a.First, last: a.Restored}
	c.halted = a.Restored.GetKind() == weirpb.Barrier_FINAL
	return c
}

// Observe records an event of a worker, and may keep or change the event. It ignores events that have nothing
// to do with checkpoints.
func (c *Coordinator) Observe(worker int, event *weirpb.Event) {
	w := &c.workers[worker]
	switch e := event.Event.(type) {
	case *weirpb.Event_Running:
		w.Running = true
	case *weirpb.Event_Committed:
		w.Recovered, w.Committed = true, max(w.Committed, e.Committed)
	case *weirpb.Event_Drained:
		w.Drained = true
	case *weirpb.Event_StageFull:
		w.StageFull = e.StageFull
	case *weirpb.Event_OutputWaits:
		// Subtasks fill at the same pace, so one often asks while the barrier that another asked for is on its way.
		underWay := e.OutputWaits.GetAfter() != 0 && c.flight != nil && c.flight.status.Barrier.Checkpoint > e.OutputWaits.GetAfter()
		c.outputWaits = c.outputWaits || !underWay
	case *weirpb.Event_Ack:
		c.acknowledge(e.Ack)
	}
}

func (c *Coordinator) acknowledge(ack *weirpb.Ack) {
	f := c.flight
	if f == nil || ack.Checkpoint != f.status.Barrier.Checkpoint || int(ack.Task) >= c.tasks || int(ack.Subtask) >= c.attempt.Parallelism {
		return
	}
	if acked := &f.acked[int(ack.Task)*c.attempt.Parallelism+int(ack.Subtask)]; !*acked {
		*acked = true
		f.needs, f.unnamed = append(f.needs, ack.Needs...), f.unnamed || len(ack.Needs) == 0
		if ack.Outline != nil {
			f.outlines = append(f.outlines, ack.Outline)
		}
		ack.Needs, ack.Outline = nil, nil
		f.status.Acks = append(f.status.Acks, ack)
		f.status.StateBytes += ack.StateBytes
		f.status.UploadedBytes += ack.UploadedBytes
	}
}

// CommitOnly keeps the sources paused and starts no more checkpoints. It is for an
// attempt that is there only to finish the restored commits.
func (c *Coordinator) CommitOnly() { c.commitOnly, c.halted = true, true }

// SetFollowed says whether followers want the checkpoints that begin from now on.
func (c *Coordinator) SetFollowed(followed bool) { c.followed = followed }

// NextID returns the id of the next checkpoint to begin.
func (c *Coordinator) NextID() uint64 { return c.nextID }

// Next returns the next thing to do, if there is any. To ask for a barrier of some kind as soon as one can
// start, pass that kind as want until such a checkpoint is complete. Otherwise pass zero.
func (c *Coordinator) Next(now time.Time, want weirpb.Barrier_Kind) (Action, bool) {
	if c.announced < c.completed {
		c.announced = c.completed
		return Action{Command: &weirpb.Command{Command: &weirpb.Command_Complete{Complete: c.completed}}}, true
	}
	if pause := c.commitOnly || c.stageFull(); pause != c.paused || c.repeatPause {
		c.paused, c.repeatPause = pause, false
		return Action{Command: &weirpb.Command{Command: &weirpb.Command_Pause{Pause: pause}}}, true
	}
	if trigger := c.repeatTrigger; trigger != nil {
		c.repeatTrigger = nil
		return Action{Command: trigger}, true
	}
	if f := c.flight; f != nil {
		if f.storing || len(f.status.Acks) < len(f.acked) {
			return Action{}, false
		}
		f.storing = true
		if f.unnamed {
			f.needs = nil
		}
		return Action{Manifest: c.manifest(), Name: checkpoint.ManifestName(f.status.Barrier.Checkpoint, c.attempt.Number, c.attempt.Term), Needs: f.needs}, true
	}
	if c.halted || !c.Running() || !c.recovered() {
		return Action{}, false
	}
	if c.due.IsZero() {
		c.due = now.Add(cmp.Or(c.attempt.FirstInterval, c.attempt.Interval))
	}
	if kind := c.kindDue(now, want); kind != weirpb.Barrier_KIND_UNSPECIFIED {
		return Action{Command: c.trigger(now, kind)}, true
	}
	return Action{}, false
}

func (c *Coordinator) kindDue(now time.Time, want weirpb.Barrier_Kind) weirpb.Barrier_Kind {
	switch {
	case c.last == nil:
		return weirpb.Barrier_PERIODIC
	case want != weirpb.Barrier_KIND_UNSPECIFIED:
		return want
	case c.all(func(w Progress) bool { return w.Drained }):
		return weirpb.Barrier_FINAL
	// A full stage calls for a checkpoint only once the last one is committed, since that commit may empty the
	// stage.
	case !now.Before(c.due), c.stageFull() && c.Committed(c.completed):
		return weirpb.Barrier_PERIODIC
	// New output is uploaded while the last checkpoint's is written, so that a sink never waits for it.
	case c.outputWaits && c.Committed(c.completedBefore):
		return weirpb.Barrier_PERIODIC
	}
	return weirpb.Barrier_KIND_UNSPECIFIED
}

func (c *Coordinator) trigger(now time.Time, kind weirpb.Barrier_Kind) *weirpb.Command {
	barrier := &weirpb.Barrier{Checkpoint: c.nextID, Kind: kind, Followed: c.followed && !isLast(kind)}
	c.nextID++
	c.due, c.outputWaits = now.Add(c.attempt.Interval), false
	c.halted = isLast(kind)
	c.flight = &flight{
		status: &weirpb.CheckpointStatus{Barrier: barrier, Attempt: c.attempt.Number, Triggered: timestamppb.New(now)},
		acked:  make([]bool, c.tasks*c.attempt.Parallelism),
	}
	return &weirpb.Command{Command: &weirpb.Command_Trigger{Trigger: barrier}}
}

// isLast reports whether no checkpoint of the same attempt follows a barrier of this kind.
func isLast(kind weirpb.Barrier_Kind) bool {
	return kind == weirpb.Barrier_STOP || kind == weirpb.Barrier_FINAL
}

func (c *Coordinator) manifest() *weirpb.Manifest {
	a, status := c.attempt, c.flight.status
	m := &weirpb.Manifest{
		Job: a.Job, Run: a.Run, Attempt: a.Number, Parallelism: uint32(a.Parallelism), Plan: a.Plan.Proto,
		Barrier: status.Barrier, Taken: status.Triggered, Backend: a.Backend, CheckpointInterval: durationpb.New(a.Interval),
		Outlines: c.flight.outlines,
	}
	for _, ack := range slices.SortedFunc(slices.Values(status.Acks), func(a, b *weirpb.Ack) int {
		return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Subtask, b.Subtask))
	}) {
		m.Parts = append(m.Parts, ack.Part)
	}
	return m
}

// Complete says that the manifest of the last [Action] is written, recorded and marked.
func (c *Coordinator) Complete() {
	c.completedBefore = c.completed
	c.last, c.completed = c.flight.status.Barrier, c.flight.status.Barrier.Checkpoint
	c.flight = nil
}

// Due returns when to call [Coordinator.Next] if nothing happens before. It is
// zero if only an event can bring more to do.
func (c *Coordinator) Due() time.Time {
	if c.flight != nil || c.halted {
		return time.Time{}
	}
	return c.due
}

// Running reports whether every subtask has its state.
func (c *Coordinator) Running() bool { return c.all(func(w Progress) bool { return w.Running }) }

// Committed reports whether all output up to a checkpoint of the run is committed.
func (c *Coordinator) Committed(id uint64) bool {
	return c.all(func(w Progress) bool { return w.Recovered && (id < c.attempt.First || w.Committed >= id) })
}

// Ended reports whether the attempt has nothing left to do: it takes no more checkpoints, and all its output is
// committed.
func (c *Coordinator) Ended() bool { return c.halted && c.flight == nil && c.Committed(c.completed) }

// Worker returns what a worker has reported.
func (c *Coordinator) Worker(i int) Progress { return c.workers[i] }

// Barrier returns the barrier of the checkpoint in flight, or nil.
func (c *Coordinator) Barrier() *weirpb.Barrier {
	if c.flight == nil {
		return nil
	}
	return c.flight.status.Barrier
}

// InFlight describes the checkpoint in flight. It returns nil if there is none.
func (c *Coordinator) InFlight() *weirpb.CheckpointStatus {
	if c.flight == nil {
		return nil
	}
	s, p := c.flight.status, c.attempt.Parallelism
	status := &weirpb.CheckpointStatus{
		Barrier: s.Barrier, Attempt: s.Attempt, Triggered: s.Triggered,
		StateBytes: s.StateBytes, UploadedBytes: s.UploadedBytes, Acks: slices.Clip(s.Acks),
	}
	for i, acked := range c.flight.acked {
		if !acked {
			status.Missing = append(status.Missing, &weirpb.CheckpointStatus_Subtask{Task: uint32(i / p), Subtask: uint32(i % p)})
		}
	}
	return status
}

func (c *Coordinator) recovered() bool { return c.all(func(w Progress) bool { return w.Recovered }) }

func (c *Coordinator) stageFull() bool { return !c.all(func(w Progress) bool { return !w.StageFull }) }

func (c *Coordinator) all(holds func(Progress) bool) bool {
	for _, w := range c.workers {
		if !holds(w) {
			return false
		}
	}
	return true
}
