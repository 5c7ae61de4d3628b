package postgres

import (
	"context"
	"reflect"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// siftSize is how many rows are few enough to try one by one.
const siftSize = 256

// batch is rows on their way into the table, inside a transaction.
type batch struct {
	*session
	rows reflect.Value
	// refused holds the reason for each row that is left out, by its index.
	refused map[int]string
}

// load writes a range of rows, but for those that are refused. The server names
// at most one bad row of a COPY, and not reliably, so a range that fails is halved.
func (b *batch) load(ctx context.Context, from, to int) error {
	if _, err := b.conn.Exec(ctx, "savepoint good"); err != nil {
		return err
	}
	err := b.copyIn(ctx, from, to)
	if _, refused := refusal(err); !refused {
		if err == nil {
			_, err = b.conn.Exec(ctx, "release good")
		}
		return err
	}
	if _, err := b.conn.Exec(ctx, "rollback to good; release good"); err != nil {
		return err
	}
	if to-from <= siftSize {
		return b.sift(ctx, from, to)
	}
	middle := (from + to) / 2
	if err := b.load(ctx, from, middle); err != nil {
		return err
	}
	return b.load(ctx, middle, to)
}

// copyIn writes a range of rows in bulk, but for those that cannot be encoded.
func (b *batch) copyIn(ctx context.Context, from, to int) error {
	data := newCopyData(from, to, func(dst []byte, i int) []byte {
		dst, err := appendRow(dst, b.bindings, b.rows.Index(i))
		if err != nil {
			b.refused[i] = err.Error()
		}
		return dst
	})
	_, err := b.conn.PgConn().CopyFrom(ctx, data, b.copy)
	if err == nil && b.merge != "" {
		_, err = b.conn.Exec(ctx, b.merge)
	}
	return err
}

// sift writes a range of rows one by one, in a single round trip.
//
// After an error the server skips to the next sync. So each row is followed by
// moving the savepoint, a sync, and a return to the savepoint, which undoes a
// bad row and nothing else.
func (b *batch) sift(ctx context.Context, from, to int) error {
	insert, err := b.conn.Prepare(ctx, "insert one", b.insertOne)
	if err != nil {
		return err
	}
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
		values, err := b.values(i)
		if err != nil {
			b.refused[i] = err.Error()
			continue
		}
		sent = append(sent, i)
		pipeline.SendQueryPrepared(insert.Name, values, []int16{pgtype.BinaryFormatCode}, nil)
		send("release good", "savepoint good")
		send("rollback to good")
	}
	send("release good")
	if err := pipeline.Flush(); err != nil {
		return err
	}
	return b.readVerdicts(pipeline, sent)
}

func (b *batch) readVerdicts(pipeline *pgconn.Pipeline, sent []int) error {
	if err := untilSync(pipeline); err != nil {
		return err
	}
	for _, i := range sent {
		err := untilSync(pipeline)
		if reason, refused := refusal(err); refused {
			b.refused[i] = reason
			err = untilSync(pipeline)
		}
		if err == nil {
			err = untilSync(pipeline)
		}
		if err != nil {
			return err
		}
	}
	return untilSync(pipeline)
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

// values returns a row as parameters.
func (b *batch) values(row int) (values [][]byte, err error) {
	values = make([][]byte, len(b.bindings))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = b.bindings[i].value([]byte{}, b.rows.Index(row))
	}
	return values, err
}
