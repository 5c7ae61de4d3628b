package task

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// Checkpoint is one operator's share of a checkpoint that is being taken.
type Checkpoint struct {
	*weirpb.Barrier
	operator *Operator
	saved    *weirpb.OperatorSnapshot
	awaits   []func(context.Context) error
	commits  []newCommit
	then     []func()
}

type newCommit struct {
	*weirpb.Commit
	paths []string
}

// Await adds work that runs in the background and must succeed before the checkpoint can complete.
func (c *Checkpoint) Await(work func(context.Context) error) { c.awaits = append(c.awaits, work) }

// AddCommit adds a commit, to be finished once the checkpoint is complete. The
// local files at paths, in the scratch folder, are taken over and kept with it.
func (c *Checkpoint) AddCommit(data []byte, schema string, paths []string) {
	c.commits = append(c.commits, newCommit{&weirpb.Commit{Checkpoint: c.Checkpoint, Data: data, Schema: schema}, paths})
}

// SetOutputFolder records the folder in which the operator keeps hidden files.
func (c *Checkpoint) SetOutputFolder(folder string) { c.saved.OutputFolder = folder }

// Then adds a call to make in the background once the checkpoint is complete. A crash forgets it.
func (c *Checkpoint) Then(f func()) { c.then = append(c.then, f) }

// checkpoint passes a barrier on, saves what only the task's goroutine may read,
// and leaves the rest to the background.
func (t *Task) checkpoint(barrier *weirpb.Barrier, overtaken []*network.Delivery) {
	start := time.Now()
	ack := &weirpb.Ack{
		Checkpoint: barrier.Checkpoint, Task: uint32(t.Number), Subtask: uint32(t.Index),
		Alignment: durationpb.New(start.Sub(t.inputs.alignStart)),
	}
	if awaited := t.awaited(); awaited != nil {
		ack.Delay = durationpb.New(max(t.inputs.alignStart.Sub(awaited.at), 0))
	}
	t.lastBarrier = barrier.Checkpoint

	// Hooks may emit, so they all run before the barrier goes on or anything is saved.
	shares := make([]*Checkpoint, len(t.operators))
	for i, o := range t.operators {
		t.emptyBacklogsFor(barrier, start, t.backlogsOf(t.operators[i:]))
		shares[i] = &Checkpoint{Barrier: barrier, operator: o, saved: &weirpb.OperatorSnapshot{Operator: o.ID}}
		for _, hook := range o.OnCheckpoint {
			t.StampWithProgress()
			o.Call(func() error { return hook(shares[i]) })
		}
	}
	t.sendBarrier(barrier)

	for _, share := range shares {
		share.operator.Call(share.saveStates)
	}
	shares[0].saved.InFlight = t.saveInFlight(overtaken)
	var frozen state.Frozen
	if t.backend != nil {
		var err error
		end := t.beginTransfer(barrier.Checkpoint)
		frozen, err = t.backend.Freeze(barrier.Checkpoint)
		end()
		if err != nil {
			t.fail(err)
		}
	}
	ack.Freeze = durationpb.New(time.Since(start))
	t.head().Go(func(ctx context.Context) error { return t.upload(ctx, ack, shares, frozen) })
}

func (c *Checkpoint) saveStates() error {
	for _, s := range c.operator.States {
		saved, err := s.Save()
		if err != nil {
			return fmt.Errorf("save state %q: %w", s.Name, err)
		}
		saved.Name = s.Name
		c.saved.States = append(c.saved.States, saved)
	}
	if c.operator.OnSaved != nil {
		c.operator.OnSaved(c)
	}
	return nil
}

// upload stores the task's part of a checkpoint, and acknowledges it.
func (t *Task) upload(ctx context.Context, ack *weirpb.Ack, shares []*Checkpoint, frozen state.Frozen) error {
	start := time.Now()
	var group errgroup.Group
	if frozen != nil {
		group.Go(func() error {
			defer t.beginTransfer(ack.Checkpoint)()
			// Encoding may call the user's marshalers.
			return t.blame(t.head(), Protect(func() (err error) {
				shares[0].saved.Keyed, ack.UploadedBytes, err = frozen.Upload(ctx)
				return err
			}))
		})
	}
	for i, share := range shares {
		group.Go(func() error {
			return t.blame(share.operator, Protect(func() error { return share.prepare(ctx, t.fileName(ack.Checkpoint, fmt.Sprint("staged-", i))) }))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	part := &weirpb.Part{Subtask: uint32(t.Index)}
	for _, share := range shares {
		share.saved.Commits = t.commits.add(share)
		part.Operators = append(part.Operators, share.saved)
		for _, commit := range share.saved.Commits {
			// Staged output that is lost here too has no other source, and its commit will say so.
			if _, err := t.Copies.Reuse(ctx, commit.Files...); err != nil {
				return err
			}
		}
	}
	name := t.fileName(ack.Checkpoint, "part")
	err := retry.Do(ctx, t.Troubles, retry.Call{Kind: weirpb.Trouble_STORAGE, Action: "upload", Position: name}, func(ctx context.Context) (err error) {
		ack.Part, err = checkpoint.WritePart(ctx, t.Storage, name, part)
		return err
	})
	if err != nil {
		return err
	}

	files := append(checkpoint.FilesOf(part), ack.Part)
	t.meters.files.Store(&files)
	ack.Needs = coordinator.NeedsOf(files)
	for _, f := range files {
		ack.StateBytes += f.Size
	}
	ack.UploadedBytes += ack.Part.Size
	t.meters.uploaded.Store(ack.UploadedBytes)
	ack.Upload = durationpb.New(time.Since(start))
	t.Report(t, &weirpb.Event{Event: &weirpb.Event_Ack{Ack: ack}})
	return nil
}

// prepare waits for the operator's background work, and uploads the files of its commits.
func (c *Checkpoint) prepare(ctx context.Context, prefix string) error {
	for _, work := range c.awaits {
		if err := c.operator.Retry(ctx, "checkpoint", work); err != nil {
			return err
		}
	}
	defer c.operator.beginTransfer(c.Checkpoint)()
	for i, commit := range c.commits {
		for j, path := range commit.paths {
			f, err := c.operator.Copies.Upload(ctx, fmt.Sprintf("%s-%d-%d", prefix, i, j), path)
			if err != nil {
				return err
			}
			commit.Files = append(commit.Files, f)
		}
	}
	return nil
}

// blame reports an error from the background as the operator's, and returns it.
func (t *Task) blame(o *Operator, err error) error {
	if err != nil {
		t.report(o, "", err)
	}
	return err
}

// name is unique to the task and subtask within an attempt.
func (t *Task) name() string { return fmt.Sprintf("task%d-%d", t.Number, t.Index) }

func (t *Task) fileName(id uint64, kind string) string {
	return checkpoint.FileName(id, t.Attempt, t.name()+"-"+kind)
}

// Files returns the files of the latest part that the task uploaded, and the part itself.
func (t *Task) Files() []*weirpb.File {
	if files := t.meters.files.Load(); files != nil {
		return slices.Clone(*files)
	}
	return nil
}

// StateUploaded returns how many bytes of state all tasks of this subtask uploaded for their latest checkpoint.
func (t *Task) StateUploaded() (bytes int64) {
	for _, other := range t.slot {
		bytes += other.meters.uploaded.Load()
	}
	return bytes
}
