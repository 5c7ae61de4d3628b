package task

import (
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// TickInterval is how often Tick must be called.
const TickInterval = 200 * time.Millisecond

// mail is what other goroutines have told the task. Only the latest of each kind matters.
type mail struct {
	trigger  atomic.Pointer[trigger]
	complete atomic.Uint64
	paused   atomic.Bool
	ticked   atomic.Bool
}

type trigger struct {
	*weirpb.Barrier
	at time.Time
}

// Trigger says that a checkpoint has begun. A source starts its barrier. Any
// other task gets the barrier through its gate, perhaps even before this call.
func (t *Task) Trigger(barrier *weirpb.Barrier) {
	t.mail.trigger.Store(&trigger{barrier, time.Now()})
	t.Interrupt()
}

// Complete says that a checkpoint is complete, so that its output may be committed.
func (t *Task) Complete(checkpoint uint64) {
	t.mail.complete.Store(checkpoint)
	signal(t.commits.wake)
	t.Wake()
}

// Pause stops or resumes a source. It still passes barriers.
func (t *Task) Pause(paused bool) {
	t.mail.paused.Store(paused)
	t.Interrupt()
}

// Tick gives the task a turn for housekeeping.
func (t *Task) Tick() {
	t.mail.ticked.Store(true)
	t.Interrupt()
}

// awaited returns the checkpoint that has begun and that the task has yet to take, or nil.
func (t *Task) awaited() *trigger {
	if trigger := t.mail.trigger.Load(); trigger != nil && trigger.Checkpoint > t.lastBarrier {
		return trigger
	}
	return nil
}
