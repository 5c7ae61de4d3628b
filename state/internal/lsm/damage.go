package lsm

import (
	"fmt"
	"path"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/internal/datadir"
)

// suspect takes the result of a call that has read tables. Pebble checks each block that it reads, and so finds any
// damage to a table before it uses it. Every such error must pass through here, or the next restore would use the
// same table again.
func (d *DB) suspect(err error) error {
	var table string
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		table = info.Path
	}
	return d.suspectTable(table, err)
}

// suspectTable is [DB.suspect] for an error that came of the table at a path. The path is empty if it is not known.
func (d *DB) suspectTable(table string, err error) error {
	if err == nil || d.distrust == nil {
		return err
	}
	d.distrust()
	if !pebble.IsCorruptionError(err) {
		return err
	}
	for _, f := range d.restored {
		// If the table is just as storage has it, no download and no other host would help.
		if path.Base(f.Name) == filepath.Base(table) && copies.Matches(table, f) {
			return &checkpoint.DamageError{Name: f.Name, Reason: fmt.Sprintf("was damaged before it was stored, so start from a snapshot that is older than it: %v", err)}
		}
	}
	return fmt.Errorf("%w: %w", datadir.ErrDamaged, err)
}
