package stream

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	// A stage file is this header, which ends in its version, and then batches: each
	// a count and a size, as big-endian uint32s, and the encoded records.
	stageHeader     = "WEIRSTAG\x00\x00\x00\x01"
	batchHeaderSize = 8

	// A batch ends at either limit, which keeps a sink's transactions short.
	maxBatchRecords = 100_000
	maxBatchBytes   = 8 << 20

	// pieceBytes is the most that one call writes. For a larger write Linux takes larger blocks of memory, which a
	// virtual machine may first have to get back from its host. That was measured at up to ten times the cost.
	pieceBytes = 32 << 10
)

var errBadStage = errors.New("it is not in a format that this release reads")

// stageWriter writes one stage file after another. A file is made for its first batch.
type stageWriter struct{ file *os.File }

func (w *stageWriter) append(dir string, count int, records []byte) (err error) {
	var header []byte
	if w.file == nil {
		w.file, err = os.CreateTemp(dir, "stage-")
		if err != nil {
			return err
		}
		header = []byte(stageHeader)
	}
	header = binary.BigEndian.AppendUint32(header, uint32(count))
	header = binary.BigEndian.AppendUint32(header, uint32(len(records)))
	if _, err := w.file.Write(header); err != nil {
		return err
	}
	for piece := range slices.Chunk(records, pieceBytes) {
		if _, err := w.file.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// finish closes the file and returns its path, which is empty if there was no batch.
func (w *stageWriter) finish() (path string, err error) {
	file := w.file
	w.file = nil
	if file == nil {
		return "", nil
	}
	return file.Name(), file.Close()
}

func (w *stageWriter) discard() error {
	path, err := w.finish()
	if path == "" {
		return nil
	}
	return errors.Join(err, os.Remove(path))
}

// stageReader reads the batches of a stage file.
type stageReader[T any] struct {
	r io.Reader
	// left is how much of the file is unread. No size in it is believed beyond that.
	left       int64
	codec      *codec.Codec[T]
	conversion *codec.Conversion

	started bool
	data    []byte
}

type stageBatch[T any] struct {
	records []T
	// size is what the records take in the file.
	size int
}

// batches yields each batch, up to the first error. It decodes one while the
// caller writes the one before, and reuses that one's slice afterwards.
func (r *stageReader[T]) batches(yield func(stageBatch[T], error) bool) {
	var current, ahead stageBatch[T]
	var err error
	var reading sync.WaitGroup
	defer reading.Wait()
	readAhead := func() { err = task.Protect(func() error { return r.next(&ahead) }) }
	for readAhead(); err == nil; reading.Wait() {
		current, ahead = ahead, current
		reading.Go(readAhead)
		if !yield(current, nil) {
			return
		}
	}
	if err != io.EOF {
		yield(stageBatch[T]{}, err)
	}
}

// next reads a batch, or returns io.EOF.
func (r *stageReader[T]) next(into *stageBatch[T]) error {
	if !r.started {
		if header, err := r.read(len(stageHeader)); err != nil || string(header) != stageHeader {
			return cmp.Or(err, errBadStage)
		}
		r.started = true
	}
	if r.left == 0 {
		return io.EOF
	}
	header, err := r.read(batchHeaderSize)
	if err != nil {
		return err
	}
	count, size := int(binary.BigEndian.Uint32(header)), int(binary.BigEndian.Uint32(header[4:]))
	data, err := r.read(size)
	if err != nil || count < 1 || count > min(size, maxBatchRecords) {
		return cmp.Or(err, errBadStage)
	}
	if !r.conversion.Identical() {
		data, err = r.conversion.AppendBatch(nil, data, count)
		if err != nil {
			return err
		}
	}
	into.records, into.size = slices.Grow(into.records[:0], count)[:count], size
	return r.codec.DecodeBatch(data, into.records)
}

// read never returns io.EOF, which would pass a file that was cut short for a whole one.
func (r *stageReader[T]) read(size int) ([]byte, error) {
	r.left -= int64(size)
	if r.left < 0 || size < 0 {
		return nil, errBadStage
	}
	r.data = slices.Grow(r.data[:0], size)[:size]
	_, err := io.ReadFull(r.r, r.data)
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return r.data, err
}
