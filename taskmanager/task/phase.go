package task

import weirpb "github.com/weirstream/weir/api/proto"

// phase says what a task may do. A task passes barriers in every phase but the first and the last two.
//
//	starting ─▶ held ─▶ loading ─▶ awaitingFirstCheckpoint ─▶ running ◀─▶ paused or suspended
//	            any of those six ─▶ ending ─▶ stopped, or straight to stopped
//
// A task skips the phases that do not apply to it, so most go from starting to running.
type phase int

const (
	// starting is a task that restores its state and opens its operators.
	starting phase = iota
	// held is a task that emits nothing, because a broadcast table further down the job is not loaded yet. See plan.FirstLoad.
	held
	// loading is a task that takes only the updates of its broadcast tables, because one of them is not loaded yet.
	loading
	// awaitingFirstCheckpoint is a source of a new run. It reads nothing until a checkpoint has made its starting positions safe.
	awaitingFirstCheckpoint
	// running is a task that handles records and fires timers.
	running
	// paused is a source that reads nothing, because a sink has all the uncommitted output that it may keep.
	paused
	// suspended is a task that takes no input, because a sink of its worker has that much and no leader can pause the sources.
	suspended
	// ending is a task that has met the job's last barrier. It fires all its timers and runs its OnEnd hooks.
	ending
	// stopped is a task that has taken its last checkpoint. It reads, fires and emits nothing more, and only its commits go on.
	stopped
)

func (p phase) String() string {
	return [...]string{"starting", "held", "loading", "awaiting the first checkpoint", "running", "paused", "suspended", "ending", "stopped"}[p]
}

// waitsForTable reports whether a task's operators must emit nothing that a barrier would otherwise bring out.
func (p phase) waitsForTable() bool { return p == held || p == loading }

// lifecycle decides a task's phase from what has happened to it. It only computes.
type lifecycle struct {
	phase phase

	isSource, newRun bool
	// tablesAhead counts the tables that the task is held for. ownTables counts its own that are loaded first, and are not loaded yet.
	tablesAhead, ownTables int
	// mail is the latest that the task has heard.
	mail mail
}

// open ends the starting phase. If the run has ended, the task has only its last commits to make.
func (l *lifecycle) open(runHasEnded bool) {
	l.phase = running
	if runHasEnded {
		l.phase = stopped
	}
	l.update()
}

// hear takes in what the mailbox says.
func (l *lifecycle) hear(m mail) {
	l.mail = m
	l.update()
}

// ownTableLoaded notes that the first load of one of the task's tables is in.
func (l *lifecycle) ownTableLoaded() {
	l.ownTables--
	l.update()
}

// end notes that the job's last barrier has come.
func (l *lifecycle) end() { l.phase = ending }

// passed notes that the task has taken a checkpoint.
func (l *lifecycle) passed(kind weirpb.Barrier_Kind) {
	if isLast(kind) {
		l.phase = stopped
	}
}

// isLast reports whether a task handles nothing after a barrier of this kind.
func isLast(kind weirpb.Barrier_Kind) bool {
	return kind == weirpb.Barrier_STOP || kind == weirpb.Barrier_FINAL
}

func (l *lifecycle) update() {
	switch {
	case l.phase == starting || l.phase == ending || l.phase == stopped:
	case l.mail.tablesLoaded < l.tablesAhead:
		l.phase = held
	case l.ownTables > 0:
		l.phase = loading
	case l.isSource && l.newRun && l.mail.completed == 0:
		l.phase = awaitingFirstCheckpoint
	case l.mail.suspend:
		l.phase = suspended
	case l.isSource && l.mail.pause:
		l.phase = paused
	default:
		l.phase = running
	}
}
