package state_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/state"
)

// rot flips a byte of a file as a failing disk would, with no trace in its time. At is a share of its length.
func rot(t *testing.T, path string, at float64) {
	was, data := must(os.Stat(path)), must(os.ReadFile(path))
	data[int(at*float64(len(data)-1))] ^= 0x55
	check(t, os.WriteFile(path, data, 0o600))
	check(t, os.Chtimes(path, time.Time{}, was.ModTime()))
}

// saveCounts saves a thousand keys. readAll restores them, and reads each.
func saveCounts(s *site, on setup) (saved state.Source, readAll func() error) {
	const keys = 1000
	first := startCounter(s, on, 0, 1, state.Source{})
	first.count(keys, func(i int) int { return i })
	saved = save(first.subtask)
	check(s.tb, first.backend.Close())
	return saved, func() error {
		task := newSubtask[int](s, 0, 1)
		c := counter{task, state.NewValue(task.Table, spec[int]("count"))}
		defer func() { _ = task.backend.Close() }()
		if err := task.restore(on, saved); err != nil {
			return err
		}
		return failureOf(func() {
			for key := range keys {
				c.want(key, 1)
			}
		})
	}
}

// To blame the disk for such a table would restart the job for ever, on one host after another.
func TestATableThatWasStoredDamagedIsNamed(t *testing.T) {
	for _, at := range []float64{0, 1} {
		s := newSite(t)
		saved, readAll := saveCounts(s, onPebble)
		files := saved.Snapshots[0].Files
		i := slices.IndexFunc(files, isTable)
		path := must(s.copies.Fetch(t.Context(), files[i]))
		rot(t, path, at)
		files[i] = must(s.copies.Upload(t.Context(), files[i].Name, path))

		err := readAll()
		if damage, ok := errors.AsType[*checkpoint.DamageError](err); !ok || damage.Name != files[i].Name || datadir.IsDiskFault(err) {
			t.Errorf("damage at %v of %s: %v", at, files[i].Name, err)
		}
	}
}

func isTable(f *weirpb.File) bool { return filepath.Ext(f.Name) == ".sst" }

// A restore either does not notice the damage because it never uses those bytes, or blames the disk once. It never
// gives a wrong value, and the restore after it succeeds.
func TestACopyThatRotsIsDownloadedAgain(t *testing.T) {
	for _, on := range []setup{onHeap, onPebble} {
		t.Run(on.name, func(t *testing.T) {
			s := newSite(t)
			saved, readAll := saveCounts(s, on)
			noticed := 0
			for _, f := range saved.Snapshots[0].Files {
				for _, at := range []float64{0, 0.3, 0.7, 0.9, 0.97, 0.995, 0.998, 1} {
					if f.Size == 0 {
						continue
					}
					rot(t, must(s.copies.Fetch(t.Context(), f)), at)
					err := readAll()
					if err != nil && (!datadir.IsDiskFault(err) || !isTable(f)) {
						t.Fatalf("damage at %v of %s: %v", at, f.Name, err)
					}
					if err != nil {
						noticed++
						check(t, readAll())
					}
				}
			}
			if slices.ContainsFunc(saved.Snapshots[0].Files, isTable) && noticed == 0 {
				t.Error("no damage reached Pebble, so the restore must have read its tables to check them")
			}
		})
	}
}
