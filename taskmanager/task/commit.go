package task

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/internal/retry"
)

// Commit is output that a complete checkpoint has promised.
type Commit struct {
	*weirpb.Commit
	// Restored says that another attempt prepared the commit, and may have finished it.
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
		c.operator.meters.headway.note(restoredCheckpoint)
	} else {
		c.operator.meters.headway.note(c.Checkpoint)
	}
}

// committer finishes a task's commits in order, on a goroutine of its own, each once its checkpoint is complete.
// Every checkpoint saves all the commits that are not known to be finished, so a task that is closed loses none.
type committer struct {
	supervisor *supervisor
	// completed is the latest checkpoint of this attempt that is complete.
	completed atomic.Uint64
	wake      chan struct{}

	mu sync.Mutex
	// pending holds the unfinished commits, and then the calls of [Checkpoint.Then]. Both have the oldest first.
	pending []Commit
	then    []afterCheckpoint
}

type afterCheckpoint struct {
	checkpoint uint64
	call       func()
}

func newCommitter(supervisor *supervisor) *committer {
	return &committer{supervisor: supervisor, wake: make(chan struct{}, 1)}
}

// add queues an operator's new commits, and returns all of its unfinished ones.
func (c *committer) add(share *Checkpoint, copies *copies.Cache) []*weirpb.Commit {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range share.then {
		c.then = append(c.then, afterCheckpoint{share.ID(), call})
	}
	for _, commit := range share.commits {
		c.pending = append(c.pending, Commit{Commit: commit.Commit, operator: share.operator, copies: copies})
	}
	var unfinished []*weirpb.Commit
	for _, commit := range c.pending {
		if commit.operator == share.operator {
			unfinished = append(unfinished, commit.Commit)
		}
	}
	return unfinished
}

// complete lets the commits up to a checkpoint be made.
func (c *committer) complete(checkpoint uint64) {
	c.completed.Store(checkpoint)
	signal(c.wake)
}

// run finishes the restored commits, and then those of each checkpoint as it completes.
//
// It also has the operators sweep away what crashed attempts prepared and never committed: the attempts before sweepNow
// at once, and those before this attempt after its first checkpoint. No subtask can still need their
// leftovers by then, since a checkpoint begins only when all subtasks have finished their restored commits.
func (c *committer) run(ctx context.Context, operators []*Operator, sweepNow, attempt uint32) error {
	var completed uint64
	for sweepBefore := sweepNow; ctx.Err() == nil; {
		if err := c.commitUpTo(ctx, completed); err != nil {
			return err
		}
		if err := sweep(ctx, operators, sweepBefore); err != nil {
			return err
		}
		c.supervisor.report(&weirpb.Event{Event: &weirpb.Event_Committed{Committed: completed}})

		sweepBefore = 0
		if completed == 0 {
			sweepBefore = attempt
		}
		completed = c.awaitCheckpointAfter(ctx, completed)
	}
	return nil
}

// awaitCheckpointAfter returns the latest complete checkpoint once that is a later one, or when ctx ends.
func (c *committer) awaitCheckpointAfter(ctx context.Context, done uint64) uint64 {
	for c.completed.Load() == done && ctx.Err() == nil {
		select {
		case <-c.wake:
		case <-ctx.Done():
		}
	}
	return c.completed.Load()
}

func (c *committer) commitUpTo(ctx context.Context, completed uint64) error {
	for commit, ok := c.oldest(completed); ok; commit, ok = c.oldest(completed) {
		o := commit.operator
		err := Protect(func() error {
			return o.RetryCall(ctx, retry.Commit(commit.Checkpoint), func(ctx context.Context) error { return o.Hooks.Commit(ctx, commit) })
		})
		if err != nil {
			return o.blame(fmt.Errorf("commit checkpoint %d: %w", commit.Checkpoint, err))
		}
		c.dropOldest()
		commit.NoteHeadway()
	}
	for _, call := range c.takeCalls(completed) {
		call()
	}
	return nil
}

// oldest returns the oldest unfinished commit, if its checkpoint is complete.
func (c *committer) oldest(completed uint64) (Commit, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) == 0 || !c.pending[0].Restored && c.pending[0].Checkpoint > completed {
		return Commit{}, false
	}
	return c.pending[0], true
}

func (c *committer) dropOldest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = slices.Delete(c.pending, 0, 1)
}

// takeCalls removes and returns the calls whose checkpoint is complete.
func (c *committer) takeCalls(completed uint64) (due []func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.then) > 0 && c.then[0].checkpoint <= completed {
		due, c.then = append(due, c.then[0].call), c.then[1:]
	}
	return due
}

func sweep(ctx context.Context, operators []*Operator, before uint32) error {
	if before == 0 {
		return nil
	}
	for _, o := range operators {
		for _, hook := range o.Hooks.Sweep {
			err := o.Retry(ctx, "sweep", func(ctx context.Context) error { return hook(ctx, before) })
			if err != nil {
				return o.blame(fmt.Errorf("sweep: %w", err))
			}
		}
	}
	return nil
}
