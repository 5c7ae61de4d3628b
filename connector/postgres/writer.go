package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/stream"
)

const (
	closeTimeout  = time.Second
	firstPatience = time.Minute
)

// patience limits a try. It doubles whenever it runs out, so a batch that is only slow gets through.
// It shrinks again once tries are quick, or after one long outage a silent server would be waited on for hours.
type patience struct{ least, limit time.Duration }

func (p *patience) ranOut() { p.limit *= 2 }

func (p *patience) sufficed(took time.Duration) { p.limit = max(p.least, min(p.limit, 4*took)) }

// writer is a subtask of a sink. Its methods are never called at the same time.
type writer struct {
	s        *stream.Subtask
	table    Table
	server   link.Server
	records  records
	patience patience
	login    *stream.Login
	history  *history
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
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, w.patience.limit)
	defer cancel()
	err := w.connect(ctx)
	if err == nil {
		err = work(ctx)
	}
	w.blocked = link.CodeOf(err) == lockNotAvailable
	if err == nil {
		w.patience.sufficed(time.Since(began))
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		w.patience.ranOut()
	}
	_ = w.close() // The error at hand is the one to tell.
	if link.CodeOf(err) == sequenceUsedUp {
		err = tableFault(err)
	}
	return link.Judge(w.login, fmt.Errorf("table %q: %w", w.table.Name, err))
}

func (w *writer) connect(ctx context.Context) error {
	if w.session != nil {
		return nil
	}
	config, err := w.server.Config(w.s)
	if err != nil {
		return err
	}
	w.session, err = dial(ctx, config, w.table.Name)
	if err != nil {
		return err
	}
	if err := w.session.begin(ctx); err != nil {
		return err
	}
	w.login.Worked()
	if w.blocked {
		if _, err := w.session.conn.Exec(ctx, evictStalled); err != nil {
			return err
		}
	}
	if err := w.session.prepare(ctx, w.table, w.records); err != nil {
		return err
	}
	return w.session.commit(ctx)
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

// rehearse runs every statement with no rows and undoes that, so that a missing
// right or index shows before the job reads anything.
func (w *writer) rehearse(ctx context.Context) error {
	s, marker := w.session, stream.Marker{Run: w.s.Run(), Sink: w.s.ID(), Subtask: -1 - w.s.Index()}
	if _, err := s.beginAtMarker(ctx, marker, w.s.Run()); err != nil {
		return err
	}
	nothing, err := s.startBatch(ctx, marker, w.s.Run(), reflect.Value{})
	if err == nil {
		err = s.checkRightsToNumbers(ctx)
	}
	if err == nil {
		err = nothing.copyIn(ctx, 0, 0)
	}
	if err == nil && s.deletion != nil {
		err = s.checkNoTies(ctx)
	}
	if err == nil && s.rejects != "" {
		err = s.keepRejects(ctx, w.s, nil)
	}
	if err == nil {
		_, err = s.conn.Exec(ctx, "rollback")
	}
	if link.CodeOf(err) == noConflictTarget {
		return link.Fatal(errors.New("it has no primary key or unique index on exactly the key columns that the sink is given"))
	}
	return err
}

// write writes a batch unless its marker is there. It commits either way: the
// marker may come from a commit that stands on the primary alone, and only a
// later commit's wait shows that a synchronous standby has that one too.
func (w *writer) write(ctx context.Context, marker stream.Marker, rows reflect.Value) error {
	stored, err := w.session.beginAtMarker(ctx, marker, w.s.Run())
	if err != nil {
		return err
	}
	var written, refused int
	if marker.After(stored.Marker) {
		if err := w.history.check(marker, stored); err != nil {
			return err
		}
		refused, err = w.load(ctx, marker, rows)
		if err != nil {
			return err
		}
		written = rows.Len() - refused
	}
	if err := w.session.commit(ctx); err != nil {
		return err
	}
	w.history.confirm(marker)
	w.s.Counter("written").Add(int64(written))
	if w.session.rejects != "" {
		w.s.Counter("rejected").Add(int64(refused))
	}
	return nil
}

func (w *writer) load(ctx context.Context, marker stream.Marker, rows reflect.Value) (refused int, err error) {
	b, err := w.session.startBatch(ctx, marker, w.s.Run(), rows)
	if err != nil {
		return 0, err
	}
	if err := b.load(ctx, 0, rows.Len()); err != nil {
		return 0, err
	}
	return len(b.refused), w.reject(ctx, b.rejects(marker))
}
