package snapshot

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
)

var keep = flag.String("keep", "", "write this release's snapshots to a new folder of this name in testdata/kept")

// keepSnapshots writes a checkpoint of each backend, a savepoint, and the entries that all three hold.
func keepSnapshots(t *testing.T, dir string) {
	must(0, os.MkdirAll(filepath.Dir(dir), 0o755))
	must(0, os.Mkdir(dir, 0o755))
	for backend := range backends {
		j, rng, m := startJob(t, backend, nil), rand.New(rand.NewPCG(1, 0)), model{}
		var manifest *weirpb.File
		for _, changes := range []int{150, 30} {
			for range changes {
				j.change(rng, m)
			}
			manifest = j.checkpoint()
		}
		must(0, Copy(t.Context(), j.storage, manifest, storage.Dir(filepath.Join(dir, backend))))
		must(Export(t.Context(), j.storage, manifest, storage.Dir(filepath.Join(dir, "savepoint")), t.TempDir()))
		all := m.lines(slices.Collect(maps.Keys(m))...)
		slices.Sort(all)
		must(0, os.WriteFile(filepath.Join(dir, "entries.jsonl"), []byte(strings.Join(all, "\n")+"\n"), 0o644))
	}
	f := shop(t, 2, shopChain())
	must(Export(t.Context(), f.storage, f.seal(), storage.Dir(filepath.Join(dir, "shop")), t.TempDir()))
}

func openFolder(t *testing.T, dir string) *Reader {
	folder, manifest, err := checkpoint.Find(t.Context(), storage.Dir(dir), "")
	return open(t, storage.Sub(storage.Dir(dir), folder), must(manifest, err))
}

// What a release has written, every later one must read and restore. Add folders; never change one.
func TestKeptSnapshotsStillOpen(t *testing.T) {
	if *keep != "" {
		keepSnapshots(t, filepath.Join("testdata", "kept", *keep))
	}
	for _, release := range must(os.ReadDir("testdata/kept")) {
		dir := filepath.Join("testdata", "kept", release.Name())
		wantLines(t, openFolder(t, filepath.Join(dir, "shop")).Entries(t.Context(), ""), shopEntries...)
		want := strings.Fields(string(must(os.ReadFile(filepath.Join(dir, "entries.jsonl")))))
		for _, name := range []string{"savepoint", "heap", "pebble"} {
			r := openFolder(t, filepath.Join(dir, name))
			wantLines(t, r.Entries(t.Context(), ""), want...)
			for backend := range backends {
				j := startJob(t, backend, r)
				must(0, plan.Compare(r.snap.Plan, plan.Compile(j.manifest.Plan), plan.Drops{}).Err())
				wantLines(t, open(t, j.storage, j.checkpoint()).Entries(t.Context(), ""), want...)
			}
		}
	}
}
