package scan

import (
	"errors"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/internal/lsm"
)

// readCache is the block cache of a database that is read once, in order.
const readCache = 8 << 20

// scanDatabase visits the entries that q selects in a snapshot of a Pebble database.
func scanDatabase(q Query, paths []string, visit func(*entries.Entry) bool) (err error) {
	if err := os.MkdirAll(q.Scratch, 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(q.Scratch, "read-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	db, err := lsm.Open(lsm.Config{
		Dir: filepath.Join(scratch, "db"), Shared: lsm.NewShared(readCache), Log: zap.NewNop(),
		Files: q.Snapshot.Files, Paths: paths, ReadOnly: true,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	more := true
	for _, state := range entries.InKeyOrder(q.States) {
		from, to := lsm.Span(state.Name, q.Groups)
		err := db.Scan(from, to, func(e *entries.Entry) bool {
			more = visit(e)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}
