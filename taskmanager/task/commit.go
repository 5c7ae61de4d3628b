package task

import (
	"context"
	"fmt"
	"slices"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/internal/retry"
)

// Commit is output that a complete checkpoint has promised.
type Commit struct {
	*weirpb.Commit
	// Restored says that another attempt prepared it, and may have finished it.
	Restored bool
	operator *Operator
	copies   *copies.Cache
}

// Fetch returns the local path of one of the commit's files.
func (c Commit) Fetch(ctx context.Context, i int) (string, error) {
	return c.copies.Fetch(ctx, c.Files[i])
}

// NoteHeadway says that a piece of the commit is finished.
func (c Commit) NoteHeadway() {
	if c.Restored {
		c.operator.noteHeadway(0)
	} else {
		c.operator.noteHeadway(c.Checkpoint)
	}
}

// commitLog holds the commits that are not known to be finished, oldest first.
// Every snapshot holds them all, so closing a task loses none.
type commitLog struct {
	wake chan struct{}

	mu      sync.Mutex
	pending []Commit
	then    []afterCheckpoint
}

type afterCheckpoint struct {
	checkpoint uint64
	call       func()
}

// add appends an operator's new commits, and returns all of its unfinished ones.
func (l *commitLog) add(share *Checkpoint) []*weirpb.Commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, call := range share.then {
		l.then = append(l.then, afterCheckpoint{share.Checkpoint, call})
	}
	for _, c := range share.commits {
		l.pending = append(l.pending, Commit{Commit: c.Commit, operator: share.operator, copies: share.operator.Copies})
	}
	var unfinished []*weirpb.Commit
	for _, c := range l.pending {
		if c.operator == share.operator {
			unfinished = append(unfinished, c.Commit)
		}
	}
	return unfinished
}

// next returns the oldest commit, if its checkpoint is complete.
func (l *commitLog) next(complete uint64) (Commit, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 || !l.pending[0].Restored && l.pending[0].Checkpoint > complete {
		return Commit{}, false
	}
	return l.pending[0], true
}

func (l *commitLog) finished() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = slices.Delete(l.pending, 0, 1)
}

// calls removes and returns the calls whose checkpoint is complete.
func (l *commitLog) calls(complete uint64) (due []func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.then) > 0 && l.then[0].checkpoint <= complete {
		due, l.then = append(due, l.then[0].call), l.then[1:]
	}
	return due
}

// commitLoop finishes what was restored, and then the commits of each checkpoint as it completes.
func (t *Task) commitLoop(ctx context.Context) error {
	// What earlier attempts left behind may be swept once no subtask can still
	// need it, and a checkpoint starts only when all have finished what they restored.
	var sweepBefore uint32
	if t.Restore.final() {
		sweepBefore = t.Restore.Snapshot.Manifest.Attempt
	}
	for complete, swept := uint64(0), false; ; {
		if err := t.commit(ctx, complete); err != nil {
			return err
		}
		if complete > 0 && !swept {
			sweepBefore, swept = t.Attempt, true
		}
		if err := t.sweep(ctx, sweepBefore); err != nil {
			return err
		}
		sweepBefore = 0
		t.Report(t, &weirpb.Event{Event: &weirpb.Event_Committed{Committed: complete}})

		for done := complete; complete == done; complete = t.mail.complete.Load() {
			select {
			case <-t.commits.wake:
			case <-ctx.Done():
				return nil
			}
		}
	}
}

func (t *Task) commit(ctx context.Context, complete uint64) error {
	for c, ok := t.commits.next(complete); ok; c, ok = t.commits.next(complete) {
		err := Protect(func() error {
			return c.operator.RetryCall(ctx, retry.Commit(c.Checkpoint), func(ctx context.Context) error {
				return c.operator.Commit(ctx, c)
			})
		})
		if err != nil {
			return t.blame(c.operator, fmt.Errorf("commit checkpoint %d: %w", c.Checkpoint, err))
		}
		t.commits.finished()
		c.NoteHeadway()
	}
	for _, call := range t.commits.calls(complete) {
		call()
	}
	return nil
}

func (t *Task) sweep(ctx context.Context, before uint32) error {
	if before == 0 {
		return nil
	}
	for _, o := range t.operators {
		for _, hook := range o.OnSweep {
			err := o.Retry(ctx, "sweep", func(ctx context.Context) error { return hook(ctx, before) })
			if err != nil {
				return t.blame(o, fmt.Errorf("sweep: %w", err))
			}
		}
	}
	return nil
}
