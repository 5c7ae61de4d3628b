package state_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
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

// A restore either does not notice the damage because it never uses those bytes, or blames the disk once. It never
// gives a wrong value, and the restore after it succeeds.
func TestACopyThatRotsIsDownloadedAgain(t *testing.T) {
	const keys = 1000
	for _, on := range []setup{onHeap, onPebble} {
		t.Run(on.name, func(t *testing.T) {
			s := newSite(t)
			first := startCounter(s, on, 0, 1, state.Source{})
			first.count(keys, func(i int) int { return i })
			saved := save(first.subtask)
			check(t, first.backend.Close())
			readAll := func() (err error) {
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
			noticed := 0
			for _, f := range saved.Snapshots[0].Files {
				for _, at := range []float64{0, 0.3, 0.7, 0.9, 0.97, 0.995, 0.998, 1} {
					if f.Size == 0 {
						continue
					}
					rot(t, must(s.copies.Fetch(t.Context(), f)), at)
					err := readAll()
					if err != nil && (!datadir.IsDiskFault(err) || filepath.Ext(f.Name) != ".sst") {
						t.Fatalf("damage at %v of %s: %v", at, f.Name, err)
					}
					if err != nil {
						noticed++
						check(t, readAll())
					}
				}
			}
			hasTables := slices.ContainsFunc(saved.Snapshots[0].Files, func(f *weirpb.File) bool { return strings.HasSuffix(f.Name, ".sst") })
			if hasTables && noticed == 0 {
				t.Error("no damage reached Pebble, so the restore must have read its tables to check them")
			}
		})
	}
}
