package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weirstream/weir/stream"
)

const (
	connectTimeout = 10 * time.Second
	closeTimeout   = time.Second
	// firstPatience limits a transaction. It doubles whenever it runs out, so a batch that is only slow gets through.
	firstPatience = time.Minute
)

// writer is a subtask of a sink. Its methods are never called at the same time.
type writer struct {
	s        *stream.Subtask
	table    Table
	config   *pgx.ConnConfig
	fields   []field
	patience time.Duration
	// session is nil after any error, which leaves nothing to clean up on it.
	session *session
	// blocked says that the last try gave up waiting for a lock.
	blocked bool
}

func writeTo[T any](w *writer) stream.BatchWriter[T] {
	return func(ctx context.Context, marker stream.Marker, records []T) error {
		return w.try(ctx, func(ctx context.Context) error { return w.write(ctx, marker, reflect.ValueOf(records)) })
	}
}

func (w *writer) open(ctx context.Context) error { return w.try(ctx, w.rehearse) }

// try runs work on a session, and says of its error whether to retry.
func (w *writer) try(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	err := w.connect(ctx)
	if err == nil {
		err = work(ctx)
	}
	if w.blocked = codeOf(err) == lockNotAvailable; err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		w.patience *= 2
	}
	_ = w.close() // The error at hand is the one to tell.
	err = fmt.Errorf("table %q: %w", w.table.Name, err)
	if passing(err) {
		return stream.Retryable(err)
	}
	return err
}

func (w *writer) connect(ctx context.Context) (err error) {
	if w.session != nil {
		return nil
	}
	config := w.config.Copy()
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// The simple protocol, which a URL can ask for, would splice values into statements.
	config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	if w.table.Password != "" {
		if config.Password, err = w.table.Password.Read(w.s); err != nil {
			return fatal(err)
		}
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	w.session = &session{conn: conn}
	if err := w.session.configure(ctx, w.table.Name, w.blocked); err != nil {
		return err
	}
	return w.session.prepare(ctx, w.table, w.fields)
}

func (w *writer) close() error {
	if w.session == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	conn := w.session.conn
	w.session = nil
	return conn.Close(ctx)
}

// begin starts a transaction in which a statement fails for its own rows, and not the commit.
const begin = "begin isolation level read committed; set constraints all immediate"

// rehearse runs every statement with no rows and undoes that, so that a missing
// right or index shows before the job reads anything.
func (w *writer) rehearse(ctx context.Context) error {
	s := w.session
	if _, err := s.conn.Exec(ctx, begin); err != nil {
		return err
	}
	if _, err := s.claim(ctx, stream.Marker{Run: w.s.Run(), Sink: w.s.ID(), Subtask: -1 - w.s.Index()}, w.s.Run()); err != nil {
		return err
	}
	nothing := &batch{session: s}
	if err := nothing.copyIn(ctx, 0, 0); codeOf(err) == noConflictTarget {
		return fatal(errors.New("it has no primary key or unique index on exactly the key columns that Upsert names"))
	} else if err != nil {
		return err
	}
	if s.rejects != "" {
		if err := s.keepRejects(ctx, w.s, nil); err != nil {
			return err
		}
	}
	_, err := s.conn.Exec(ctx, "rollback")
	return err
}

func (w *writer) write(ctx context.Context, marker stream.Marker, rows reflect.Value) error {
	s := w.session
	if _, err := s.conn.Exec(ctx, begin); err != nil {
		return err
	}
	claimed, err := s.claim(ctx, marker, w.s.Run())
	if err != nil {
		return err
	}
	if !claimed {
		_, err := s.conn.Exec(ctx, "rollback")
		return err
	}
	if err := s.holdLayout(ctx); err != nil {
		return err
	}
	b := &batch{session: s, rows: rows, refused: map[int]string{}}
	if err := b.load(ctx, 0, rows.Len()); err != nil {
		return err
	}
	if err := w.reject(ctx, b.rejects(marker)); err != nil {
		return err
	}
	if _, err := s.conn.Exec(ctx, "commit"); err != nil {
		return err
	}
	w.s.Counter("written").Add(int64(rows.Len() - len(b.refused)))
	if s.rejects != "" {
		w.s.Counter("rejected").Add(int64(len(b.refused)))
	}
	return nil
}

// holdLayout keeps the table from being altered, and checks that it has not
// been. The server would read a binary value as whatever its column now is.
func (s *session) holdLayout(ctx context.Context) error {
	if _, err := s.conn.Exec(ctx, "lock table only "+s.table+" in row exclusive mode"); err != nil {
		return err
	}
	columns, err := columnsOf(ctx, s.conn, s.table)
	if err == nil && !slices.Equal(columns, s.columns) {
		return errors.New("its columns have changed")
	}
	return err
}
