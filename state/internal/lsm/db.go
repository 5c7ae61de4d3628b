// Package lsm keeps entries in a Pebble database.
//
// The database is scratch space: checkpoints make it durable, so it has no log and never syncs. Writes come in
// sorted runs and are ingested as whole SSTables, which this package calls tables. So the memtable stays empty,
// and the tables always hold all the data.
package lsm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// Config says how to open a database.
type Config struct {
	// Dir is emptied first.
	Dir    string
	Shared *Shared
	Log    *zap.Logger
	// Files are those of a snapshot to start from, and Paths their local copies.
	Files    []*weirpb.File
	Paths    []string
	ReadOnly bool
	// Distrust is for tables that may not have been checked just now. Unless it is nil, any goroutine calls it when
	// a file cannot be read. Damage is then reported as [datadir.ErrDamaged], or as a [checkpoint.DamageError] if
	// the snapshot has it too.
	Distrust func()
}

// DB is an open database. One goroutine at a time may write, while others read.
type DB struct {
	db      *pebble.DB
	options *pebble.Options
	shared  *Shared
	dir     string
	empty   bool
	staged  int // tables written for ingestion
	// compacted gets a signal when a compaction ends.
	compacted chan struct{}
	failure   atomic.Pointer[error]
	distrust  func()
	// restored holds the files of the snapshot that the database started from.
	restored []*weirpb.File
}

// Open creates a database.
func Open(c Config) (*DB, error) {
	if err := errors.Join(os.RemoveAll(c.Dir), os.MkdirAll(c.Dir, 0o700)); err != nil {
		return nil, err
	}
	for i, f := range c.Files {
		// Only tables are immutable, so only they can share a file with the copy.
		place := vfs.Copy
		if IsTable(f.Name) {
			place = vfs.LinkOrCopy
		}
		if err := place(unsynced{vfs.Default}, c.Paths[i], filepath.Join(c.Dir, path.Base(f.Name))); err != nil {
			return nil, err
		}
	}
	d := &DB{shared: c.Shared, dir: c.Dir, restored: c.Files, compacted: make(chan struct{}, 1)}
	if c.Distrust != nil {
		d.distrust = sync.OnceFunc(c.Distrust)
	}
	d.options = d.newOptions(c)
	d.shared.join(d.options)
	var err error
	d.db, err = pebble.Open(c.Dir, d.options)
	if err != nil {
		d.shared.leave()
		return nil, fmt.Errorf("open the state database in %s: %w", c.Dir, d.suspect(err))
	}
	d.empty = d.db.Metrics().Total().TablesCount == 0
	if len(c.Files) > 0 && !c.ReadOnly {
		if err := d.touch(); err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	return d, nil
}

// touch makes a change that means nothing. Until a reopened database first changes, Pebble gives its checkpoints an
// empty manifest. Unlike [DB.Apply], touch does not wait for compactions, which take longer as the state grows.
func (d *DB) touch() error {
	r := &Run{db: d, ctx: context.Background()}
	if err := errors.Join(r.Write(&entries.Entry{Op: entries.Delete, Key: unusedKey}), r.Cut()); err != nil {
		return err
	}
	return d.suspect(d.db.Ingest(r.ctx, r.paths))
}

// unusedKey sorts after every entry, and before the index of timers.
var unusedKey = []byte{0xfe}

// IsTable reports whether a database's file is a table, which never changes once it has its name.
func IsTable(name string) bool { return strings.HasSuffix(name, ".sst") }

// Checkpoint puts the files that make up the database in the new folder dir.
func (d *DB) Checkpoint(dir string) error { return d.db.Checkpoint(dir) }

// Err returns the first failure of the database's background work.
func (d *DB) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *DB) fail(err error) { d.failure.CompareAndSwap(nil, &err) }

// Close closes the database and deletes its folder.
func (d *DB) Close() error {
	defer d.shared.leave()
	return errors.Join(d.db.Close(), os.RemoveAll(d.dir))
}

// Empty reports whether the database is known to have no entries. Nothing may be writing.
func (d *DB) Empty() bool { return d.empty }
