// Package pebble is the backend for state that is larger than memory.
//
// The table is a write-back cache in front of a Pebble database. Its changes
// reach the database at each checkpoint, in the background, and whenever it is
// full. A snapshot is the database's files, of which only new ones are uploaded.
package pebble

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/internal/lsm"
)

const parallelUploads = 4

type backend struct {
	pool  *Pool
	table *state.Table
	env   state.Env
	store *store
	// copies is env.Copies, for the database's own goroutines.
	copies atomic.Pointer[copies.Cache]
	// uploaded has the tables of the last snapshot, by their names in the database.
	uploaded map[string]*weirpb.File
}

// Restore opens the snapshot's own files if it can. Otherwise it copies the live
// entries of its groups to a new database, so nothing of other groups can come back later.
func (b *backend) Restore(ctx context.Context, from state.Source) error {
	return b.pool.writers.take(ctx, func() error { return b.restore(ctx, from) })
}

func (b *backend) restore(ctx context.Context, from state.Source) error {
	unchanged, err := b.table.Resume(from)
	if err != nil {
		return err
	}
	config := lsm.Config{Dir: filepath.Join(b.env.Dir, "db"), Shared: b.pool.shared, Log: b.env.Log, Distrust: b.distrust}
	b.copies.Store(b.env.Copies)
	if unchanged.GetFormat() == weirpb.KeyedSnapshot_PEBBLE {
		config.Files = unchanged.Files
		// Tables that will be uploaded anew are read now, or damage to them would get a checksum of its own.
		config.Paths, err = from.Copies.FetchUnread(ctx, config.Files, func(name string) bool { return from.SameRun && lsm.IsTable(name) })
		if err != nil {
			return err
		}
		if from.SameRun {
			b.remember(config.Files)
		}
	}
	db, err := lsm.Open(config)
	if err != nil {
		return err
	}
	b.store = newStore(b.pool, db, b.table, b.share(filterShare))
	if config.Files != nil {
		b.store.primeLater(config.Files)
	} else if err := b.store.copyFrom(ctx, from, b.env.Dir, int(b.share(tableShare))); err != nil {
		return err
	}
	budget := b.share(tableShare)
	b.store.loanStep = budget / loanDivisor
	b.table.Attach(b.store, int(budget/ownedDivisor), int(budget), db.Empty())
	return nil
}

func (b *backend) distrust() { b.copies.Load().Distrust() }

func (b *backend) share(percent int64) int64 { return b.env.Memory / 100 * percent }

func (b *backend) remember(files []*weirpb.File) {
	b.uploaded = map[string]*weirpb.File{}
	for _, f := range files {
		if lsm.IsTable(f.Name) {
			b.uploaded[path.Base(f.Name)] = f
		}
	}
}

func (b *backend) Freeze(barrier *weirpb.Barrier) (state.Frozen, error) {
	id, image := barrier.Checkpoint, b.table.Freeze()
	f := &frozen{
		backend: b, env: b.env, id: id, snapshot: image.Snapshot, changes: b.store.changes,
		dir: filepath.Join(b.env.Dir, fmt.Sprintf("checkpoint-%d", id)),
	}
	f.saved = b.store.save(image, func(db *lsm.DB) error {
		if err := os.RemoveAll(f.dir); err != nil {
			return err
		}
		return db.Checkpoint(f.dir)
	})
	b.store.changes = nil
	if barrier.Followed {
		b.store.changes = &changeLog{since: id, dir: b.env.Dir}
	}
	return f, nil
}

func (b *backend) MoveTo(t *state.Table, env state.Env) {
	b.table, b.store.table = t, t
	b.env.Copies, b.env.Name, b.env.Attempt = env.Copies, env.Name, env.Attempt
	b.copies.Store(env.Copies)
}

func (b *backend) Close() error {
	if b.store == nil {
		return nil
	}
	s := b.store
	b.store = nil
	return errors.Join(s.close(), os.RemoveAll(b.env.Dir))
}

type frozen struct {
	*backend
	// env is the backend's as of the barrier.
	env      state.Env
	id       uint64
	snapshot *weirpb.KeyedSnapshot
	changes  *changeLog
	// dir holds the database as of the barrier, once saved is done.
	dir   string
	saved *saving
}

func (f *frozen) Upload(ctx context.Context) (_ *weirpb.KeyedSnapshot, uploaded int64, err error) {
	if err := f.saved.wait(ctx); err != nil {
		return nil, 0, fmt.Errorf("state on disk: %w", err)
	}
	defer os.RemoveAll(f.dir)
	local, err := os.ReadDir(f.dir)
	if err != nil {
		return nil, 0, err
	}
	// Pebble makes a log file even when it writes no log.
	local = slices.DeleteFunc(local, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".log" })
	files := make([]*weirpb.File, len(local))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelUploads)
	group.Go(func() error {
		f.snapshot.Changes = f.changes.upload(ctx, f.id, f.env)
		return nil
	})
	for i, entry := range local {
		group.Go(func() error {
			return f.pool.uploads.take(ctx, func() (err error) {
				files[i], err = f.storeFile(ctx, entry.Name())
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, 0, err
	}
	for i, entry := range local {
		if f.uploaded[entry.Name()] != files[i] {
			uploaded += files[i].Size
		}
	}
	f.remember(files)
	f.snapshot.Format, f.snapshot.Files = weirpb.KeyedSnapshot_PEBBLE, files
	return f.snapshot, uploaded, nil
}

// storeFile uploads a file of the database, unless storage has it from an earlier checkpoint.
func (f *frozen) storeFile(ctx context.Context, base string) (*weirpb.File, error) {
	earlier := f.uploaded[base]
	if earlier != nil {
		if stored, err := f.env.Copies.Reuse(ctx, earlier); stored || err != nil {
			return earlier, err
		}
	}
	// Pebble reuses its file numbers after a restore, but no checkpoint and attempt come twice.
	name := checkpoint.FileName(f.id, f.env.Attempt, f.env.Name+"/"+base)
	file, err := f.env.Copies.Upload(ctx, name, filepath.Join(f.dir, base))
	if err == nil && earlier != nil && !bytes.Equal(file.Sha256, earlier.Sha256) {
		return nil, &checkpoint.DamageError{Name: earlier.Name, Reason: "lost by storage, and damaged on this host's disk"}
	}
	return file, err
}
