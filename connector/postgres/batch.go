package postgres

import (
	"context"
	"reflect"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/stream"
)

// siftSize is how many rows are few enough to try one by one.
const siftSize = 256

// batch is rows on their way into the table, inside a transaction.
type batch struct {
	*session
	rows reflect.Value
	// refused holds the reason for each row that is left out, by its index.
	refused map[int]string
	// inboxUsed says that an upsert's inbox may hold rows.
	inboxUsed bool
}

// startBatch moves the marker, and makes the transaction ready for the rows.
func (s *session) startBatch(ctx context.Context, marker stream.Marker, run string, rows reflect.Value) (*batch, error) {
	err := s.moveMarker(ctx, marker, run)
	if err == nil {
		err = s.holdLayout(ctx)
	}
	if err == nil && s.isUpsert() {
		_, err = s.conn.Exec(ctx, s.makeInbox)
	}
	if err == nil && s.deletion != nil {
		_, err = s.conn.Exec(ctx, s.deletion.makeTable)
	}
	return &batch{session: s, rows: rows, refused: map[int]string{}}, err
}

// load writes a range of rows, but for those that are refused. The server names
// at most one bad row of a COPY, and not reliably, so a range that fails is halved.
// That also gets rows through that fail only together, as when a trigger makes their keys equal.
func (b *batch) load(ctx context.Context, from, to int) error {
	if _, err := b.conn.Exec(ctx, "savepoint good"); err != nil {
		return err
	}
	err := b.copyIn(ctx, from, to)
	if !isRefusal(err) {
		if err == nil {
			_, err = b.conn.Exec(ctx, "release good")
		}
		return err
	}
	if _, err := b.conn.Exec(ctx, "rollback to good; release good"); err != nil {
		return err
	}
	if to-from <= siftSize {
		refusals, err := b.sift(ctx, from, to)
		if err != nil {
			return err
		}
		return b.findTableFault(ctx, refusals)
	}
	middle := (from + to) / 2
	if err := b.load(ctx, from, middle); err != nil {
		return err
	}
	return b.load(ctx, middle, to)
}

// copyIn writes a range of rows in bulk, but for those that cannot be encoded.
func (b *batch) copyIn(ctx context.Context, from, to int) error {
	if b.inboxUsed {
		if _, err := b.conn.Exec(ctx, emptyInbox); err != nil {
			return err
		}
	}
	left, err := b.send(ctx, b.copy, from, to, false)
	if err != nil || !b.isUpsert() {
		return err
	}
	b.inboxUsed = true
	// The empty range is the rehearsal, which must run every statement.
	if b.deletion != nil && (left > 0 || from == to) {
		if err := b.deleteRange(ctx, from, to); err != nil {
			return err
		}
	}
	_, err = b.conn.Exec(ctx, b.merge)
	return err
}

// send runs a COPY of either the deletions in a range or its other rows, and returns how many were of the other kind.
func (b *batch) send(ctx context.Context, statement string, from, to int, deletions bool) (left int, err error) {
	data := newCopyData(from, to, func(dst []byte, i int) []byte {
		if b.deletes(i) != deletions {
			left++
			return dst
		}
		dst, err := appendRow(dst, b.bindingsOf(i), b.rows.Index(i), b.arrival(i))
		if err != nil {
			b.refused[i] = err.Error()
		}
		return dst
	})
	_, err = b.conn.PgConn().CopyFrom(ctx, data, statement)
	data.stop()
	return left, err
}

// arrival returns the number that orders a row in an upsert's inbox. An append has none.
func (b *batch) arrival(row int) int {
	if b.isUpsert() {
		return row
	}
	return -1
}

// sift writes a range of rows one by one, in a single round trip, and returns the server's refusals.
//
// After an error the server skips to the next sync. So each row is followed by
// moving the savepoint, a sync, and a return to the savepoint, which undoes a
// bad row and nothing else.
func (b *batch) sift(ctx context.Context, from, to int) ([]*pgconn.PgError, error) {
	pipeline := b.conn.PgConn().StartPipeline(ctx)
	defer pipeline.Close()
	send := func(statements ...string) {
		for _, sql := range statements {
			pipeline.SendQueryParams(sql, nil, nil, nil, nil)
		}
		pipeline.SendPipelineSync()
	}
	var sent []int
	send("savepoint good")
	for i := from; i < to; i++ {
		values, types, err := b.values(i)
		if err != nil {
			b.refused[i] = err.Error()
			continue
		}
		sent = append(sent, i)
		statement := b.insertOne
		if b.deletes(i) {
			statement = b.deletion.one
		}
		// A statement with a name would stay behind on a pooler's connection.
		pipeline.SendQueryParams(statement, values, types, []int16{pgtype.BinaryFormatCode}, nil)
		send("release good", "savepoint good")
		send("rollback to good")
	}
	send("release good")
	if err := pipeline.Flush(); err != nil {
		return nil, err
	}
	return b.readVerdicts(pipeline, sent)
}

func (b *batch) readVerdicts(pipeline *pgconn.Pipeline, sent []int) (refusals []*pgconn.PgError, err error) {
	if err := untilSync(pipeline); err != nil {
		return nil, err
	}
	for _, i := range sent {
		err := untilSync(pipeline)
		if isRefusal(err) {
			refusal := link.ServerError(err)
			b.refused[i], refusals = reasonOf(refusal), append(refusals, refusal)
			err = untilSync(pipeline)
		}
		if err == nil {
			err = untilSync(pipeline)
		}
		if err != nil {
			return nil, err
		}
	}
	return refusals, untilSync(pipeline)
}

// untilSync reads results up to the next sync, or the first error.
func untilSync(pipeline *pgconn.Pipeline) error {
	for {
		result, err := pipeline.GetResults()
		reader, more := result.(*pgconn.ResultReader)
		if more && err == nil {
			_, err = reader.Close()
		}
		if err != nil || !more {
			return err
		}
	}
}

// values returns a row as parameters, with their types.
func (b *batch) values(row int) (values [][]byte, types []uint32, _ error) {
	for _, binding := range b.bindingsOf(row) {
		value, err := binding.encode([]byte{}, b.rows.Index(row).FieldByIndex(binding.field.Index))
		if err != nil {
			return nil, nil, binding.blame(err)
		}
		values, types = append(values, value), append(types, binding.column.Type)
	}
	return values, types, nil
}
