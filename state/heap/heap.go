// Package heap is the backend that keeps all state in memory.
//
// A snapshot is a chain of entry files: a full copy, and then the changes of each checkpoint since. A new full
// copy starts a new chain when the chain has too many files, or too many entries that are no longer live.
package heap

import (
	"context"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// maxChain limits the files that a restore has to fetch and merge.
const maxChain = 32

type backend struct {
	table *state.Table
	env   state.Env
	// chain is the files of the last snapshot. If it is empty, the next is a full copy.
	chain []*weirpb.File
	// written counts the entries in the chain, live or not.
	written int
}

// New returns a backend for t.
func New(t *state.Table, env state.Env) state.Backend { return &backend{table: t, env: env} }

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

func (b *backend) Freeze(id uint64) (state.Frozen, error) {
	return &frozen{b, b.table.Freeze(), checkpoint.FileName(id, b.env.Attempt, b.env.Name+".entries")}, nil
}

func (b *backend) Close() error { return nil }

type frozen struct {
	*backend
	image *state.Image
	name  string
}

func (f *frozen) Upload(ctx context.Context) (*weirpb.KeyedSnapshot, int64, error) {
	chain, written := f.chain, f.written
	f.chain = nil // If this upload fails, its changes are in no chain.
	if len(chain) >= maxChain || written > f.image.Size*3/2 {
		chain, written = nil, 0
	}
	stored, err := f.env.Copies.Reuse(ctx, chain...)
	if err != nil {
		f.image.Release()
		return nil, 0, err
	}
	if !stored {
		chain, written = nil, 0
	}
	file, err := f.writeFile(ctx, len(chain) == 0, &written)
	if err != nil {
		return nil, 0, err
	}
	if file != nil {
		chain = append(slices.Clip(chain), file)
	}
	f.chain, f.written = chain, written
	snapshot := f.image.Snapshot
	snapshot.Format, snapshot.Files = weirpb.KeyedSnapshot_ENTRIES, chain
	return snapshot, file.GetSize(), nil
}

// writeFile uploads the image or its changes, and adds the number of entries to *written.
func (f *frozen) writeFile(ctx context.Context, full bool, written *int) (*weirpb.File, error) {
	return entries.Upload(ctx, f.env.Copies, f.name, f.env.Dir, func(w *entries.Writer) (err error) {
		defer f.image.Release()
		if full {
			err = f.image.WriteAll(ctx, w.Write)
		} else {
			err = f.image.WriteChanges(ctx, w.Write, nil)
		}
		*written += w.Count()
		return err
	})
}
