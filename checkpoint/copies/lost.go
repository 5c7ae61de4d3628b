package copies

import (
	"context"
	"io"
	"os"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// A checkpoint refers to files of earlier ones, so a file that storage loses would
// spoil every later checkpoint. The collector notices that in its listing, the
// JobManager tells the workers, and their next checkpoint stores the file again.

// lostFiles holds the names in the latest report that nobody has acted on yet.
type lostFiles struct {
	mu    sync.Mutex
	names map[string]bool
}

func (l *lostFiles) take(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	lost := l.names[name]
	delete(l.names, name)
	return lost
}

// NoteLost takes the JobManager's latest report of files that storage has lost.
func (c *Cache) NoteLost(names []string) {
	c.lost.mu.Lock()
	defer c.lost.mu.Unlock()
	c.lost.names = make(map[string]bool, len(names))
	for _, name := range names {
		c.lost.names[name] = true
	}
}

// Reuse reports whether a new checkpoint may refer to files that were uploaded
// before. If storage has lost one, Reuse stores its local copy under the same name,
// which mends the earlier checkpoints too. It returns false if there is no sound copy.
func (c *Cache) Reuse(ctx context.Context, files ...*weirpb.File) (bool, error) {
	for _, f := range files {
		if !c.lost.take(f.Name) {
			continue
		}
		path := c.pathOf(f)
		if !Matches(path, f) {
			return false, nil
		}
		if err := c.uploadAgain(ctx, f, path); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *Cache) uploadAgain(ctx context.Context, f *weirpb.File, path string) error {
	local, err := os.Open(path)
	if err != nil {
		return err
	}
	defer local.Close()
	return c.retry(ctx, "upload "+f.Name+" again", path, func(ctx context.Context) error {
		_, err := checkpoint.WriteFile(ctx, c.storage, f.Name, io.NewSectionReader(local, 0, f.Size), f.Size)
		return err
	})
}
