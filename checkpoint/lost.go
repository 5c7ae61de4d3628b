package checkpoint

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

// A checkpoint refers to files of earlier ones, so a file that storage loses would
// spoil every later checkpoint. The [Collector] notices that in its listing, the
// JobManager tells the workers, and their next checkpoint stores the file again.

// maxLost limits the names in one report. The next report has the rest.
const maxLost = 10_000

// LostError names files of a run's newest checkpoint that are missing from storage, or are of the wrong size.
type LostError struct{ Names []string }

func (e *LostError) Error() string {
	return fmt.Sprintf("storage has lost %d of the files that the last checkpoint needs, such as %s", len(e.Names), e.Names[0])
}

// findLost returns a [LostError] if a listing lacks any of the files.
func findLost(listing []storage.Object, files []*weirpb.File) error {
	sizes := make(map[string]int64, len(listing))
	for _, object := range listing {
		sizes[object.Name] = object.Size
	}
	var names []string
	for _, f := range files {
		if size, there := sizes[f.Name]; !there || size != f.Size {
			names = append(names, f.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return &LostError{names[:min(len(names), maxLost)]}
}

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
func (c *Copies) NoteLost(names []string) {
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
func (c *Copies) Reuse(ctx context.Context, files ...*weirpb.File) (bool, error) {
	for _, f := range files {
		if !c.lost.take(f.Name) {
			continue
		}
		path := c.pathOf(f)
		if !holds(path, f) {
			return false, nil
		}
		if err := c.uploadAgain(ctx, f, path); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *Copies) uploadAgain(ctx context.Context, f *weirpb.File, path string) error {
	local, err := os.Open(path)
	if err != nil {
		return err
	}
	defer local.Close()
	return c.retry(ctx, "upload "+f.Name+" again", path, func(ctx context.Context) error {
		_, err := WriteFile(ctx, c.storage, f.Name, io.NewSectionReader(local, 0, f.Size), f.Size)
		return err
	})
}
