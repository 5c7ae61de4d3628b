package stream

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	// stageLimit is how much uncommitted output a subtask holds before the sources are paused.
	stageLimit = 256 << 20
	// eagerBytes of new output do not wait for the interval to end. Where a checkpoint has
	// much state to save, the output must also be eagerRatio times that, so that it pays.
	eagerBytes = 32 << 20
	eagerRatio = 16
	// Every checkpoint lists all the files that wait, so a trickle of records
	// during a long outage must fill the stage too.
	maxStagedFiles = 1024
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

// Position names the batch's record at index i, for a [Reject].
func (m Marker) Position(i int) string {
	return fmt.Sprintf("%s@%s/%d/%d/%d/%d", m.Sink, m.Run, m.Subtask, m.Checkpoint, m.Chunk, i)
}

// BatchWriter writes one batch of a staged sink. In one atomic step it must read
// the last marker of the batch's sequence and, only if this one comes after it,
// write the records and this marker. A [Retryable] error makes it run again.
//
// It is called off the subtask's goroutine, for one batch at a time, in order.
// It must neither change the slice nor keep it.
type BatchWriter[T any] func(ctx context.Context, marker Marker, records []T) error

// Staged makes a sink that is exactly once out of a [BatchWriter].
//
// Records wait in checkpoint storage, and are written only after their
// checkpoint is complete. So no transaction stays open across a checkpoint, and
// an outage of any length loses nothing.
//
// A batch ends at 100,000 records or 8 MiB. After a rescale, all batches of the earlier subtasks are written
// before any new one. A job that starts from this one's checkpoint gets the same batches and markers, and may
// write them elsewhere. So if several targets share one store of markers, the target must be part of a
// marker's key. To notice that a target has lost a commit, remember the last markers in [NewNotes].
//
// A subtask asks for an early checkpoint when it has 32 MiB of new output, or 16 times the state that the
// last checkpoint uploaded if that is more, up to 128 MiB. It does so once at most one earlier checkpoint's
// output is still being written. Its stage is full at 256 MiB, or with the output of 1,024 checkpoints. The
// job then pauses its sources until half is written, and goes on taking checkpoints.
//
// An upgrade of a job that can stop writes all records first, so T is free to change. A failed or stuck job
// may have records waiting, and then T may change only as the type of a state may.
func Staged[T any](setUp func(*Subtask) BatchWriter[T]) Sink[T] {
	return staged(setUp, stageLoad{bytes: stageLimit, files: maxStagedFiles})
}

func staged[T any](setUp func(*Subtask) BatchWriter[T], limit stageLoad) Sink[T] {
	return func(s *Subtask) func(T) error {
		c, err := codec.For[T]()
		if err != nil {
			s.Refuse(err)
		} else if s.instance.Rehearsing() {
			s.instance.Node.StagedSchema = c.Schema().String()
		}
		st := &stage[T]{s: s, codec: c, write: setUp(s), limit: limit, waiting: s.Gauge("staged_bytes")}
		st.commits = newCommits(s, st.commit)
		s.OnCheckpoint(st.seal)
		s.OnClose(st.file.discard)
		return st.add
	}
}

// stagedOutput is the commit of a staged sink. Its one file holds the batches.
// Package snapshot reads Schema by that name.
type stagedOutput struct {
	First  Marker
	Schema string
}

// stageLoad is an amount of uncommitted output.
type stageLoad struct{ bytes, files int }

// stage is a subtask of a staged sink. The subtask's goroutine fills one file
// for each checkpoint, and the committing goroutine empties them.
type stage[T any] struct {
	s       *Subtask
	codec   *codec.Codec[T]
	write   BatchWriter[T]
	commits *Commits[stagedOutput]
	limit   stageLoad
	waiting Gauge

	file    stageWriter
	batch   []byte
	records int
	// unsealed is the size of the batches in file.
	unsealed int
	// asked says that those have made the stage ask for a checkpoint.
	asked bool
	// sealed is the last checkpoint that the stage has taken part in, or zero.
	sealed uint64

	mu   sync.Mutex
	held stageLoad
}

func (st *stage[T]) add(record T) (err error) {
	st.batch, err = st.codec.Append(st.batch, &record)
	if err != nil {
		return err
	}
	st.records++
	if st.records >= maxBatchRecords || len(st.batch) >= maxBatchBytes {
		return st.endBatch()
	}
	return nil
}

// endBatch appends the batch to the interval's file. A full disk may pass, so its error is retryable.
func (st *stage[T]) endBatch() error {
	if st.records == 0 {
		return nil
	}
	err := st.file.append(st.s.ScratchDir(), st.records, st.batch)
	st.hold(stageLoad{bytes: len(st.batch)})
	st.unsealed += len(st.batch)
	if worthwhile := min(max(eagerBytes, eagerRatio*st.s.op.StateUploaded()), stageLimit/2); !st.asked && int64(st.unsealed) >= worthwhile {
		st.asked = true
		st.s.op.AskForCheckpointAfter(st.sealed)
	}
	st.batch, st.records = st.batch[:0], 0
	return Retryable(err)
}

// hold counts uncommitted output. A full stage takes more once half of it is written.
func (st *stage[T]) hold(change stageLoad) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.held.bytes += change.bytes
	st.held.files += change.files
	st.waiting.Set(int64(st.held.bytes))
	if st.held.bytes >= st.limit.bytes || st.held.files >= st.limit.files {
		st.s.op.SetStageFull(true)
	} else if st.held.bytes <= st.limit.bytes/2 && st.held.files <= st.limit.files/2 {
		st.s.op.SetStageFull(false)
	}
}

// seal hands the interval's file to a checkpoint.
func (st *stage[T]) seal(c Checkpoint) error {
	if err := st.endBatch(); err != nil {
		return err
	}
	st.unsealed, st.asked, st.sealed = 0, false, c.ID()
	path, err := st.file.finish()
	if err != nil || path == "" {
		return Retryable(err)
	}
	st.hold(stageLoad{files: 1})
	first := Marker{Run: st.s.Run(), Sink: st.s.ID(), Subtask: st.s.Index(), Checkpoint: c.ID()}
	return st.commits.add(c, stagedOutput{first, st.codec.Schema().String()}, path)
}

// commit writes the batches of one file. It retries each by itself, so an outage costs no reading.
func (st *stage[T]) commit(ctx context.Context, output stagedOutput, stored task.Commit) error {
	conversion, err := st.codec.ConversionFrom(output.Schema)
	if err != nil || len(stored.Files) != 1 {
		return task.Fatal(fmt.Errorf("read the staged output: %w", cmp.Or(err, errBadStage)))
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
	release := st.hold
	if stored.Restored {
		release = func(stageLoad) {}
	}

	marker := output.First
	reader := &stageReader[T]{r: file, left: stored.Files[0].Size, codec: st.codec, conversion: conversion}
	for batch, err := range reader.batches {
		if err != nil {
			return fmt.Errorf("read the staged output %s: %w", stored.Files[0].Name, err)
		}
		err = st.s.op.RetryCall(ctx, retry.Commit(marker.Checkpoint), func(ctx context.Context) error {
			return st.write(ctx, marker, batch.records)
		})
		if err != nil {
			return err
		}
		marker.Chunk++
		stored.NoteHeadway()
		release(stageLoad{bytes: -batch.size})
	}
	release(stageLoad{files: -1})
	return nil
}
