package task

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/state"
)

// uploader stores a task's part of each checkpoint, in the background, and acknowledges it to the JobManager.
type uploader struct {
	// name is unique to the task and subtask within an attempt.
	name    string
	attempt uint32
	storage storage.Storage
	copies  *copies.Cache

	supervisor *supervisor
	committer  *committer
	meters     *meters

	// files is what the latest part needs, and uploaded how many bytes of state it added to storage.
	files    atomic.Pointer[[]*weirpb.File]
	uploaded atomic.Int64
}

// start takes over the operators' shares of a checkpoint, and the frozen keyed state, which may be nil.
func (u *uploader) start(ack *weirpb.Ack, shares []*Checkpoint, frozen state.Frozen) {
	shares[0].operator.Go(func(ctx context.Context) error {
		start := time.Now()
		if err := u.uploadFiles(ctx, ack, shares, frozen); err != nil {
			return err
		}
		if err := u.uploadPart(ctx, ack, shares); err != nil {
			return err
		}
		ack.Upload = durationpb.New(time.Since(start))
		u.supervisor.report(&weirpb.Event{Event: &weirpb.Event_Ack{Ack: ack}})
		return nil
	})
}

// uploadFiles stores the keyed state and each operator's staged output, side by side.
func (u *uploader) uploadFiles(ctx context.Context, ack *weirpb.Ack, shares []*Checkpoint, frozen state.Frozen) error {
	var group errgroup.Group
	if frozen != nil {
		group.Go(func() error {
			defer u.meters.headway.beginTransfer(ack.Checkpoint)()
			// Encoding may call the user's marshalers.
			return shares[0].operator.blame(Protect(func() (err error) {
				shares[0].saved.Keyed, ack.UploadedBytes, err = frozen.Upload(ctx)
				return err
			}))
		})
	}
	for i, share := range shares {
		prefix := u.fileName(ack.Checkpoint, fmt.Sprint("staged-", i))
		group.Go(func() error {
			return share.operator.blame(Protect(func() error { return u.prepareCommits(ctx, share, prefix) }))
		})
	}
	return group.Wait()
}

// prepareCommits waits for an operator's background work, and then uploads the files of its commits.
func (u *uploader) prepareCommits(ctx context.Context, share *Checkpoint, prefix string) error {
	for _, work := range share.awaits {
		if err := share.operator.Retry(ctx, "checkpoint", work); err != nil {
			return err
		}
	}
	defer u.meters.headway.beginTransfer(share.ID())()
	for i, commit := range share.commits {
		for j, path := range commit.paths {
			f, err := u.copies.Upload(ctx, fmt.Sprintf("%s-%d-%d", prefix, i, j), path)
			if err != nil {
				return err
			}
			commit.Files = append(commit.Files, f)
		}
	}
	return nil
}

// uploadPart stores the message that describes all that the task has saved, and fills in the acknowledgement.
func (u *uploader) uploadPart(ctx context.Context, ack *weirpb.Ack, shares []*Checkpoint) error {
	part := &weirpb.Part{Subtask: ack.Subtask}
	for _, share := range shares {
		share.saved.Commits = u.committer.add(share, u.copies)
		part.Operators = append(part.Operators, share.saved)
		for _, commit := range share.saved.Commits {
			// If staged output is lost both in storage and here, it has no other source, and its commit will say so.
			if _, err := u.copies.Reuse(ctx, commit.Files...); err != nil {
				return err
			}
		}
	}
	name := u.fileName(ack.Checkpoint, "part")
	err := retry.Do(ctx, u.supervisor.troubles, retry.Call{Kind: weirpb.Trouble_STORAGE, Action: "upload", Position: name}, func(ctx context.Context) (err error) {
		ack.Part, err = checkpoint.WritePart(ctx, u.storage, name, part)
		return err
	})
	if err != nil {
		return err
	}

	files := append(checkpoint.FilesOf(part), ack.Part)
	u.files.Store(&files)
	ack.Needs, ack.Outline = coordinator.NeedsOf(files), checkpoint.OutlineOf(part, ack.Part)
	for _, f := range files {
		ack.StateBytes += f.Size
	}
	ack.UploadedBytes += ack.Part.Size
	u.uploaded.Store(ack.UploadedBytes)
	return nil
}

func (u *uploader) fileName(id uint64, kind string) string {
	return checkpoint.FileName(id, u.attempt, u.name+"-"+kind)
}

// Files returns the files of the latest part that the task uploaded, and the part itself. Any goroutine may call it.
func (t *Task) Files() []*weirpb.File {
	if files := t.uploader.files.Load(); files != nil {
		return slices.Clone(*files)
	}
	return nil
}

func (t *Task) slotUploaded() (bytes int64) {
	for _, other := range t.slot {
		bytes += other.uploader.uploaded.Load()
	}
	return bytes
}

// StateUploaded returns how many bytes of state all the tasks in the operator's slot uploaded for their latest checkpoint.
func (o *Operator) StateUploaded() int64 { return o.slotUploaded() }
