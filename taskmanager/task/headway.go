package task

import (
	"sync"
	"sync/atomic"
)

// restoredCheckpoint stands for the checkpoint that the attempt started from.
const restoredCheckpoint = 0

// headway is the evidence that a task is getting on with work that takes as long as the job is large:
// restoring and uploading state, committing output, and firing timers in a drain. Any goroutine may use it.
//
// An operation such as an upgrade waits for a task that makes headway, and gives up on one that
// does not. Time in the user's code is never headway, since that code may be blocked.
type headway struct {
	mu sync.Mutex
	// finished is the oldest checkpoint for which a piece of work was finished since the last report.
	finished *uint64
	// transfers counts the restores and uploads under way. They are all for the checkpoint in transferring.
	transfers    int
	transferring uint64

	// A restore calls the user's migration functions. These count the calls that have
	// begun and ended, and endedAtReport is how many had ended at the last report.
	begun, ended  atomic.Uint64
	endedAtReport uint64
}

// note says that a piece of work for a checkpoint is finished.
func (h *headway) note(checkpoint uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.finished == nil || checkpoint < *h.finished {
		h.finished = &checkpoint
	}
}

// beginTransfer says that a checkpoint's state is being restored or uploaded, until end is called.
func (h *headway) beginTransfer(checkpoint uint64) (end func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.transfers++
	h.transferring = checkpoint
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.transfers--
	}
}

// report returns the oldest checkpoint that the task has made headway on since the last report, or nil.
// retrying says that some call is being retried, in which case a transfer may never end.
func (h *headway) report(retrying bool) *uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := h.ended.Load()
	stuckInMigration := ended == h.endedAtReport && h.begun.Load() > ended
	oldest := h.finished
	h.finished, h.endedAtReport = nil, ended
	if oldest == nil && h.transfers > 0 && !stuckInMigration && !retrying {
		return new(h.transferring)
	}
	return oldest
}

// Migrate calls one of the user's migration functions. A restore that stays in one call makes no headway.
func (o *Operator) Migrate(call func()) {
	o.meters.headway.begun.Add(1)
	defer o.meters.headway.ended.Add(1)
	call()
}
