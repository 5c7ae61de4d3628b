package lsm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weirstream/weir/state/entries"
)

// Run is a series of changes in rising order of key.
type Run struct {
	db      *DB
	ctx     context.Context
	table   *sstable.Writer
	paths   []string
	entries int // in table
	bytes   int
	// cleared is the key of the last Clear. The entries that refill that list or map must go into the same table as
	// the Clear.
	cleared []byte
	value   []byte
}

// Apply makes all the changes that fill writes to a run, or none.
func (d *DB) Apply(ctx context.Context, fill func(*Run) error) error {
	r := &Run{db: d, ctx: ctx}
	if err := errors.Join(fill(r), r.Cut()); err != nil || len(r.paths) == 0 {
		return err
	}
	if err := d.awaitCompactions(ctx); err != nil {
		return err
	}
	return d.suspect(d.db.Ingest(ctx, r.paths))
}

// awaitCompactions waits while level 0 has too many sublevels. Pebble itself slows only the writes that go
// through its memtable.
func (d *DB) awaitCompactions(ctx context.Context) error {
	for d.Err() == nil && d.db.Metrics().Levels[0].Sublevels >= maxSublevels {
		select {
		case <-d.compacted:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return d.Err()
}

// Write adds a change.
func (r *Run) Write(e *entries.Entry) error {
	full := r.entries >= tableEntries || r.bytes >= 2*tableBytes // before compression
	if r.table == nil || full && (len(r.cleared) == 0 || !bytes.HasPrefix(e.Key, r.cleared)) {
		if err := r.startTable(); err != nil {
			return err
		}
	}
	r.db.empty = r.db.empty && e.Op != entries.Put
	r.entries++
	r.bytes += len(e.Key) + len(e.Value)
	switch e.Op {
	case entries.Delete:
		return r.table.Delete(e.Key)
	case entries.Clear:
		// A table's range deletions do not cover its own entries.
		r.cleared = bytes.Clone(e.Key)
		return r.table.DeleteRange(r.cleared, After(e.Key))
	}
	r.value = appendValue(r.value[:0], e)
	return r.table.Set(e.Key, r.value)
}

func (r *Run) startTable() error {
	if err := errors.Join(r.Cut(), r.ctx.Err()); err != nil {
		return err
	}
	d := r.db
	d.staged++
	path := filepath.Join(d.dir, fmt.Sprintf("staged-%d", d.staged))
	f, err := d.options.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	options := d.options.MakeWriterOptions(0, d.db.TableFormat())
	options.DisableValueBlocks = true
	r.table = sstable.NewWriter(objstorageprovider.NewFileWritable(f), options)
	r.paths, r.entries, r.bytes = append(r.paths, path), 0, 0
	return nil
}

// Cut ends the current table, so that none spans the gap before the next key.
// It must not come between a Clear and the entries that refill it.
func (r *Run) Cut() error {
	table := r.table
	r.table = nil
	if table == nil {
		return nil
	}
	return table.Close()
}
