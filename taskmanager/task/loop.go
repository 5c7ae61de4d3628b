package task

import (
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

// Source is the head of a chain that reads from outside the job.
type Source interface {
	// Open finds the starting positions, so that the first checkpoint holds them.
	Open() error
	// Listed reports whether the source knows its splits yet. It wakes the task when it does.
	Listed() bool
	// Meet says that a barrier is about to pass.
	Meet(*weirpb.Barrier)
	// Sure reports whether the source has nothing to look up before a barrier passes. It wakes the task when it is.
	Sure() bool
	// Step emits some records, until the task is interrupted. It reports whether
	// it did anything, and never waits: the source wakes the task when it has more.
	Step(now time.Time) bool
	// Progress returns how far the source has come.
	Progress() network.Progress
}

// SetSource makes the task a source.
func (t *Task) SetSource(source Source) { t.source = source }

// loop gives each kind of work its turn, for ever. Barriers come first, and need no credit.
func (t *Task) loop() {
	for {
		now := t.attend()
		switch {
		case t.stopped:
			<-t.wake
		case t.passBarrier(now):
		case t.held() || t.outputs.spent():
			t.rest(now, true)
		default:
			emitted := t.backlogs.emit()
			if full := t.backlogs.full(); (full || !t.work(now)) && !emitted {
				t.rest(now, full)
			} else {
				t.flushIfDue()
			}
		}
	}
}

// attend starts a turn. It does what the task was interrupted for, and returns the time.
func (t *Task) attend() time.Time {
	t.interrupted.Store(false)
	t.checkAlive()
	t.Clock.Wall = t.Now().UnixMicro()
	if t.mail.ticked.Swap(false) {
		t.tick()
	}
	return time.Now()
}

// work handles some records or timers, and reports whether there were any.
func (t *Task) work(now time.Time) bool {
	if t.source != nil {
		return t.read(now)
	}
	// No record may see a watermark that the timers have not reached. Wall timers
	// only take turns with records, since they may always be due.
	if t.fireEventTimers() {
		return true
	}
	fired := t.fireWallTimers(t.Clock.Wall)
	return t.takeInput(now) || fired
}

func (t *Task) read(now time.Time) bool {
	// A new run reads nothing until its starting positions are safe.
	starting := !t.Restore.SameRun && t.mail.complete.Load() == 0
	if starting || t.mail.paused.Load() {
		return false
	}
	worked := t.source.Step(now)
	t.time.progress = t.endingAtFinal(t.source.Progress())
	if !t.drained && t.source.Progress().Activity == network.Ended {
		t.drained = true
		t.Report(t, &weirpb.Event{Event: &weirpb.Event_Drained{Drained: &weirpb.Drained{}}})
	}
	return worked
}

// rest waits until there may be something to do. blocked says whether the task
// waits for what comes after it, rather than for input.
func (t *Task) rest(now time.Time, blocked bool) {
	limit, meter := TickInterval, &t.meters.backpressured
	if blocked {
		t.flush(now, true)
	} else {
		limit, meter = min(t.flushWhenIdle(now), t.untilWallTimer()), &t.meters.idle
	}
	if limit < TickInterval {
		t.setAlarm(now, limit)
	}
	<-t.wake
	meter.Add(int64(time.Since(now)))
}

// WaitUntil blocks the task in the middle of a record until done reports true.
// Whatever changes its answer must wake the task.
func (t *Task) WaitUntil(done func() bool) {
	start := time.Now()
	t.flush(start, true)
	for t.checkAlive(); !done(); t.checkAlive() {
		<-t.wake
		now := time.Now()
		t.meters.backpressured.Add(int64(now.Sub(start)))
		start = now
	}
	t.Interrupt() // A wake-up that was meant for the loop may have been used here.
}

// setAlarm interrupts the task after d at the latest.
func (t *Task) setAlarm(now time.Time, d time.Duration) {
	if at := now.Add(d); !t.alarmAt.After(now) || at.Before(t.alarmAt) {
		t.alarmAt = at
		t.alarm.Reset(d)
	}
}
