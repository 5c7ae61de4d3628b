package taskmanager

import (
	"context"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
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
	// A file's modification time records its last use, for makeRoom.
	now := time.Now()
	exists := os.Chtimes(path, now, now) == nil
	if !exists || !verified && !copies.Matches(path, f) {
		c.makeRoom(f.GetSize())
		if err := copies.Download(ctx, from, f, path, 0o700); err != nil {
			return "", err
		}
	}
	c.verified.Store(path, true)
	return path, nil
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
		size += file.Size()
		if size > c.limit {
			path := filepath.Join(c.dir, file.Name())
			c.verified.Delete(path)
			_ = os.Remove(path)
		}
	}
}
