package task

import (
	"sync"
	"sync/atomic"
)

// headway tells the JobManager of work that takes as long as the job is large:
// loading and uploading state, committing output, and firing timers in a drain.
// An operation waits for a task that makes headway, and gives up on one that
// does not. Time in the user's code is never headway, since that code may be blocked.
type headway struct {
	mu sync.Mutex
	// finished is the oldest checkpoint that a piece of work was finished for since the last report.
	finished *uint64
	// transfers counts the loads and uploads under way, which are all for the checkpoint in transferring.
	transfers    int
	transferring uint64

	// A load calls migration functions. These count the calls that have begun and
	// ended, and endedAtReport is how many had ended at the last report.
	begun, ended  atomic.Uint64
	endedAtReport uint64
}

// noteHeadway says that a piece of work for a checkpoint is finished. Any goroutine may call it.
func (t *Task) noteHeadway(checkpoint uint64) {
	h := &t.meters.headway
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.finished == nil || checkpoint < *h.finished {
		h.finished = &checkpoint
	}
}

// beginTransfer says that state is being loaded or uploaded, until end is called. The restored checkpoint is zero.
func (t *Task) beginTransfer(checkpoint uint64) (end func()) {
	h := &t.meters.headway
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

// Migrate calls one of the user's migration functions. A load that stays in one call makes no headway.
func (t *Task) Migrate(call func()) {
	t.meters.headway.begun.Add(1)
	defer t.meters.headway.ended.Add(1)
	call()
}

// reportHeadway returns the oldest checkpoint that the task has made headway on since the last call, or nil.
func (t *Task) reportHeadway() *uint64 {
	h := &t.meters.headway
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := h.ended.Load()
	inOneCall := ended == h.endedAtReport && h.begun.Load() > ended
	oldest := h.finished
	h.finished, h.endedAtReport = nil, ended
	// A transfer that is being retried may never end.
	if oldest == nil && h.transfers > 0 && !inOneCall && len(t.Troubles.List()) == 0 {
		return new(h.transferring)
	}
	return oldest
}
