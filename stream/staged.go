package stream

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	// A batch ends at either limit, which keeps a sink's transactions short.
	maxBatchRecords = 100_000
	maxBatchBytes   = 8 << 20

	// stageLimit is how much uncommitted output a subtask holds before the sources are paused.
	stageLimit = 256 << 20

	// A stage file is this header and then batches, each a count and a size, as
	// big-endian uint32s, and the encoded records.
	stageHeader     = "WEIRSTAG\x00\x00\x00\x01"
	batchHeaderSize = 8
)

// Marker identifies a batch of a staged sink. It is the same however often, and
// by whichever process, the batch is written.
type Marker struct {
	// Run, Sink and Subtask name a sequence of batches. Subtask is the one that
	// staged the batch, which after a rescale may no longer exist.
	Run     string
	Sink    string
	Subtask int
	// Checkpoint and Chunk grow along that sequence.
	Checkpoint uint64
	Chunk      int
}

// After reports whether m comes later than another marker of the same sequence.
func (m Marker) After(other Marker) bool {
	return cmp.Or(cmp.Compare(m.Checkpoint, other.Checkpoint), cmp.Compare(m.Chunk, other.Chunk)) > 0
}

// BatchWriter writes one batch of a staged sink. In one atomic step it must read
// the last marker of the batch's sequence and, only if this one comes after it,
// write the records and this marker. A [Retryable] error makes it run again.
//
// It is called off the subtask's goroutine, for one batch at a time, in order.
// The slice is reused once it returns.
type BatchWriter[T any] func(ctx context.Context, marker Marker, records []T) error

// Staged makes a sink that is exactly once out of a [BatchWriter].
//
// Records wait in checkpoint storage, and are written only after their
// checkpoint is complete. So no transaction stays open across a checkpoint, and
// an outage of any length loses nothing.
func Staged[T any](setUp func(*Subtask) BatchWriter[T]) Sink[T] {
	return func(s *Subtask) func(T) error {
		c, err := codec.For[T]()
		if err != nil {
			s.Refuse(err)
		}
		st := &stage[T]{s: s, codec: c, write: setUp(s), batch: make([]byte, batchHeaderSize)}
		st.commits = newCommits(s, st.commit)
		s.OnCheckpoint(st.seal)
		s.OnClose(st.discard)
		return st.add
	}
}

// stagedOutput is the commit of a staged sink. Its one file holds the batches.
type stagedOutput struct {
	First  Marker
	Schema string
}

type stage[T any] struct {
	s       *Subtask
	codec   *codec.Codec[T]
	write   BatchWriter[T]
	commits *Commits[stagedOutput]

	file    *os.File
	batch   []byte
	records int

	// written is the last batch that this process wrote, so that a retry goes on from there.
	written Marker

	mu   sync.Mutex
	held int
}

func (st *stage[T]) add(record T) (err error) {
	if st.batch, err = st.codec.Append(st.batch, &record); err != nil {
		return err
	}
	if st.records++; st.records >= maxBatchRecords || len(st.batch) >= maxBatchBytes {
		return st.endBatch()
	}
	return nil
}

// endBatch appends the batch to the interval's file. A full disk may pass, so its error is retryable.
func (st *stage[T]) endBatch() (err error) {
	if st.records == 0 {
		return nil
	}
	if st.file == nil {
		if st.file, err = os.CreateTemp(st.s.op.ScratchDir, "stage-"); err != nil {
			return Retryable(err)
		}
		if _, err := st.file.WriteString(stageHeader); err != nil {
			return Retryable(err)
		}
	}
	size := len(st.batch) - batchHeaderSize
	binary.BigEndian.PutUint32(st.batch, uint32(st.records))
	binary.BigEndian.PutUint32(st.batch[4:], uint32(size))
	_, err = st.file.Write(st.batch)
	st.hold(size)
	st.batch, st.records = st.batch[:batchHeaderSize], 0
	return Retryable(err)
}

// hold counts uncommitted bytes. A full stage takes more once half of it is written.
func (st *stage[T]) hold(change int) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.held += change; st.held >= stageLimit {
		st.s.op.SetStageFull(true)
	} else if st.held <= stageLimit/2 {
		st.s.op.SetStageFull(false)
	}
}

// seal hands the interval's file to a checkpoint.
func (st *stage[T]) seal(c Checkpoint) error {
	if err := st.endBatch(); err != nil || st.file == nil {
		return err
	}
	if err := st.file.Close(); err != nil {
		return Retryable(err)
	}
	path := st.file.Name()
	st.file = nil
	first := Marker{Run: st.s.Run(), Sink: st.s.ID(), Subtask: st.s.Index(), Checkpoint: c.ID()}
	return st.commits.add(c, stagedOutput{first, st.codec.Schema().String()}, path)
}

func (st *stage[T]) discard() error {
	if st.file == nil {
		return nil
	}
	return errors.Join(st.file.Close(), os.Remove(st.file.Name()))
}

func (st *stage[T]) commit(ctx context.Context, output stagedOutput, stored task.Commit) error {
	conversion, err := conversionFrom(output.Schema, st.codec)
	if err != nil || len(stored.Files) != 1 {
		return task.Fatal(fmt.Errorf("the staged output does not fit this version of the sink: %w", cmp.Or(err, errBadStage)))
	}
	path, err := stored.Fetch(ctx, 0)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return Retryable(err)
	}
	defer file.Close()
	batches := &stageReader[T]{r: bufio.NewReader(file), left: stored.Files[0].Size, codec: st.codec, conversion: conversion}

	for marker := output.First; ; marker.Chunk++ {
		records, size, err := batches.next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the staged output %s: %w", stored.Files[0].Name, err)
		}
		if st.written.Run == marker.Run && st.written.Subtask == marker.Subtask && !marker.After(st.written) {
			continue
		}
		if err := st.write(ctx, marker, records); err != nil {
			return err
		}
		if st.written = marker; !stored.Restored {
			st.hold(-size)
		}
	}
}

var errBadStage = errors.New("it is not in a format that this release reads")

// stageReader reads the batches of a stage file.
type stageReader[T any] struct {
	r          io.Reader
	left       int64
	codec      *codec.Codec[T]
	conversion *codec.Conversion

	started bool
	data    []byte
	records []T
}

func (r *stageReader[T]) read(size int) ([]byte, error) {
	if r.left -= int64(size); r.left < 0 {
		return nil, errBadStage
	}
	r.data = append(r.data[:0], make([]byte, size)...)
	_, err := io.ReadFull(r.r, r.data)
	return r.data, err
}

// next returns a batch and its encoded size, or io.EOF.
func (r *stageReader[T]) next() ([]T, int, error) {
	if !r.started {
		if header, err := r.read(len(stageHeader)); err != nil || string(header) != stageHeader {
			return nil, 0, errBadStage
		}
		r.started = true
	}
	if r.left == 0 {
		return nil, 0, io.EOF
	}
	header, err := r.read(batchHeaderSize)
	if err != nil {
		return nil, 0, err
	}
	count, size := int(binary.BigEndian.Uint32(header)), int(binary.BigEndian.Uint32(header[4:]))
	data, err := r.read(size)
	if err != nil || count > min(size, maxBatchRecords) {
		return nil, 0, cmp.Or(err, errBadStage)
	}
	if !r.conversion.Identical() {
		if data, err = r.conversion.AppendBatch(nil, data, count); err != nil {
			return nil, 0, err
		}
	}
	r.records = append(r.records[:0], make([]T, count)...)
	return r.records, size, r.codec.DecodeBatch(data, r.records)
}
