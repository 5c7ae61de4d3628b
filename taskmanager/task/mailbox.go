package task

import (
	"sync"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Mailbox is how other goroutines get the attention of a task's loop. Its exported methods are safe to call from any goroutine.
//
// It has one place for each kind of message, and a new message replaces the last of its kind.
// Only reads queue, up to a limit. So it never grows, and a sender never waits for a task that is stuck.
type Mailbox struct {
	// interrupted is the one flag that the loop reads after each record.
	interrupted atomic.Bool
	wake        chan struct{}

	mu   sync.Mutex
	mail mail

	// Only the loop sets the alarm.
	alarm   *time.Timer
	alarmAt time.Time
}

// mail is all that a task has been told.
type mail struct {
	// trigger is the latest checkpoint that has begun, or nil. It was posted at triggeredAt.
	trigger     *weirpb.Barrier
	triggeredAt time.Time
	// completed is the latest checkpoint of this attempt that is complete, or zero.
	completed uint64
	// pause says that sources must not read, and suspend that no task may take input.
	pause, suspend bool
	// tablesLoaded counts the first loads that are in, of those that the task is held for.
	tablesLoaded int
	// tick asks for housekeeping. Unlike the rest, it is cleared when it is read.
	tick bool
	// reads wait for the loop to take them. They do not replace each other, so a read past maxQueuedReads is refused.
	reads []*read
}

func newMailbox() *Mailbox { return &Mailbox{wake: make(chan struct{}, 1)} }

// Wake makes the loop look for work, if it is waiting.
func (m *Mailbox) Wake() { signal(m.wake) }

// Interrupt makes the loop start a new turn after the current record.
func (m *Mailbox) Interrupt() {
	m.interrupted.Store(true)
	m.Wake()
}

// Interrupted reports whether a run of records or timers must return to the loop.
func (m *Mailbox) Interrupted() bool { return m.interrupted.Load() }

// post changes the mail, and has the loop read it after the current record.
func (m *Mailbox) post(change func(*mail)) {
	m.mu.Lock()
	change(&m.mail)
	m.mu.Unlock()
	m.Interrupt()
}

// read returns the mail. It clears the interrupt first, so that a later post is never missed.
func (m *Mailbox) read() mail {
	m.interrupted.Store(false)
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.mail
	m.mail.tick = false
	return current
}

// wait blocks the loop until it is woken.
func (m *Mailbox) wait() { <-m.wake }

// setAlarm interrupts the loop after d at the latest.
func (m *Mailbox) setAlarm(now time.Time, d time.Duration) {
	at := now.Add(d)
	switch {
	case m.alarm == nil:
		m.alarm, m.alarmAt = time.AfterFunc(d, m.Interrupt), at
	case !m.alarmAt.After(now) || at.Before(m.alarmAt):
		m.alarmAt = at
		m.alarm.Reset(d)
	}
}

func (m *Mailbox) stopAlarm() {
	if m.alarm != nil {
		m.alarm.Stop()
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Trigger says that a checkpoint has begun. A source starts the barrier on its way. Any
// other task gets the barrier through its gate, perhaps even before this call.
func (t *Task) Trigger(barrier *weirpb.Barrier) {
	t.mailbox.post(func(m *mail) { m.trigger, m.triggeredAt = barrier, time.Now() })
}

// Complete says that a checkpoint is complete, so that its output may be committed.
func (t *Task) Complete(checkpoint uint64) {
	t.mailbox.post(func(m *mail) { m.completed = checkpoint })
	t.committer.complete(checkpoint)
}

// Pause stops or resumes a source. A paused source still passes barriers.
func (t *Task) Pause(pause bool) { t.mailbox.post(func(m *mail) { m.pause = pause }) }

// Suspend stops or resumes any task's input. A suspended task passes barriers as one that is out of credit does.
func (t *Task) Suspend(suspend bool) { t.mailbox.post(func(m *mail) { m.suspend = suspend }) }

// Tick gives the task a turn for housekeeping. Call it every [eventtime.TickInterval].
func (t *Task) Tick() { t.mailbox.post(func(m *mail) { m.tick = true }) }
