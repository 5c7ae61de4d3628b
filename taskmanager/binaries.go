package taskmanager

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// maxCachedBytes limits the binaries that a TaskManager keeps.
const maxCachedBytes = 2 << 30

// binaryCache keeps the most recently used binaries. Removing one does no harm to a worker that runs it.
type binaryCache struct {
	dir   string
	limit int64
	// verified holds the paths that this daemon has checked, so that a restart of a job need not.
	verified sync.Map
}

func newBinaryCache(dir string, limit int64) *binaryCache {
	return &binaryCache{dir: dir, limit: limit}
}

// fetch returns the path of a verified, executable copy of f.
func (c *binaryCache) fetch(ctx context.Context, from storage.Storage, f *weirpb.File) (string, error) {
	path := filepath.Join(c.dir, hex.EncodeToString(f.GetSha256()))
	_, verified := c.verified.Load(path)
	if now := time.Now(); os.Chtimes(path, now, now) != nil || !verified && !hasChecksum(path, f.GetSha256()) {
		c.makeRoom(f.GetSize())
		if err := c.download(ctx, from, f, path); err != nil {
			return "", err
		}
	}
	c.verified.Store(path, true)
	return path, nil
}

func (c *binaryCache) download(ctx context.Context, from storage.Storage, f *weirpb.File, path string) error {
	r, err := checkpoint.OpenFile(ctx, from, f)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(c.dir, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if _, err := io.Copy(partial, r); err != nil {
		return err
	}
	if err := partial.Chmod(0o700); err != nil {
		return err
	}
	if err := partial.Close(); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

// makeRoom removes the files that were used longest ago, until size more bytes fit.
func (c *binaryCache) makeRoom(size int64) {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		if size += file.Size(); size > c.limit {
			path := filepath.Join(c.dir, file.Name())
			c.verified.Delete(path)
			_ = os.Remove(path)
		}
	}
}

func hasChecksum(path string, want []byte) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return err == nil && bytes.Equal(sum.Sum(nil), want)
}
