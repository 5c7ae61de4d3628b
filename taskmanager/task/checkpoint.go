package task

import (
	"context"
	"fmt"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Checkpoint is one operator's share of a checkpoint that is being taken. The loop fills it in, and then hands it to the uploader.
type Checkpoint struct {
	barrier  *weirpb.Barrier
	operator *Operator
	saved    *weirpb.OperatorSnapshot
	awaits   []func(context.Context) error
	commits  []newCommit
	then     []func()
}

// newCommit is a commit whose files are still to be uploaded from local paths.
type newCommit struct {
	*weirpb.Commit
	paths []string
}

// ID returns the checkpoint's number.
func (c *Checkpoint) ID() uint64 { return c.barrier.Checkpoint }

// Periodic reports whether the checkpoint is one of those that the job takes by itself as it runs.
func (c *Checkpoint) Periodic() bool { return c.barrier.Kind == weirpb.Barrier_PERIODIC }

// Savepoint reports whether the checkpoint is a savepoint, as a job's last checkpoint is too.
func (c *Checkpoint) Savepoint() bool { return c.barrier.Kind == weirpb.Barrier_ALIGNED || c.Last() }

// Last reports whether the task handles nothing after this checkpoint.
func (c *Checkpoint) Last() bool { return isLast(c.barrier.Kind) }

// Final reports whether the job's input has ended with this checkpoint.
func (c *Checkpoint) Final() bool { return c.barrier.Kind == weirpb.Barrier_FINAL }

// Await adds work that runs in the background, and must succeed before the checkpoint can complete.
func (c *Checkpoint) Await(work func(context.Context) error) { c.awaits = append(c.awaits, work) }

// AddCommit adds a commit, to be finished once the checkpoint is complete. The checkpoint
// takes over the local files at paths, which are in the scratch folder, and keeps them with the commit.
func (c *Checkpoint) AddCommit(data []byte, schema string, paths []string) {
	c.commits = append(c.commits, newCommit{&weirpb.Commit{Checkpoint: c.ID(), Data: data, Schema: schema}, paths})
}

// SetOutputFolder records the folder in which the operator keeps hidden files.
func (c *Checkpoint) SetOutputFolder(folder string) { c.saved.OutputFolder = folder }

// Then adds a call to make in the background once the checkpoint is complete. A crash forgets the call.
func (c *Checkpoint) Then(f func()) { c.then = append(c.then, f) }

func (c *Checkpoint) saveStates() error {
	for _, s := range c.operator.Parts.States {
		saved, err := s.Save()
		if err != nil {
			return fmt.Errorf("save state %q: %w", s.Name, err)
		}
		saved.Name = s.Name
		c.saved.States = append(c.saved.States, saved)
	}
	if hook := c.operator.Hooks.Saved; hook != nil {
		hook(c)
	}
	return nil
}
