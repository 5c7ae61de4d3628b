package file

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/stream"
)

const (
	// maxRollBytes leaves room for a second draft of the same size.
	maxRollBytes = maxDraftBytes / 2
	// maxRolling drafts of a subtask stay open after a checkpoint. The oldest of any more are ended.
	maxRolling = 1024
)

// Roll has a sink keep each file open across checkpoints, until the file has so many bytes or is so old.
// The next checkpoint then publishes it. Size is at most 512 MiB. An age of zero ends all files at each checkpoint.
//
// A savepoint, a stop, a rescale, an upgrade and the end of the input publish all open files. So does the first
// checkpoint after a crash. The records of a job that has failed or was canceled stay in hidden files until it is resumed,
// and `weir delete` refuses such a job unless it is given --discard-output.
//
// A sink that rolls has the state "open-files", so an upgrade to one that does not roll needs --drop-state.
// That loses nothing if the job was running or was stopped.
func Roll[T any](size int64, age time.Duration) SinkOption[T] {
	return func(c *sinkConfig[T]) {
		c.rolling = rolling{size, age}
		if size <= 0 || size > maxRollBytes || age < 0 {
			c.err = fmt.Errorf("Roll(%d, %v): the size must be from 1 byte to %d MiB, and the age cannot be negative", size, age, maxRollBytes>>20)
		}
	}
}

// rolling says when a draft ends. A size of zero is no limit.
type rolling struct {
	size int64
	age  time.Duration
}

// isFull reports whether a draft has reached the size, counting its buffer as if that did not shrink when it is packed.
func (r rolling) isFull(d *draft) bool { return r.size > 0 && d.Size+int64(len(d.buffer)) >= r.size }

// endIfFull ends a draft that may be full. Records shrink when they are packed, so only that shows whether it is.
func (w *writer) endIfFull(d *draft) error {
	if w.layout.pack != nil {
		if int64(len(d.buffer)) < w.rolling.size && d.Size < w.rolling.size {
			return nil // Many small pieces would pack badly.
		}
		if err := w.flush(d, len(d.buffer)); err != nil || d.Size < w.rolling.size {
			return err
		}
	}
	return w.end(d)
}

// endLargest ends drafts until the others have no more than so many bytes.
func (w *writer) endLargest(limit int64) error {
	if err := w.flushAll(); err != nil {
		return err
	}
	var total int64
	for _, d := range slices.SortedFunc(maps.Values(w.drafts), func(a, b *draft) int { return cmp.Compare(a.Size, b.Size) }) {
		total += d.Size
		if total <= limit {
			continue
		}
		if err := w.end(d); err != nil {
			return err
		}
	}
	return nil
}

// endDue ends the drafts that a checkpoint is to publish, and writes out the buffers of the others.
func (w *writer) endDue(c stream.Checkpoint) error {
	if err := w.flushAll(); err != nil {
		return err
	}
	// A savepoint must not depend on hidden files, which go away as the job runs on.
	all := c.Savepoint() || w.rolling.age == 0
	for _, d := range slices.SortedFunc(maps.Values(w.drafts), func(a, b *draft) int { return a.begun.Compare(b.begun) }) {
		isOld := w.s.Now().Sub(d.begun) >= w.rolling.age || len(w.drafts) > maxRolling
		if all || isOld || w.rolling.isFull(d) || w.periods != nil && w.periods.hasPassed(d.folder) {
			if err := w.end(d); err != nil {
				return err
			}
		}
	}
	return nil
}
