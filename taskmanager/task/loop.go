package task

import (
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

// Source is the head of a chain that reads from outside the job. The loop calls its methods.
type Source interface {
	// Open finds the starting positions, so that the first checkpoint holds them.
	Open() error
	// Step emits some records, until the task is interrupted. It reports whether
	// it did anything, and never waits: the source wakes the task when it has more.
	Step(now time.Time) bool
	// Progress returns how far the source has come.
	Progress() eventtime.Progress
	// ReadyFor reports whether a barrier that has waited so long may pass. If it may not, the source
	// must first look for splits. It wakes the task when it has, and emits nothing meanwhile.
	ReadyFor(barrier *weirpb.Barrier, waited time.Duration) bool
}

// loop gives each kind of work its turn, until the task's goroutine is ended.
func (t *Task) loop() {
	for {
		now := t.beginTurn()
		t.answerReads(now)
		switch {
		case t.lifecycle.phase == stopped:
			t.mailbox.wait()
		case t.passBarrier(now): // A barrier comes first, since it needs no credit.
		case t.lifecycle.phase == held || t.lifecycle.phase == suspended || t.outputs.outOfCredit():
			t.waitForOutput(now)
		default:
			t.work(now)
		}
	}
}

// beginTurn reads the mailbox and the clocks, and returns the time.
func (t *Task) beginTurn() time.Time {
	t.mail = t.mailbox.read()
	t.supervisor.exitIfStopping()
	t.lifecycle.hear(t.mail)
	t.clock.readWall()
	if t.mail.tick && t.lifecycle.phase != stopped {
		t.tick()
	}
	return time.Now()
}

// work emits the results that backlogs have ready, and then handles some input. It waits if there is neither.
func (t *Task) work(now time.Time) {
	emitted := t.outputs.backlogs.emit()
	full := t.outputs.backlogs.full()
	handled := !full && t.handleInput(now)
	switch {
	case emitted || handled:
		t.outputs.flushIfDue()
	case full:
		t.waitForOutput(now)
	default:
		t.waitForInput(now)
	}
}

// handleInput handles some records or timers, and reports whether there were any.
func (t *Task) handleInput(now time.Time) bool {
	if t.source != nil {
		return t.lifecycle.phase == running && t.readSource(now)
	}
	// No record may see a watermark whose timers have not fired. Wall timers
	// only take turns with records, since some of them may always be due.
	if t.timers.fireEventTimers() {
		return true
	}
	fired := t.timers.fireWallTimers(t.clock.Wall)
	return t.inputs.handleBatch(now, t.lifecycle.phase == loading) || fired
}

func (t *Task) readSource(now time.Time) bool {
	worked := t.source.Step(now)
	progress := t.source.Progress()
	t.clock.time.FollowSource(progress)
	if progress.Activity == eventtime.Ended && !t.drained {
		t.drained = true
		t.supervisor.report(&weirpb.Event{Event: &weirpb.Event_Drained{Drained: &weirpb.Drained{}}})
	}
	return worked
}

// waitForOutput rests while the task waits for what comes after it: credit, a table, or the answer to a call.
func (t *Task) waitForOutput(now time.Time) {
	t.outputs.flush(now, true)
	t.mailbox.wait()
	t.meters.backpressured.Add(int64(time.Since(now)))
}

// waitForInput rests while the task has nothing to do.
func (t *Task) waitForInput(now time.Time) {
	if limit := min(t.outputs.flushWhenIdle(now, t.source != nil), t.timers.untilWallTimer()); limit < eventtime.TickInterval {
		t.mailbox.setAlarm(now, limit)
	}
	t.mailbox.wait()
	t.meters.idle.Add(int64(time.Since(now)))
}
