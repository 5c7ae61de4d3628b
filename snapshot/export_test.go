package snapshot

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

func TestExportStandsAlone(t *testing.T) {
	f, to, scratch := shop(t, 2, shopChain()), storage.Memory(), t.TempDir()
	f.parts[0].Operators[1].InFlight = []*weirpb.InFlight{{Records: [][]byte{value("order")}}}
	exported := must(Export(t.Context(), f.storage, f.seal(), to, scratch))
	if _, found, err := checkpoint.Find(t.Context(), to, ""); !proto.Equal(found, exported) || len(must(os.ReadDir(scratch))) > 0 {
		t.Fatalf("found %v, %v; or files were left behind", found, err)
	}
	r := open(t, to, exported)
	wantLines(t, r.Entries(t.Context(), ""), shopEntries...)
	for i, part := range r.snap.Parts {
		want := proto.CloneOf(f.parts[i])
		files := part.Operators[1].Keyed.Files
		want.Operators[1].Keyed.Files, want.Operators[2].Commits = files, nil
		if len(files) > 1 || !proto.Equal(part, want) {
			t.Errorf("part %d is %v", i, part)
		}
	}
}

// flaky fails every call from one on.
type flaky struct {
	storage.Storage
	left atomic.Int64
}

var errUnavailable = errors.New("503 unavailable")

func failingAfter(calls int, s storage.Storage) *flaky {
	f := &flaky{Storage: s}
	f.left.Store(int64(calls))
	return f
}

func (f *flaky) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if f.left.Add(-1) < 0 {
		return errUnavailable
	}
	return f.Storage.Put(ctx, name, r, size)
}

func (f *flaky) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if f.left.Add(-1) < 0 {
		return nil, errUnavailable
	}
	return f.Storage.Get(ctx, name)
}

// writers are the two ways to put a snapshot in another folder.
func writers(t *testing.T) map[string]func(from storage.Storage, manifest *weirpb.File, to storage.Storage) error {
	return map[string]func(storage.Storage, *weirpb.File, storage.Storage) error{
		"Copy": func(from storage.Storage, manifest *weirpb.File, to storage.Storage) error {
			return Copy(t.Context(), from, manifest, to)
		},
		"Export": func(from storage.Storage, manifest *weirpb.File, to storage.Storage) error {
			_, err := Export(t.Context(), from, manifest, to, t.TempDir())
			return err
		},
	}
}

func TestWritingThatIsCutShortLeavesNoSnapshotAndCanBeRepeated(t *testing.T) {
	f := shop(t, 2, shopChain())
	manifest := f.seal()
	for name, write := range writers(t) {
		for _, failing := range []string{"source", "target"} {
			for calls := 0; ; calls++ {
				to := storage.Memory()
				source, target := f.storage, storage.Storage(failingAfter(calls, to))
				if failing == "source" {
					source, target = failingAfter(calls, f.storage), to
				}
				err := write(source, manifest, target)
				if err == nil && calls < 4 {
					t.Fatalf("%s: the %s never failed", name, failing)
				} else if err == nil {
					break
				}
				wantError(t, err, "503")
				if _, _, err := checkpoint.Find(t.Context(), to, ""); err == nil {
					t.Fatalf("%s: the %s failed at call %d, and yet there is a snapshot", name, failing, calls)
				}
				must(0, write(f.storage, manifest, to))
				must(0, write(f.storage, manifest, to))
				_, found, err := checkpoint.Find(t.Context(), to, "")
				wantLines(t, open(t, to, must(found, err)).Entries(t.Context(), ""), shopEntries...)
			}
		}
	}
}

func TestAnotherSnapshotIsNeverOverwritten(t *testing.T) {
	first, second := shop(t, 2, shopChain()), shop(t, 2, nil)
	second.manifest.Run = "another"
	for _, write := range writers(t) {
		to := storage.Memory()
		must(0, write(first.storage, first.seal(), to))
		before := must(to.List(t.Context(), ""))
		wantError(t, write(second.storage, second.seal(), to), "another snapshot")
		if !slices.Equal(must(to.List(t.Context(), "")), before) {
			t.Error("the folder was changed")
		}
	}
}
