package lsm

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/weirstream/weir/state/entries"
)

const (
	// A table ends at tableBytes or tableEntries, so that its filter is small beside a shard of the
	// cache, which may have 4 MiB. Filters that crowd a shard are read again for every lookup.
	tableBytes   = 16 << 20
	tableEntries = 1 << 18
	// A compaction can only go by bytes. Its tables start at this size, and double with each level.
	firstTableBytes = 2 << 20
	bloomBits       = 10
	// openFiles is for all the databases that share a cache.
	openFiles = 4096
	// Each checkpoint adds a sublevel of fresh tables, which spans all keys, so compacting them rewrites the
	// whole level below. Pebble lets half of maxSublevels gather for that. At maxSublevels, writers wait.
	maxSublevels = 32
	// Pebble compacts a table at once if this share of its blocks is dense with deletions, as after a sweep. Its own
	// threshold is met by every table of a job that deletes as much as it adds, and each then rewrites the level below.
	mostlyDeletions = 0.8
)

// comparer is bytewise. Filters hold one prefix for all the entries of a list or
// map. Its name is the version of the layout, since Pebble refuses any other.
var comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "weir.entries.v1"
	c.Split = func(key []byte) int { return len(Owner(key)) }
	return &c
}()

// Owner returns the part of an entry's key that names its state and key. No entry's
// owner is a prefix of another's. Any other key is its own owner.
func Owner(key []byte) []byte {
	if address, ok := entries.ParseAddress(key); ok {
		return key[:len(key)-len(address.Sub)]
	}
	return key
}

func (d *DB) newOptions(c Config) *pebble.Options {
	o := &pebble.Options{
		Comparer:              comparer,
		DisableWAL:            true,
		ErrorIfNotExists:      len(c.Files) > 0,
		FormatMajorVersion:    pebble.FormatTableFormatV6,
		FS:                    unsynced{vfs.Default},
		L0CompactionThreshold: maxSublevels,
		L0StopWritesThreshold: maxSublevels,
		LBaseMaxBytes:         128 << 20,
		Logger:                logger{c.Log.Sugar()},
		MaxManifestFileSize:   256 << 10, // every checkpoint uploads it
		MemTableSize:          16 << 10,  // never used, but taken from the block cache
		ReadOnly:              c.ReadOnly,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { d.fail(d.suspect(err)) },
			DataCorruption:  func(info pebble.DataCorruptionInfo) { d.fail(d.suspectTable(info.Path, info.Details)) },
			CompactionEnd: func(pebble.CompactionInfo) {
				select {
				case d.compacted <- struct{}{}:
				default:
				}
			},
		},
	}
	o.Experimental.ReadSamplingMultiplier = -1 // reads alone must not make new tables to upload
	o.Experimental.TombstoneDenseCompactionThreshold = mostlyDeletions
	// Pebble would take the entries of a list or map for old versions of one key, and hold them in memory for the table's end.
	o.Experimental.SpanPolicyFunc = func([]byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{DisableValueSeparationBySuffix: true}, nil, nil
	}
	for level := range o.Levels {
		o.TargetFileSizes[level] = min(int64(firstTableBytes)<<level, tableBytes)
		o.Levels[level] = pebble.LevelOptions{
			IndexBlockSize: 64 << 10,
			FilterPolicy:   bloom.FilterPolicy(bloomBits),
			Compression:    func() *sstable.CompressionProfile { return sstable.SnappyCompression },
		}
	}
	o.EnsureDefaults()
	return o
}

type logger struct{ *zap.SugaredLogger }

func (l logger) Infof(format string, args ...any) { l.Debugf(format, args...) }

// Fatalf must not return. Pebble calls it when it cannot write its manifest.
func (l logger) Fatalf(format string, args ...any) {
	panic(fmt.Errorf("the state database failed: "+format, args...))
}

// unsynced is a file system on which syncing does nothing.
type unsynced struct{ vfs.FS }

func (fs unsynced) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return withoutSync(fs.FS.Create(name, category))
}

func (fs unsynced) OpenDir(name string) (vfs.File, error) { return withoutSync(fs.FS.OpenDir(name)) }

func withoutSync(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return true, nil }
