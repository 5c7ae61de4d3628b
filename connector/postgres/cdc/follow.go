package cdc

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// gatherPause lets messages gather when all have been read. The server sends each
// by itself, and both sides would spend most of their time on waking this one.
const gatherPause = time.Millisecond

// follower turns the log into changes.
type follower[T any] struct {
	*session
	emitter *emitter[T]
	batch   batch[T]
	// oid is the table's. The publication may list others.
	oid uint32
	// relation is nil until the server has described the table.
	relation *relation
	// at is how far the messages have come. The server sends the transaction at resumed from its beginning.
	at, resumed   place
	inTransaction bool
}

func newFollower[T any](s *session, e *emitter[T]) *follower[T] {
	return &follower[T]{session: s, emitter: e, oid: s.watch.layout.Load().stamp.OID, at: place{LSN: e.at.Log.LSN}, resumed: e.at.Log}
}

// catchUp brings the rows that are already copied up to the snapshot.
func (f *follower[T]) catchUp(ctx context.Context) error {
	for f.at.LSN < f.snapshot.lsn {
		if err := f.step(ctx, f.snapshot.lsn); err != nil {
			return err
		}
	}
	return nil
}

// follow emits changes until something fails.
func (f *follower[T]) follow(ctx context.Context) error {
	// A table that is never quiet counts as loaded once the changes from before the connection are in.
	loaded := false
	for {
		if quiet := f.log.drained() && !f.inTransaction; f.at.LSN >= f.log.system.XLogPos && (quiet || !loaded) {
			if err := f.emitter.out.CaughtUp(); err != nil {
				return err
			}
			loaded = true
		}
		if err := f.step(ctx, math.MaxUint64); err != nil {
			return err
		}
	}
}

// step emits one batch. It reads no change that commits at the limit or later.
func (f *follower[T]) step(ctx context.Context, limit pglogrepl.LSN) error {
	if f.log.drained() {
		time.Sleep(gatherPause)
	}
	if err := f.log.renewPatience(); err != nil {
		return err
	}
	for more := true; more; more = f.at.LSN < limit && !f.batch.full() && !f.log.drained() {
		message, err := f.log.receive()
		if err == nil {
			f.batch.bytes += len(message)
			err = f.handle(ctx, message)
		}
		if err != nil {
			return err
		}
	}
	if !f.emitter.at.Copied && len(f.batch.changes) > 0 {
		copied, err := f.snapshot.whichAreCopied(ctx, f.batch.marks, f.emitter.at.LastKey)
		if err != nil {
			return err
		}
		f.batch.retain(copied)
	}
	if err := f.emitter.emit(&f.batch); err != nil {
		return err
	}
	f.batch.reset()
	f.read.Store(uint64(f.at.LSN))
	return f.emitter.advance(f.at)
}

func (f *follower[T]) handle(ctx context.Context, message []byte) error {
	switch message[0] {
	case pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message[1:])
		if err == nil && !f.inTransaction {
			f.at.LSN = max(f.at.LSN, keepalive.ServerWALEnd)
		}
		return err
	case pglogrepl.XLogDataByteID:
		data, err := pglogrepl.ParseXLogData(message[1:])
		if err != nil {
			return err
		}
		parsed, err := pglogrepl.Parse(data.WALData)
		if err != nil {
			return link.Lasting(fmt.Errorf("read the log at %s: %w", data.WALStart, err))
		}
		return f.apply(ctx, parsed)
	}
	return nil
}

func (f *follower[T]) apply(ctx context.Context, message pglogrepl.Message) (err error) {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		f.at, f.inTransaction = place{LSN: m.FinalLSN}, true
	case *pglogrepl.CommitMessage:
		f.at, f.inTransaction = place{LSN: m.TransactionEndLSN}, false
	case *pglogrepl.RelationMessage:
		if m.RelationID == f.oid {
			f.relation, err = f.relationOf(ctx, m)
		}
	case *pglogrepl.InsertMessage:
		f.change(m.RelationID, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		f.change(m.RelationID, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		f.change(m.RelationID, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		if slices.Contains(m.RelationIDs, f.oid) && f.takeStep() {
			return f.stopUnlessSkipped(f.at.String(), "the table was truncated, and the log does not say which rows it had. "+
				"To go on as if they were still there, skip this. Otherwise "+startOver+". DELETE would not have stopped the job")
		}
	}
	return err
}

// takeStep moves on within the transaction, and reports whether the step is new.
func (f *follower[T]) takeStep() bool {
	f.at.Steps++
	return f.at.after(f.resumed)
}

// change adds the changes for a row of the log. The server sends no old row for an insert, nor for most updates that keep their key.
func (f *follower[T]) change(oid uint32, oldRow, newRow *pglogrepl.TupleData) {
	if oid != f.oid {
		return
	}
	r := f.relation
	before, _ := r.values(r.before, oldRow, nil)
	after, missing := r.values(r.after, newRow, before)
	if f.takeStep() && before != nil && (after == nil || !r.sameKey(before, after)) {
		f.batch.add(r.decoder, f.markOf(before), before, true)
	}
	if f.takeStep() && after != nil {
		f.batch.add(r.decoder, f.markOf(after), after, false)
		if missing != nil {
			f.batch.reject(r.decoder, after, missing)
		}
	}
}

func (f *follower[T]) markOf(values [][]byte) mark {
	if f.emitter.at.Copied {
		return mark{place: f.at}
	}
	return mark{f.at, keyOf(values, f.relation.key)}
}
