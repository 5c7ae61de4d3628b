package cdc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/internal/retry"
)

const checkInterval = time.Second

// watch keeps an eye on the catalog. The log says nothing when a table is dropped, rewritten or taken out of its publication.
type watch struct {
	*source
	// layout is the table as the last check found it.
	layout atomic.Pointer[layout]
	// copying says that the order of keys matters, because the first copy has begun and is not complete.
	copying atomic.Bool

	// mu guards the rest while the session runs.
	mu   sync.Mutex
	conn *pgx.Conn
	// schema is the table's, and name is its quoted and qualified name.
	schema, name string
	// seen is the last result of [factsQuery] that passed all checks.
	seen string
	// stamp is nil until the table has been seen.
	stamp *stamp
}

// start makes the first check.
func (w *watch) start(ctx context.Context, at Position) error {
	schema, _, err := catalog.Find(ctx, w.conn, w.table.Schema, w.table.Name)
	if err != nil {
		return err
	}
	w.schema, w.name = schema, catalog.Quote(schema, w.table.Name)
	if at.begun() {
		w.stamp = at.Table
		w.copying.Store(!at.Copied)
	}
	l, err := w.check(ctx)
	if err != nil || at.Copied {
		return err
	}
	_, err = w.conn.Exec(ctx, l.selectRows()+" limit 0")
	if link.CodeOf(err) == notPermitted {
		return link.Fatal(fmt.Errorf("the first copy needs SELECT on the columns, and BYPASSRLS if the table has policies: %w", err))
	}
	return err
}

// check returns the table as it is now, unless the source cannot go on with it.
func (w *watch) check(ctx context.Context) (*layout, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	text, f, err := w.facts(ctx)
	if err != nil || text == w.seen {
		return w.layout.Load(), err
	}
	if err := cmp.Or(w.stamp.checkSameTable(f), f.checkKind(w.name)); err != nil {
		return nil, err
	}
	columns, err := catalog.ColumnsOf(ctx, w.conn, w.name)
	if err != nil {
		return nil, err
	}
	l, err := f.bind(w.name, w.fields, columns)
	if err != nil {
		return nil, err
	}
	// The publication comes last: on a table with no replica identity, it would make every update fail.
	if f.Publication == nil && w.stamp == nil {
		f.Publication, err = w.publish(ctx)
		if err != nil {
			return nil, err
		}
	}
	if err := f.checkPublication(w.table.Publication, w.name); err != nil {
		return nil, err
	}
	l.stamp = stampOf(f, l, w.stamp)
	if w.stamp != nil {
		if err := w.checkAltered(w.stamp, l, *f.Publication, w.copying.Load()); err != nil {
			return nil, err
		}
	}
	w.seen, w.stamp = text, l.stamp
	w.layout.Store(l)
	return l, nil
}

func (w *watch) facts(ctx context.Context) (text string, f facts, err error) {
	err = w.conn.QueryRow(ctx, factsQuery, w.schema, w.table.Name, w.table.Publication).Scan(&text)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", f, link.Fatal(errors.New("it is gone. If it was renamed, upgrade the job to the new name. Otherwise " + startOver))
	}
	if err == nil {
		err = json.Unmarshal([]byte(text), &f)
	}
	return text, f, err
}

func (w *watch) publish(ctx context.Context) (*publicationFacts, error) {
	create := fmt.Sprintf("create publication %s for table only %s", catalog.Quote(w.table.Publication), w.name)
	_, err := w.conn.Exec(ctx, create)
	if link.CodeOf(err) == notPermitted {
		return nil, link.Fatal(fmt.Errorf("have the table's owner run `%s`: %w", create, err))
	} else if err != nil {
		return nil, err
	}
	_, f, err := w.facts(ctx)
	return f.Publication, err
}

// keepChecking checks the table and sets the gauges, until something fails.
func (w *watch) keepChecking(ctx context.Context) error {
	for {
		_, err := w.check(ctx)
		if err == nil {
			err = w.measure(ctx)
		}
		if err == nil {
			err = retry.Sleep(ctx, checkInterval)
		}
		if err != nil {
			return err
		}
	}
}

const measureQuery = `
select (pg_current_wal_lsn() - '0/0')::bigint,
	coalesce((select pg_current_wal_lsn() - restart_lsn from pg_replication_slots where slot_name = $1::text), 0)::bigint`

func (w *watch) measure(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var end, retained int64
	if err := w.conn.QueryRow(ctx, measureQuery, w.table.Slot).Scan(&end, &retained); err != nil {
		return err
	}
	w.s.Gauge("retained_log_bytes").Set(retained)
	w.s.Gauge("unread_log_bytes").Set(max(end-int64(w.read.Load()), 0))
	return nil
}
