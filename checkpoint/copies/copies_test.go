package copies_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/trouble"
)

// check unwraps the result of a call that only a broken test set-up can fail.
func check[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// unreliable fails or hangs on its next few calls. A failing Put stores the object all the same.
type unreliable struct {
	storage.Storage
	failures, hangs int
}

func (u *unreliable) misbehave(ctx context.Context) error {
	switch {
	case u.failures > 0:
		u.failures--
		return errors.New("503")
	case u.hangs > 0:
		u.hangs--
		<-ctx.Done()
	}
	return ctx.Err()
}

func (u *unreliable) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	return errors.Join(u.Storage.Put(ctx, name, r, size), u.misbehave(ctx))
}

func (u *unreliable) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := u.misbehave(ctx); err != nil {
		return nil, err
	}
	return u.Storage.Get(ctx, name)
}

func uploadText(t *testing.T, c *copies.Cache, id uint64, text string) *weirpb.File {
	path := filepath.Join(t.TempDir(), "file")
	check(path, os.WriteFile(path, []byte(text), 0o600))
	return check(c.Upload(t.Context(), checkpoint.FileName(id, 1, text), path))
}

func TestCopiesOutlastErrorsAndStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &unreliable{Storage: storage.Memory(), failures: 2, hangs: 1}
		var troubles retry.Troubles
		f := uploadText(t, copies.New(s, t.TempDir(), &troubles), 1, "state")

		s.failures, s.hangs = 1, 1
		fetched := make(chan string)
		go func() { fetched <- check(copies.New(s, t.TempDir(), &troubles).Fetch(t.Context(), f)) }()
		time.Sleep(time.Second)
		if got := trouble.Sentences(troubles.List()); !slices.Equal(got, []string{"download chk-1-1/state: 503"}) {
			t.Errorf("troubles: %q", got)
		}
		if got := check(os.ReadFile(<-fetched)); string(got) != "state" {
			t.Errorf("fetched %q", got)
		}
	})
}

func TestFetchUsesOnlyASoundCopy(t *testing.T) {
	ctx, s, dir := t.Context(), storage.Memory(), t.TempDir()
	f := uploadText(t, copies.New(s, dir, nil), 1, "state")
	offline := copies.New(storage.Memory(), dir, nil)
	path := check(offline.Fetch(ctx, f))

	check(path, os.WriteFile(path, []byte("stale"), 0o600))
	_, err := offline.Fetch(ctx, f)
	if missing, ok := errors.AsType[*checkpoint.MissingError](err); !ok || missing.Name != f.Name {
		t.Errorf("got %v, want %s to be missing", err, f.Name)
	}
	if got := check(os.ReadFile(check(copies.New(s, dir, nil).Fetch(ctx, f)))); string(got) != "state" {
		t.Errorf("fetched %q", got)
	}
}

func TestCopyThatIsDamagedRightAfterItsUploadIsReplaced(t *testing.T) {
	c := copies.New(storage.Memory(), t.TempDir(), nil)
	f := uploadText(t, c, 1, "output")
	for _, damaged := range []string{"outpuT", "out", "output and more"} {
		path := check(c.Fetch(t.Context(), f))
		check(path, os.WriteFile(path, []byte(damaged), 0o600))
		if got := check(os.ReadFile(check(c.Fetch(t.Context(), f)))); string(got) != "output" {
			t.Errorf("fetched %q", got)
		}
	}
}

func TestPruneSparesKeptAndNewerCopies(t *testing.T) {
	dir := t.TempDir()
	c := copies.New(storage.Memory(), dir, nil)
	files := []*weirpb.File{uploadText(t, c, 1, "base"), uploadText(t, c, 2, "change"), uploadText(t, c, 3, "newer"), uploadText(t, c, 1, "dead")}
	check(c, c.Prune(files[:2]))
	offline := copies.New(storage.Memory(), dir, nil)
	for i, f := range files {
		if _, err := offline.Fetch(t.Context(), f); (err == nil) != (i < 3) {
			t.Errorf("%s: %v", f.Name, err)
		}
	}
}

func TestDownloadLeavesOnlyAVerifiedFile(t *testing.T) {
	ctx, s, dir := t.Context(), storage.Memory(), filepath.Join(t.TempDir(), "new")
	f, path := check(checkpoint.WriteObject(ctx, s, "binary", []byte("code"))), filepath.Join(dir, "binary")
	check(checkpoint.WriteObject(ctx, s, "binary", []byte("junk")))
	err := copies.Download(ctx, s, f, path, 0o700)
	if _, damaged := errors.AsType[*checkpoint.DamageError](err); !damaged || len(check(os.ReadDir(dir))) > 0 {
		t.Fatalf("a damaged file gave %v, and left %v", err, check(os.ReadDir(dir)))
	}

	check(checkpoint.WriteObject(ctx, s, "binary", []byte("code")))
	check(path, copies.Download(ctx, s, f, path, 0o700))
	if mode := check(os.Stat(path)).Mode(); mode != 0o700 || !copies.Matches(path, f) || len(check(os.ReadDir(dir))) != 1 {
		t.Errorf("the folder holds %v, and the file has mode %v", check(os.ReadDir(dir)), mode)
	}
}
