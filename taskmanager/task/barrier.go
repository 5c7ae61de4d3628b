package task

import (
	"errors"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

const (
	// overtakeAfter is how late a periodic barrier must be to overtake queued records.
	overtakeAfter = time.Second
	// stopPatience is how long a stop waits for backlogs, whose service may be down.
	stopPatience = 3 * time.Second
)

// arrival is a barrier that has reached the head of the chain.
type arrival struct {
	*weirpb.Barrier
	// first is when the barrier came in on the first channel.
	first time.Time
	// overtaken holds the queued batches that the barrier has jumped. They are saved with the checkpoint.
	overtaken []*network.Delivery
}

// passBarrier takes a checkpoint if a barrier has reached the task, and reports whether it did.
//
// A barrier is of one of five kinds. The job goes on after PERIODIC, which alone may overtake records, and after ALIGNED,
// which is a savepoint. It goes on after SETTLED too, with which tests step a job, and before which all due timers fire.
// Nothing is handled after STOP or FINAL, and before FINAL time runs to its end.
func (t *Task) passBarrier(now time.Time) bool {
	barrier := t.nextBarrier(now)
	if barrier == nil {
		return false
	}
	// The barrier may have come since the turn began. The timers that were due when it was sent must fire.
	t.clock.readWall()
	t.refuseSecondEnd()
	if barrier.Kind != weirpb.Barrier_PERIODIC && !t.lifecycle.phase.waitsForTable() {
		t.finishReplay()
		if barrier.Kind == weirpb.Barrier_SETTLED {
			t.settle(t.clock.Wall)
		}
	}
	if barrier.Kind == weirpb.Barrier_FINAL {
		t.end()
	}
	t.takeCheckpoint(barrier)
	t.lifecycle.passed(barrier.Kind)
	return true
}

// triggered returns the checkpoint that has begun and that the task has yet to take, or nil.
func (t *Task) triggered() *weirpb.Barrier {
	if t.mail.trigger.GetCheckpoint() > t.lastBarrier {
		return t.mail.trigger
	}
	return nil
}

// nextBarrier returns the barrier that has reached the task, or nil. A source's
// barrier comes from the mailbox. Any other task's comes through its channels.
func (t *Task) nextBarrier(now time.Time) *arrival {
	triggered := t.triggered()
	if t.source == nil {
		if triggered != nil || t.lifecycle.phase == held {
			t.inputs.releaseEmptyBatches(now)
		}
		overdue := triggered.GetKind() == weirpb.Barrier_PERIODIC && now.Sub(t.mail.triggeredAt) >= overtakeAfter
		return t.inputs.takeBarrier(now, overdue)
	}
	if triggered == nil {
		return nil
	}
	t.outputs.waitUntil(func() bool { return t.source.ReadyFor(triggered, time.Since(now)) })
	t.clock.time.FollowSource(t.source.Progress()) // A source with no split may not have had a turn to say so.
	return &arrival{Barrier: triggered, first: now}
}

// takeCheckpoint passes a barrier on, and saves what only the loop may read. It leaves the rest to the uploader.
func (t *Task) takeCheckpoint(barrier *arrival) {
	start := time.Now()
	ack := &weirpb.Ack{
		Checkpoint: barrier.Checkpoint, Task: uint32(t.plan.Number), Subtask: uint32(t.index),
		Alignment: durationpb.New(start.Sub(barrier.first)),
	}
	if t.triggered() != nil {
		ack.Delay = durationpb.New(max(barrier.first.Sub(t.mail.triggeredAt), 0))
	}
	t.lastBarrier = barrier.Checkpoint

	// Hooks may emit, so they all run before the barrier goes on or anything is saved.
	shares := make([]*Checkpoint, len(t.operators))
	for i, o := range t.operators {
		// Wait only for this operator's backlog and later ones. An earlier backlog would emit into operators whose hooks have already run.
		t.awaitBacklogs(barrier.Barrier, start, t.outputs.backlogs[len(o.earlierBacklogs):])
		shares[i] = &Checkpoint{barrier: barrier.Barrier, operator: o, saved: &weirpb.OperatorSnapshot{Operator: o.ID}}
		for _, hook := range o.Hooks.Checkpoint {
			t.clock.stampOwnOutput()
			o.call(func() error { return hook(shares[i]) })
		}
	}
	t.outputs.sendBarrier(barrier.Barrier)

	for _, share := range shares {
		share.operator.call(share.saveStates)
		share.operator.Suspects.save(share.saved, ack, t.clock.Wall)
	}
	if t.inputs != nil {
		shares[0].saved.InFlight = t.inputs.saveInFlight(barrier.overtaken)
	}
	frozen := t.freeze(barrier.Barrier)
	ack.Freeze = durationpb.New(time.Since(start))
	t.uploader.start(ack, shares, frozen)
}

// freeze returns a copy of the keyed state that the loop will not change, or nil if the task has none.
func (t *Task) freeze(barrier *weirpb.Barrier) state.Frozen {
	if t.backend == nil {
		return nil
	}
	defer t.meters.headway.beginTransfer(barrier.Checkpoint)()
	frozen, err := t.backend.Freeze(barrier)
	t.supervisor.check(err)
	return frozen
}

// awaitBacklogs waits for as many of the backlogs' records as a barrier of its kind needs. The checkpoint saves the others.
func (t *Task) awaitBacklogs(barrier *weirpb.Barrier, start time.Time, ahead backlogs) {
	switch kind := barrier.Kind; {
	case t.lifecycle.phase.waitsForTable():
	case kind == weirpb.Barrier_FINAL || kind == weirpb.Barrier_SETTLED:
		t.emptyBacklogs(ahead)
	case t.env.OnTrial && t.mail.completed == 0:
		// This checkpoint ends the trial. It could save the calls, but a version whose calls hang must not pass.
		for ahead.waiting() {
			if t.emitOrWait(ahead) {
				t.meters.headway.note(barrier.Checkpoint)
			}
		}
	case kind != weirpb.Barrier_PERIODIC:
		// A stop waits a while for all calls, so that few are made twice.
		for ahead.pinned() || kind == weirpb.Barrier_STOP && ahead.waiting() && time.Since(start) < stopPatience {
			t.emitOrWait(ahead)
		}
	}
}

func (t *Task) emptyBacklogs(some backlogs) {
	for some.waiting() {
		t.emitOrWait(some)
	}
}

// emitOrWait emits what the backlogs have ready, or else waits for a tick at most. It reports whether it emitted.
func (t *Task) emitOrWait(some backlogs) (emitted bool) {
	now := t.beginTurn()
	emitted = some.emit()
	if !emitted {
		t.waitForOutput(now)
	}
	return emitted
}

// end runs time to its end, and then tells each operator that its input has ended.
func (t *Task) end() {
	t.lifecycle.end()
	t.finishReplay()
	t.clock.time.RunOut(t.outputs.progress())
	t.settle(math.MaxInt64)
	t.timers.catchUp()
	for _, o := range t.operators {
		for _, hook := range o.Hooks.End {
			t.clock.stampOwnOutput()
			o.call(hook)
			t.settle(math.MaxInt64)
		}
	}
}

// settle fires all event timers that are due, and the wall timers up to the given time. Then it empties the backlogs.
func (t *Task) settle(wall int64) {
	t.repeat(func() bool {
		fired := t.timers.fireEventTimers() || t.timers.fireWallTimers(wall)
		if fired {
			t.meters.headway.note(t.lastBarrier + 1)
		}
		return fired
	})
	t.emptyBacklogs(t.outputs.backlogs)
}

// finishReplay handles all the records that were restored in flight.
func (t *Task) finishReplay() {
	if t.inputs != nil {
		t.repeat(func() bool { return t.inputs.replaying() && (t.timers.fireEventTimers() || t.inputs.replayBatch()) })
	}
}

// repeat gives one turn after another to a step, until the step finds nothing to do.
func (t *Task) repeat(step func() bool) {
	t.beginTurn()
	for step() {
		t.outputs.flushIfDue()
		t.beginTurn()
	}
}

// refuseSecondEnd fails a new run whose snapshot was taken after an operator's OnEnd hooks had run.
// It comes at the first barrier, when the snapshot's commits are finished and nothing has been read.
func (t *Task) refuseSecondEnd() {
	for _, o := range t.operators {
		if o.Origin.Final && o.Origin.HasOperator && len(o.Hooks.End) > 0 {
			o.Fail(Fatal(errors.New("the snapshot was taken after its OnEnd hooks had run, by `stop --drain` or the end of the input, " +
				"so what they emit would be written twice. The snapshot's output is all committed: pass an earlier one, or start without --from")))
		}
	}
}
