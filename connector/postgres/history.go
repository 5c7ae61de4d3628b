package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/stream"
)

// history notices that the server has lost a commit, as in a failover to a
// standby that was behind, or a restore from backup.
//
// Batches are written in order. So when one is due, the server's marker must have
// reached every earlier batch of that sequence. The history holds a few such
// batches, in checkpoints too: the latest that were written, and the first of
// each checkpoint that still waits. A stopped job has only the latter to go by,
// since its last batches are written after its last checkpoint.
type history struct {
	s     *stream.Subtask
	place string
	// staging says that the next checkpoint will have a batch. It belongs to the subtask's goroutine.
	staging bool

	mu      sync.Mutex
	batches []knownBatch
	// confirmed is the last batch that this attempt has committed.
	confirmed stream.Marker
}

type knownBatch struct {
	Marker stream.Marker
	// Place names the table that the batch was for, as the job's settings did.
	Place string
}

func newHistory(s *stream.Subtask, table Table) *history {
	h := &history{s: s, place: table.URL + " " + catalog.Quote(table.Schema, table.Name)}
	saved := stream.NewNotes[knownBatch](s, "batches")
	s.OnOpen(func(context.Context) error {
		// Each sequence goes to the subtask that finishes its batches. A new run may write wherever it likes.
		h.batches = slices.DeleteFunc(slices.Clone(saved.Items), func(b knownBatch) bool {
			return b.Marker.Run != s.Run() || b.Marker.Subtask%s.Parallelism() != s.Index()
		})
		return nil
	})
	s.OnCheckpoint(func(c stream.Checkpoint) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.staging {
			first := stream.Marker{Run: s.Run(), Sink: s.ID(), Subtask: s.Index(), Checkpoint: c.ID()}
			h.batches, h.staging = append(h.batches, knownBatch{first, h.place}), false
		}
		saved.Items = slices.Clone(h.batches)
		return nil
	})
	return h
}

func sameSequence(a, b stream.Marker) bool { return a.Run == b.Run && a.Subtask == b.Subtask }

// before returns the latest known batch that comes before m, or the zero value.
func (h *history) before(m stream.Marker) (latest knownBatch) {
	for _, b := range h.batches {
		if sameSequence(b.Marker, m) && m.After(b.Marker) && b.Marker.After(latest.Marker) {
			latest = b
		}
	}
	return latest
}

// confirm notes that a batch is committed. The last batch of the checkpoint
// before stays known, since a restart writes this checkpoint from its first batch.
func (h *history) confirm(m stream.Marker) {
	h.mu.Lock()
	defer h.mu.Unlock()
	first := m
	first.Chunk = 0
	kept := h.before(first)
	h.batches = slices.DeleteFunc(h.batches, func(b knownBatch) bool { return sameSequence(b.Marker, m) && !b.Marker.After(m) && b != kept })
	h.batches, h.confirmed = append(h.batches, knownBatch{m, h.place}), m
}

// check returns an error if the server lacks a batch that was committed before the one that is due.
func (h *history) check(due stream.Marker, stored storedMarker) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	expected := h.before(due)
	movedElsewhere := expected.Place != h.place && stored.Checkpoint == 0
	if !expected.Marker.After(stored.Marker) || movedElsewhere {
		return nil
	}
	loss := fmt.Sprintf("subtask %d's marker has gone back from checkpoint %d, batch %d, to checkpoint %d, batch %d: "+
		"the server has lost rows that it had committed, as in a failover to a standby that was behind, or a restore from backup",
		due.Subtask, expected.Marker.Checkpoint, expected.Marker.Chunk, stored.Checkpoint, stored.Chunk)
	if sameSequence(h.confirmed, due) {
		// This error restarts the job, which writes the last checkpoint's batches again. Those may be all that is lost.
		return link.Lasting(errors.New(loss))
	}
	// All subtasks give one position, so that one skip covers this loss, and no later one.
	err := h.s.SkipOrFail(stream.Reject{
		Position: fmt.Sprintf("%s@%s/lost/%d", due.Sink, due.Run, stored.serverStarted),
		Reason:   loss + "; resume on a server that has those rows, or start a new job from a savepoint that is older than the loss",
	})
	if err != nil {
		return link.Lasting(err)
	}
	return nil
}
