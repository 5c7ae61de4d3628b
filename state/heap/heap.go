// Package heap is the backend that keeps all state in memory.
//
// A snapshot is a chain of entry files: a full copy, and then the changes of each checkpoint since. A new full
// copy starts a new chain when the chain has too many files, or too many entries that are no longer live.
package heap

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// maxChain limits the files that a restore has to fetch and merge.
const maxChain = 32

// A full copy takes as long as the state is large, and holds up the checkpoint's output. So a chain may outgrow its
// limits by followedSlack while followers stand ready, and by switchSlack in the checkpoints just before and after
// they take over.
const (
	followedSlack = 3
	switchSlack   = 6
)

type backend struct {
	table *state.Table
	env   state.Env
	// chain is the files of the last snapshot. If it is empty, the next is a full copy.
	chain []*weirpb.File
	// written counts the entries in the chain, live or not.
	written int

	// followed is the latest checkpoint if that was followed, and otherwise zero.
	followed uint64
	// moved says that the backend was a follower's, and has taken no checkpoint since.
	moved bool
}

// New returns a backend for t.
func New(t *state.Table, env state.Env) state.Backend {
	env.Log = cmp.Or(env.Log, zap.NewNop())
	return &backend{table: t, env: env}
}

func (b *backend) Restore(ctx context.Context, from state.Source) error {
	unchanged, err := b.table.Resume(from)
	if err != nil {
		return err
	}
	if err := b.table.Fill(ctx, from, b.env.Dir); err != nil {
		return err
	}
	if from.SameRun && unchanged.GetFormat() == weirpb.KeyedSnapshot_ENTRIES && len(unchanged.Files) > 0 {
		// A snapshot does not say how many entries it has. Estimate that from the sizes of its files, assuming that the
		// full copy had as many entries as the table has now.
		b.chain = unchanged.Files
		for _, f := range b.chain {
			b.written += int(float64(b.table.Size()) * float64(f.Size) / float64(b.chain[0].Size))
		}
	}
	return nil
}

func (b *backend) Freeze(barrier *weirpb.Barrier) (state.Frozen, error) {
	f := &frozen{backend: b, env: b.env, image: b.table.Freeze(), id: barrier.Checkpoint, since: b.followed, slack: 1}
	switch {
	case b.moved || b.followed != 0 && barrier.Kind == weirpb.Barrier_STOP:
		f.slack = switchSlack
	case b.followed != 0 || barrier.Followed:
		f.slack = followedSlack
	}
	b.followed, b.moved = 0, false
	if barrier.Followed {
		b.followed = barrier.Checkpoint
	}
	return f, nil
}

func (b *backend) MoveTo(t *state.Table, env state.Env) {
	env.Dir = b.env.Dir
	b.table, b.env, b.moved = t, env, true
}

func (b *backend) Close() error { return nil }

type frozen struct {
	*backend
	// env is the backend's as of the barrier.
	env   state.Env
	image *state.Image
	// id is the checkpoint's. since is that of the one before, if followers want the changes since then.
	id, since uint64
	// slack multiplies the limits at which a chain is replaced by a full copy.
	slack int
}

func (f *frozen) Upload(ctx context.Context) (*weirpb.KeyedSnapshot, int64, error) {
	release := sync.OnceFunc(f.image.Release)
	defer release()
	chain, written := f.chain, f.written
	f.chain = nil // If this upload fails, its changes are in no chain.
	if len(chain) >= f.slack*maxChain || written > f.slack*f.image.Size*3/2 {
		chain, written = nil, 0
	}
	stored, err := f.env.Copies.Reuse(ctx, chain...)
	if err != nil {
		return nil, 0, err
	}
	if !stored {
		chain, written = nil, 0
	}
	snapshot, full := f.image.Snapshot, len(chain) == 0
	if f.since != 0 && full {
		snapshot.Changes = f.uploadChanges(ctx)
	}
	file, err := f.writeFile(ctx, ".entries", func(w *entries.Writer) (err error) {
		defer release()
		if full {
			err = f.image.WriteAll(ctx, w.Write)
		} else {
			err = f.image.WriteChanges(ctx, w.Write, nil)
		}
		written += w.Count()
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	if f.since != 0 && !full {
		snapshot.Changes = f.changesIn(file)
	}
	if file != nil {
		chain = append(slices.Clip(chain), file)
	}
	f.chain, f.written = chain, written
	snapshot.Format, snapshot.Files = weirpb.KeyedSnapshot_ENTRIES, chain
	return snapshot, file.GetSize(), nil
}

// uploadChanges stores the image's changes beside a full copy. Only followers need them, so it returns nil if it fails.
func (f *frozen) uploadChanges(ctx context.Context) *weirpb.Changes {
	file, err := f.writeFile(ctx, ".changes", func(w *entries.Writer) error {
		if err := datadir.CheckReserve(f.env.Dir); err != nil {
			return err
		}
		return f.image.WriteChanges(ctx, w.Write, nil)
	})
	if err != nil {
		f.env.Log.Warn("could not keep a checkpoint's changes for followers", zap.Error(err))
		return nil
	}
	return f.changesIn(file)
}

// changesIn describes the changes that a file holds. The file is nil if there were none.
func (f *frozen) changesIn(file *weirpb.File) *weirpb.Changes {
	if file == nil {
		return &weirpb.Changes{Since: f.since}
	}
	return &weirpb.Changes{Since: f.since, Files: []*weirpb.File{file}}
}

func (f *frozen) writeFile(ctx context.Context, suffix string, fill func(*entries.Writer) error) (*weirpb.File, error) {
	return entries.Upload(ctx, f.env.Copies, checkpoint.FileName(f.id, f.env.Attempt, f.env.Name+suffix), f.env.Dir, fill)
}
