package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const locateTimeout = 10 * time.Second

// lineCounter finds how many lines come before a range. Only a message needs
// that, so it is counted late, and goes on from the last count where it can.
type lineCounter struct {
	mu     sync.Mutex
	file   entry
	counts map[int64]int64 // of the line ends that are complete before an offset
}

// Locate implements [stream.Locator].
func (r *reader[T]) Locate(sp split) string {
	ctx, cancel := context.WithTimeout(context.Background(), locateTimeout)
	defer cancel()
	where, err := r.locate(ctx, sp.Name, sp.Position, sp.Position.Lines)
	if err != nil {
		return fmt.Sprintf("%s, before byte %d", sp.Position.Path, sp.Position.Offset)
	}
	return where
}

// locate returns the file and line of a split's line of that number. Where other files may have
// the same path, before or after this one, it adds a mark, so that a skip does not cover their lines too.
func (r *reader[T]) locate(ctx context.Context, name string, at Position, number int64) (string, error) {
	var before int64
	var err error
	if r.openTable == nil {
		before, err = r.counter.before(ctx, r.files, at.file(), at.From)
	}
	where := fmt.Sprintf("%s:%d", at.Path, before+number)
	if (name != at.Path || at.Rewinds > 0) && !r.s.TakesRejects() {
		where += "@" + at.generation()
	}
	return where, err
}

func (c *lineCounter) before(ctx context.Context, files store, file entry, offset int64) (int64, error) {
	if offset == 0 {
		return 0, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != file {
		c.file, c.counts = file, map[int64]int64{}
	}
	var from int64
	for counted := range c.counts {
		if counted <= offset {
			from = max(from, counted)
		}
	}
	if from == offset {
		return c.counts[offset], nil
	}
	r, err := files.open(ctx, file, from)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	// Each block starts with the last byte of the one before, so that a CR LF is never cut in two.
	count, block := c.counts[from], make([]byte, readBytes+1)
	_, err = io.ReadFull(r, block[:1])
	for ; from < offset && err == nil; err = errors.Join(err, ctx.Err()) {
		n := min(offset-from, readBytes)
		_, err = io.ReadFull(r, block[1:n+1])
		count += int64(bytes.Count(block[:n], []byte("\n")) + bytes.Count(block[:n], []byte("\r")) - bytes.Count(block[:n+1], []byte("\r\n")))
		block[0], from = block[n], from+n
	}
	if err == nil {
		c.counts[offset] = count
	}
	return count, err
}
