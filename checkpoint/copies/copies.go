// Package copies keeps verified local copies of the files in checkpoint storage.
package copies

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/internal/retry"
)

// parallelFetches is how many files [Cache.FetchAll] fetches at once.
const parallelFetches = 4

// Cache moves large files between storage and a local folder. It keeps a copy of each, so that a job that
// restarts on the same machine need not download its state. It is safe for concurrent use.
//
// A copy is named by its checkpoint and checksum, and checked before each use unless its user relies on its seal.
// So the folder needs no syncing and no index, and can be lost at any time.
type Cache struct {
	storage  storage.Storage
	dir      string
	troubles *retry.Troubles
	lost     lostFiles
}

// New keeps copies of the files of s in dir, and reports retries to troubles.
func New(s storage.Storage, dir string, troubles *retry.Troubles) *Cache {
	return &Cache{storage: s, dir: dir, troubles: troubles}
}

// Upload stores the local file at path under name, and then moves the file into the cache. It retries until ctx
// ends.
func (c *Cache) Upload(ctx context.Context, name, path string) (f *weirpb.File, err error) {
	local, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	info, err := local.Stat()
	if err != nil {
		return nil, err
	}
	err = c.retry(ctx, "upload "+name, path, func(ctx context.Context) (err error) {
		sum := xxh3.New()
		f, err = checkpoint.WriteFileAndTee(ctx, c.storage, name, io.NewSectionReader(local, 0, info.Size()), info.Size(), sum)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(c.dir, 0o700); err != nil {
			return err
		}
		f.Xxh3 = new(sum.Sum64())
		return retry.Permanent(os.Rename(path, c.pathOf(f)))
	})
	if err != nil {
		return nil, err
	}
	c.seal(f)
	return f, nil
}

// Fetch returns the path of a verified copy of f, to read or to hard-link. It
// downloads the file if there is no sound copy, and retries until ctx ends or
// it meets a [checkpoint.DamageError].
func (c *Cache) Fetch(ctx context.Context, f *weirpb.File) (path string, err error) {
	if len(f.GetSha256()) != sha256.Size {
		return "", &checkpoint.DamageError{Name: f.GetName(), Reason: "has no checksum"}
	}
	path = c.pathOf(f)
	if err := c.retry(ctx, "download "+f.Name, path, func(ctx context.Context) error { return c.TryFetch(ctx, f) }); err != nil {
		return "", err
	}
	return path, nil
}

// TryFetch checks the copy of f, and downloads the file unless the copy is sound, in one try.
func (c *Cache) TryFetch(ctx context.Context, f *weirpb.File) error {
	if path := c.pathOf(f); !Matches(path, f) {
		if err := Download(ctx, c.storage, f, path, 0o600); err != nil {
			return err
		}
	}
	c.seal(f)
	return nil
}

// FetchAll is [Cache.Fetch] for several files at once.
func (c *Cache) FetchAll(ctx context.Context, files []*weirpb.File) ([]string, error) {
	return fetchEach(ctx, files, c.Fetch)
}

func fetchEach(ctx context.Context, files []*weirpb.File, fetch func(context.Context, *weirpb.File) (string, error)) ([]string, error) {
	paths := make([]string, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, f := range files {
		group.Go(func() (err error) {
			paths[i], err = fetch(ctx, f)
			return err
		})
	}
	return paths, group.Wait()
}

// retry is [checkpoint.Retry] for moving the local file at path. It gives up when the local disk is at fault, so that the job can move.
func (c *Cache) retry(ctx context.Context, what, path string, try func(context.Context) error) error {
	return checkpoint.Retry(ctx, c.troubles, what, func(ctx context.Context) error {
		err := try(ctx)
		if datadir.IsDiskFault(err, c.dir, path) {
			return retry.Permanent(err)
		}
		return err
	})
}

// Prune removes the copies that are not in keep. It spares the copies of checkpoints that are newer than every
// file in keep, since those checkpoints may still be uploading.
func (c *Cache) Prune(keep []*weirpb.File) error {
	kept := make(map[string]bool, len(keep))
	var newest uint64
	for _, f := range keep {
		id, _ := checkpoint.IDOf(f.Name)
		kept[c.pathOf(f)], newest = true, max(newest, id)
	}
	names, err := copiesIn(c.dir)
	for _, name := range names {
		id, _ := checkpointOf(name)
		if path := filepath.Join(c.dir, name); id <= newest && !kept[path] {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// copiesIn returns the names of the copies in a folder, whole or not. A folder that does not exist has none.
func copiesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if _, isCopy := checkpointOf(entry.Name()); isCopy {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// checkpointOf returns the checkpoint in the name of a copy.
func checkpointOf(name string) (id uint64, isCopy bool) {
	number, _, _ := strings.Cut(name, "-")
	id, err := strconv.ParseUint(number, 10, 64)
	return id, err == nil
}

// NotesDir returns a folder beside the copies that [Cache.Prune] leaves alone. It may not exist yet.
func (c *Cache) NotesDir() string { return filepath.Join(c.dir, "notes") }

func (c *Cache) pathOf(f *weirpb.File) string {
	id, _ := checkpoint.IDOf(f.Name)
	return filepath.Join(c.dir, fmt.Sprintf("%d-%x", id, f.Sha256))
}
