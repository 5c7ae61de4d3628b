package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weirstream/weir/stream"
)

// session is a connection, and what it has found out about the table.
type session struct {
	conn *pgx.Conn
	// The tables' names are quoted and qualified. rejects is empty if there is no such table.
	table, markers, rejects string
	columns                 []column
	bindings                []binding
	statements
}

// settings make a session wait for nobody for long, keep no lock for a process
// that has gone silent, and take no commit for done that a crash could undo.
const settings = `
select set_config('application_name', 'weir ' || $1::text, false),
	set_config('client_encoding', 'UTF8', false),
	set_config('lock_timeout', '2s', false),
	set_config('idle_in_transaction_session_timeout', '30s', false),
	set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false)`

// evictStalled ends the table's other sessions that are in a transaction and have
// left the server waiting. No timeout of the server's interrupts a COPY that waits
// for its client, so a frozen worker's locks would stay for as long as it does.
// Ending a session that was only slow is harmless: its batch is tried again.
const evictStalled = `
select pg_terminate_backend(pid) from pg_stat_activity
where application_name = current_setting('application_name') and datname = current_database() and usename = session_user
	and xact_start is not null and wait_event = 'ClientRead' and state_change < now() - interval '3 seconds'`

func (s *session) configure(ctx context.Context, table string, evict bool) error {
	_, err := s.conn.Exec(ctx, settings, table)
	if err == nil && evict {
		_, err = s.conn.Exec(ctx, evictStalled)
	}
	return err
}

// prepare finds the table, checks that the fields fit it, and makes Weir's own tables.
func (s *session) prepare(ctx context.Context, table Table, fields []field) error {
	schema, err := s.find(ctx, table)
	if err != nil {
		return err
	}
	s.table, s.markers = quote(schema, table.Name), quote(schema, markersTable)
	if s.columns, err = columnsOf(ctx, s.conn, s.table); err != nil {
		return err
	}
	if s.bindings, err = bind(s.conn.TypeMap(), fields, s.columns); err != nil {
		return fatal(fmt.Errorf("the record does not fit: %w", err))
	}
	s.statements = statementsFor(s.table, s.bindings)
	if s.makeInbox != "" {
		if _, err := s.conn.Exec(ctx, s.makeInbox); err != nil {
			return err
		}
	}
	if table.Rejects != "" {
		s.rejects = quote(schema, table.Rejects)
		if err := s.ensure(ctx, s.rejects, rejectsColumns); err != nil {
			return err
		}
	}
	return s.ensure(ctx, s.markers, markersColumns)
}

// find returns the table's schema.
func (s *session) find(ctx context.Context, table Table) (schema string, err error) {
	name := quote(table.Name)
	if table.Schema != "" {
		name = quote(table.Schema, table.Name)
	}
	err = s.conn.QueryRow(ctx, `select nspname from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass($1)`,
		name).Scan(&schema)
	if !errors.Is(err, pgx.ErrNoRows) {
		return schema, err
	}
	advice := "create it first"
	if strings.Contains(table.Name, ".") {
		advice = "give the schema in Table.Schema, and only the table in Table.Name"
	} else if table.Name != strings.ToLower(table.Name) {
		advice = "create it first, or check the name's letter case"
	}
	return "", fatal(fmt.Errorf("database %q has no such table: %s", s.conn.Config().Database, advice))
}

// ensure creates a table that is missing. "If not exists" alone would need the
// right to create even when it does exist, and fails when two sessions race.
func (s *session) ensure(ctx context.Context, table, columns string) error {
	var exists bool
	if err := s.conn.QueryRow(ctx, `select to_regclass($1) is not null`, table).Scan(&exists); err != nil || exists {
		return err
	}
	const turn = 0x77656972 // "weir"
	_, err := s.conn.Exec(ctx, fmt.Sprintf("select pg_advisory_xact_lock(%d); create table if not exists %s (%s)", turn, table, columns))
	if err != nil {
		return fmt.Errorf("create %s: %w", table, err)
	}
	return nil
}

const (
	markersTable   = "weir_markers_v1"
	markersColumns = `run text, sink text, subtask integer, target text, checkpoint bigint not null, chunk integer not null,
		written_by text not null, written_at timestamptz not null default now(), primary key (run, sink, subtask, target)`
)

// claim moves a sequence's marker forward, and reports false if it is that far
// already. The row stays locked, so of two processes with the same batch the
// second waits for the first one's outcome.
//
// A job that starts from another's checkpoint gets that one's batches too, so each
// target table has its own marker. But what a run has written itself counts under
// any name, since the table may have been renamed.
func (s *session) claim(ctx context.Context, m stream.Marker, run string) (bool, error) {
	tag, err := s.conn.Exec(ctx, `insert into `+s.markers+` as last (run, sink, subtask, target, checkpoint, chunk, written_by)
		select $1::text, $2::text, $3::integer, $4::text, $5::bigint, $6::integer, $7::text
		where not exists (select from `+s.markers+` where (run, sink, subtask, written_by) = ($1, $2, $3, $7)
			and target <> $4 and (checkpoint, chunk) >= ($5, $6))
		on conflict (run, sink, subtask, target) do update
		set checkpoint = excluded.checkpoint, chunk = excluded.chunk, written_by = excluded.written_by, written_at = now()
		where (last.checkpoint, last.chunk) < (excluded.checkpoint, excluded.chunk)`,
		m.Run, m.Sink, m.Subtask, s.table, m.Checkpoint, m.Chunk, run)
	return tag.RowsAffected() == 1, err
}
