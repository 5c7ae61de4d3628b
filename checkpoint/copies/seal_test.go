package copies

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rot changes a file as a failing disk would, with no trace in its time or size.
func rot(path string) {
	was := must(os.Stat(path))
	must(path, os.WriteFile(path, []byte(strings.Repeat("?", int(was.Size()))), 0o600))
	must(path, os.Chtimes(path, time.Time{}, was.ModTime()))
}

func TestWhenACopyIsReadAgain(t *testing.T) {
	isTable := func(name string) bool { return strings.HasSuffix(name, ".sst") }
	for _, c := range []struct {
		what, file string
		then       func(t *testing.T, c *Cache, path string)
		want       string
	}{
		{"a sealed table is not read", "1.sst", func(*testing.T, *Cache, string) {}, "?????"},
		{"a file with no checksums of its own always is", "MANIFEST", func(*testing.T, *Cache, string) {}, "state"},
		{"after a failed read", "1.sst", func(_ *testing.T, c *Cache, _ string) { c.Distrust() }, "state"},
		{"after a write", "1.sst", func(_ *testing.T, _ *Cache, path string) { must(path, os.WriteFile(path, []byte("stale"), 0o600)) }, "state"},
		{"after the machine has restarted", "1.sst", func(t *testing.T, _ *Cache, _ string) {
			thisBoot := bootID
			bootID = func() string { return "another boot" }
			t.Cleanup(func() { bootID = thisBoot })
		}, "state"},
	} {
		t.Run(c.what, func(t *testing.T) {
			s, dir, local := storage.Memory(), t.TempDir(), filepath.Join(t.TempDir(), "file")
			must(local, os.WriteFile(local, []byte("state"), 0o600))
			first := New(s, dir, nil)
			f := must(first.Upload(t.Context(), checkpoint.FileName(1, 1, c.file), local))
			rot(first.pathOf(f))
			c.then(t, first, first.pathOf(f))

			next := New(s, dir, nil)
			paths := must(next.FetchUnread(t.Context(), []*weirpb.File{f}, isTable))
			if got := string(must(os.ReadFile(paths[0]))); got != c.want || !next.Trusts(f) {
				t.Errorf("fetched %q, want %q; the copy is trusted: %v", got, c.want, next.Trusts(f))
			}
		})
	}
}

func TestALinkedCopyKeepsItsSealAndOutlivesItsSource(t *testing.T) {
	s, from, to := storage.Memory(), t.TempDir(), filepath.Join(t.TempDir(), "new")
	f := must(checkpoint.WriteObject(t.Context(), s, checkpoint.FileName(1, 1, "1.sst"), []byte("state")))
	must(f, New(s, from, nil).TryFetch(t.Context(), f))
	for range 2 {
		must(f, Link(from, to))
	}
	must(f, os.RemoveAll(from))
	if !New(s, to, nil).Trusts(f) {
		t.Error("the linked copy is not trusted")
	}
}
