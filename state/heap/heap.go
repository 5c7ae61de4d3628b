// Package heap is the backend that keeps all state in memory.
//
// A snapshot is a chain of entry files: a copy of every entry, and the changes of each checkpoint since.
package heap

import (
	"cmp"
	"context"
	"sync"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

type backend struct {
	table *state.Table
	env   state.Env
	// chain is that of the last snapshot.
	chain chain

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
	var puts int
	from.Puts = &puts
	if err := b.table.Fill(ctx, from, b.env.Dir); err != nil {
		return err
	}
	if from.SameRun && unchanged.GetFormat() == weirpb.KeyedSnapshot_ENTRIES && len(unchanged.Files) > 0 {
		b.chain = chain{files: unchanged.Files, puts: puts}
	}
	return nil
}

func (b *backend) Freeze(barrier *weirpb.Barrier) (state.Frozen, error) {
	image := b.table.Freeze()
	f := &frozen{
		backend: b, env: b.env, image: image, release: sync.OnceFunc(image.Release), id: barrier.Checkpoint, since: b.followed,
		switching: b.moved || b.followed != 0 && barrier.Kind == weirpb.Barrier_STOP,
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
	// release frees the image. It is called as soon as the last file is written, and again at the end.
	release func()
	// id is the checkpoint's. since is that of the one before, if followers want the changes since then.
	id, since uint64
	// switching is true for the checkpoints just before and after followers take over. Those put off any renewal.
	switching bool
	uploaded  int64
}

func (f *frozen) Upload(ctx context.Context) (*weirpb.KeyedSnapshot, int64, error) {
	defer f.release()
	next := f.chain
	f.chain = chain{} // If this upload fails, its changes are in no chain.
	stored, err := f.env.Copies.Reuse(ctx, next.files...)
	if err != nil {
		return nil, 0, err
	}
	all, slice := entries.GroupsOf(f.image.Snapshot.Groups), keygroup.Range{}
	switch {
	case !stored || len(next.files) == 0:
		slice = all
	case !f.switching:
		slice = next.nextSlice(all, f.image.Size)
	}
	if slice == all {
		err = f.startChain(ctx, &next)
	} else {
		err = f.extendChain(ctx, &next, slice)
	}
	if err != nil {
		return nil, 0, err
	}
	f.chain = next
	snapshot := f.image.Snapshot
	snapshot.Format, snapshot.Files = weirpb.KeyedSnapshot_ENTRIES, next.files
	return snapshot, f.uploaded, nil
}

// startChain replaces a chain's files with a full copy.
func (f *frozen) startChain(ctx context.Context, c *chain) error {
	if f.since != 0 {
		f.image.Snapshot.Changes = f.uploadChanges(ctx)
	}
	*c = chain{changeBytes: c.changeBytes}
	file, puts, err := f.writeFile(ctx, ".entries", func(w *entries.Writer) error {
		defer f.release()
		return f.image.WriteAll(ctx, w.Write)
	})
	c.add(file, puts)
	f.uploaded = file.GetSize()
	return err
}

// extendChain adds the image's changes to a chain, and then a copy of a slice of its groups unless that is empty.
func (f *frozen) extendChain(ctx context.Context, c *chain, slice keygroup.Range) error {
	noSlice := slice == keygroup.Range{}
	file, puts, err := f.writeFile(ctx, ".entries", func(w *entries.Writer) error {
		if noSlice {
			defer f.release()
		}
		return f.image.WriteChanges(ctx, w.Write, nil)
	})
	c.add(file, puts)
	c.changeBytes, f.uploaded = file.GetSize(), file.GetSize()
	if f.since != 0 {
		f.image.Snapshot.Changes = f.changesIn(file)
	}
	if err != nil || noSlice {
		return err
	}
	file, puts, err = f.writeFile(ctx, "-slice.entries", func(w *entries.Writer) error {
		defer f.release()
		return f.image.WriteGroups(ctx, slice, w.Write)
	})
	c.addSlice(slice, entries.GroupsOf(f.image.Snapshot.Groups), file, puts)
	f.uploaded += file.GetSize()
	return err
}

// uploadChanges stores the image's changes beside a full copy. Only followers need them, so it returns nil if it fails.
func (f *frozen) uploadChanges(ctx context.Context) *weirpb.Changes {
	file, _, err := f.writeFile(ctx, ".changes", func(w *entries.Writer) error {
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

// writeFile stores what fill writes, and counts its puts. The file is nil if fill writes nothing.
func (f *frozen) writeFile(ctx context.Context, suffix string, fill func(*entries.Writer) error) (file *weirpb.File, puts int, err error) {
	name := checkpoint.FileName(f.id, f.env.Attempt, f.env.Name+suffix)
	file, err = entries.Upload(ctx, f.env.Copies, name, f.env.Dir, func(w *entries.Writer) error {
		defer func() { puts = w.Puts() }()
		return fill(w)
	})
	return file, puts, err
}
