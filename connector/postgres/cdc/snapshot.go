package cdc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// snapshot is connections that all see the table as it was at one place in the log. They keep it from being altered.
type snapshot struct {
	// lsn parts the transactions that the snapshot sees from those that commit there or later.
	lsn    pglogrepl.LSN
	conns  []*pgx.Conn
	layout *layout
}

// takeSnapshot creates a temporary slot, which is the only way to learn a snapshot's exact place in the log.
func (s *session) takeSnapshot(ctx context.Context) (*snapshot, error) {
	exporter, err := s.connectToLog(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(exporter.conn)
	exported, err := s.createSlot(ctx, exporter.conn, "weir_copy_"+strings.ToLower(rand.Text()),
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return nil, err
	}
	snap := &snapshot{}
	snap.lsn, err = pglogrepl.ParseLSN(exported.ConsistentPoint)
	for err == nil && len(snap.conns) < s.table.Connections {
		err = s.join(ctx, snap, exported.SnapshotName)
	}
	if err == nil {
		snap.layout, err = s.watch.check(ctx)
	}
	if err != nil {
		snap.close()
		return nil, err
	}
	s.watch.copying.Store(true)
	return snap, nil
}

// joinSnapshot also makes the server walk the primary key's index, whatever it guesses of a chunk's size.
const joinSnapshot = `begin isolation level repeatable read, read only;
	set transaction snapshot '%s';
	set local enable_seqscan = off; set local enable_sort = off; set local jit = off;
	select set_config('transaction_timeout', '0', true) where current_setting('transaction_timeout', true) is not null;
	%s limit 0`

// sameFileQuery compares the table's file as the snapshot sees it with the present one. A rewritten
// table looks empty to an older snapshot. It also lets comparisons find the operators that the key is sorted by.
const sameFileQuery = `
select (select relfilenode = pg_relation_filenode(oid) from pg_class where oid = $1::text::regclass) is true,
	set_config('search_path', concat_ws(',', nullif(current_setting('search_path'), ''), $2::text), true)`

// join adds a connection to a snapshot.
func (s *session) join(ctx context.Context, snap *snapshot, name string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	snap.conns = append(snap.conns, conn)
	l := s.watch.layout.Load()
	if _, err := conn.Exec(ctx, fmt.Sprintf(joinSnapshot, strings.ReplaceAll(name, "'", "''"), l.selectRows())); err != nil {
		return err
	}
	var same bool
	err = conn.QueryRow(ctx, sameFileQuery, l.name, strings.Join(l.keySchemas, ",")).Scan(&same, nil)
	if err == nil && !same {
		return errors.New("it was rewritten as the copy began")
	}
	return err
}

func (s *snapshot) close() {
	for _, conn := range s.conns {
		hangUp(conn)
	}
}

// whichAreCopied says of each change whether its key is no later than last. Only the server knows how keys are sorted.
func (s *snapshot) whichAreCopied(ctx context.Context, marks []mark, last key) ([]bool, error) {
	l := s.layout
	columns := make([][]string, len(l.key))
	for _, m := range marks {
		for i, part := range m.key.parts() {
			columns[i] = append(columns[i], part)
		}
	}
	var arguments []any
	for _, part := range last.parts() {
		arguments = append(arguments, part)
	}
	for _, column := range columns {
		arguments = append(arguments, column)
	}
	query := fmt.Sprintf("select (%s) <= (%s) from unnest(%s) with ordinality as changed (%s, n) order by n",
		l.eachOfKey(func(i int, b binding) string {
			return fmt.Sprintf("k%d::%s %s", i, b.column.BaseTypeName, b.facts.Collate)
		}),
		l.keyParameters(),
		l.eachOfKey(func(i int, _ binding) string { return fmt.Sprintf("$%d::text[]", len(l.key)+i+1) }),
		l.eachOfKey(func(i int, _ binding) string { return fmt.Sprint("k", i) }))
	rows, _ := s.conns[0].Query(ctx, query, arguments...)
	return pgx.CollectRows(rows, pgx.RowTo[bool])
}

// eachOfKey returns a list in SQL with an item for each of the key's columns.
func (l *layout) eachOfKey(item func(i int, b binding) string) string {
	items := make([]string, len(l.key))
	for i, index := range l.key {
		items[i] = item(i, l.bindings[index])
	}
	return strings.Join(items, ", ")
}

func (l *layout) keyColumns() string {
	return l.eachOfKey(func(_ int, b binding) string { return "copied." + catalog.Quote(b.column.Name) })
}

func (l *layout) keyParameters() string {
	return l.eachOfKey(func(i int, b binding) string { return fmt.Sprintf("$%d::%s", i+1, b.column.BaseTypeName) })
}

// selectRows returns a query for the column of each binding.
func (l *layout) selectRows() string {
	names := make([]string, len(l.bindings))
	for i, b := range l.bindings {
		names[i] = catalog.Quote(b.column.Name)
	}
	return fmt.Sprintf("select %s from only %s copied", strings.Join(names, ", "), l.name)
}

// rowsAfter starts a query for some of the rows that follow a key, in order.
func (l *layout) rowsAfter(ctx context.Context, conn *pgx.Conn, after key, offset, limit int) *pgconn.ResultReader {
	query := l.selectRows()
	var parameters [][]byte
	for _, part := range after.parts() {
		parameters = append(parameters, []byte(part))
	}
	if after != "" {
		query += fmt.Sprintf(" where (%s) > (%s)", l.keyColumns(), l.keyParameters())
	}
	query += fmt.Sprintf(" order by %s offset %d limit %d", l.keyColumns(), offset, limit)
	return conn.PgConn().ExecParams(ctx, query, parameters, nil, nil, nil)
}

// onlyKey returns the layout of a query for just the key, which the index can answer alone.
func (l *layout) onlyKey() *layout {
	narrow := &layout{name: l.name}
	for i, index := range l.key {
		narrow.bindings, narrow.key = append(narrow.bindings, l.bindings[index]), append(narrow.key, i)
	}
	return narrow
}
