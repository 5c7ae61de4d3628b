package snapshot

import (
	"context"
	"os"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

func TestReadingARunningJobCatchesUpWithItsCollector(t *testing.T) {
	const shared, own = "chk-6-1/entries-0", "chk-7-1/entries-0"
	old, newer := shop(t, 1, shopChain()), shop(t, 1, shopChain())
	newer.manifest.Barrier.Checkpoint++
	f := old
	locate := func(context.Context) (storage.Storage, *weirpb.File, error) { return f.storage, f.seal(), nil }
	r, err := OpenLatest(t.Context(), locate, t.TempDir(), func(r *Reader) error {
		if f == old {
			must(r.copies.Fetch(t.Context(), old.parts[0].Operators[1].Keyed.Files[0]))
			must(0, old.storage.Delete(t.Context(), own))
			must(0, newer.storage.Delete(t.Context(), shared)) // The copy must serve.
			f = newer
		}
		return r.Fetch(t.Context(), "users")
	})
	if err != nil || r.snap.Manifest.Barrier.Checkpoint != 8 {
		t.Fatal("the reader did not move on: ", err)
	}
	must(0, newer.storage.Delete(t.Context(), own))
	wantLines(t, r.Entries(t.Context(), ""), shopEntries...)
}

func TestCatchingUpHasAnEnd(t *testing.T) {
	const lost = "chk-7-1/entries-0"
	for _, step := range []uint64{0, 1} {
		f, scratch := shop(t, 1, shopChain()), t.TempDir()
		must(0, f.storage.Delete(t.Context(), lost))
		_, err := OpenLatest(t.Context(), func(context.Context) (storage.Storage, *weirpb.File, error) {
			f.manifest.Barrier.Checkpoint += step
			return f.storage, f.seal(), nil
		}, scratch, func(r *Reader) error { return r.Fetch(t.Context(), "") })
		wantDamage(t, err, lost, "missing")
		if step > 0 {
			wantError(t, err, "read a savepoint")
		}
		if len(must(os.ReadDir(scratch))) > 0 {
			t.Error("files were left behind")
		}
	}
}
