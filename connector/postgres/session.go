package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// session is a connection, and what it has found out about the table.
//
// No setting, prepared statement or temporary table outlasts a transaction,
// since a pooler may then give the server's connection to another program.
type session struct {
	conn *pgx.Conn
	// name is the application_name, by which [evictStalled] knows the table's other sessions.
	name string
	// waitCancelled says that the server has stopped waiting for a standby to confirm a commit.
	waitCancelled bool
	// The tables' names are quoted and qualified. rejects is empty if there is no such table.
	table, markers, rejects string
	// layout is the result of [layoutQuery], from before the columns were bound.
	layout   string
	bindings []binding
	// defaulted are the columns that no field goes to, and that the server does not generate.
	defaulted []catalog.Column
	statements
	// deletion is nil unless the records are changes.
	deletion *deletion
}

func dial(ctx context.Context, config *pgx.ConnConfig, table string) (_ *session, err error) {
	s := &session{name: "weir " + table}
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		// This warning has no code of its own, and its text is translated.
		s.waitCancelled = s.waitCancelled || notice.Routine == "SyncRepWaitForLSN"
	}
	s.conn, err = pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// begin starts a transaction that
//   - has no time limit but the writer's own, which grows until the batch gets through;
//   - waits for nobody for long, and keeps no lock for a process that has gone silent;
//   - fails at the statement with the bad row, and not at the commit;
//   - takes no commit for done that a crash could undo, and hears the warning that [session.commit] needs.
func (s *session) begin(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, `begin isolation level read committed;
		set local statement_timeout = 0;
		select set_config('transaction_timeout', '0', true) where current_setting('transaction_timeout', true) is not null;
		set local lock_timeout = '2s';
		set local idle_in_transaction_session_timeout = '30s';
		set constraints all immediate;
		select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off';
		set local client_min_messages = warning`)
	if err != nil {
		return err
	}
	// The name stays on a connection that is the sink's own. A pooler gives its clients made-up process ids.
	_, err = s.conn.Exec(ctx, `select set_config('application_name', $1, pg_backend_pid() <> $2::bigint)`, s.name, s.conn.PgConn().PID())
	return err
}

// commit succeeds only if the synchronous standbys have the transaction too. When
// its wait for them is cancelled, the server reports success and adds a warning.
func (s *session) commit(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, "commit")
	switch {
	case s.waitCancelled:
		return errors.New("a commit's wait for the synchronous standby was cancelled")
	case pgconn.Timeout(err):
		return fmt.Errorf("a commit was not confirmed in time, so check that the server and any synchronous standby are up: %w", err)
	}
	return err
}

// evictStalled ends the table's other sessions that are in a transaction and have
// left the server waiting. No timeout of the server's interrupts a COPY that waits
// for its client, so a frozen worker's locks would stay for as long as it does.
// Ending a session that was only slow is harmless: its batch is tried again.
const evictStalled = `
select pg_terminate_backend(pid) from pg_stat_activity
where application_name = current_setting('application_name') and datname = current_database() and usename = session_user
	and xact_start is not null and wait_event = 'ClientRead' and state_change < now() - interval '3 seconds'`

// prepare finds the table, checks that the fields fit it, and makes Weir's own tables.
func (s *session) prepare(ctx context.Context, table Table, takes records) error {
	schema, partitioned, err := catalog.Find(ctx, s.conn, table.Schema, table.Name)
	if err != nil {
		return err
	}
	s.table, s.markers = catalog.Quote(schema, table.Name), catalog.Quote(schema, markersTable)
	if err := s.conn.QueryRow(ctx, layoutQuery, s.table).Scan(&s.layout); err != nil {
		return err
	}
	columns, err := catalog.ColumnsOf(ctx, s.conn, s.table)
	if err != nil {
		return err
	}
	s.bindings, err = bind(exactTypes(), takes.fields, columns)
	if err != nil {
		return link.Fatal(fmt.Errorf("the record does not fit: %w", err))
	}
	s.defaulted = leftToTheTable(columns, s.bindings)
	s.statements = statementsFor(s.table, partitioned, s.bindings, s.defaulted)
	if takes.areChanges {
		s.deletion = deletionFor(s.table, partitioned, s.bindings)
	}
	if table.Rejects != "" {
		s.rejects = catalog.Quote(schema, table.Rejects)
		if err := s.ensure(ctx, s.rejects, rejectsColumns); err != nil {
			return err
		}
	}
	return s.ensure(ctx, s.markers, markersColumns)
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

// holdLayout keeps the table from being altered, and checks that it has not
// been. The server would read a binary value as whatever its column now is.
func (s *session) holdLayout(ctx context.Context) error {
	// Parsing an insert takes its lock. LOCK TABLE would need a right to the whole table.
	if _, err := s.conn.PgConn().Prepare(ctx, "", "insert into "+s.table+" default values", nil); err != nil {
		return err
	}
	var layout string
	err := s.conn.QueryRow(ctx, layoutQuery, s.table).Scan(&layout)
	if err == nil && layout != s.layout {
		return errors.New("its columns have changed")
	}
	return err
}

// forbiddenSequencesQuery lists the sequences that a column's default needs, and the user may not use.
const forbiddenSequencesQuery = `
select array(select refobjid::regclass::text
	from pg_attribute join pg_attrdef def on (adrelid, adnum) = (attrelid, attnum)
		join pg_depend on (classid, objid, refclassid) = ('pg_attrdef'::regclass, def.oid, 'pg_class'::regclass)
		join pg_class used on used.oid = refobjid
	where attrelid = $1::text::regclass and attname = $2::text
		and case relkind when 'S' then not has_sequence_privilege(refobjid, 'usage, update') end),
	has_column_privilege($1::text, $2::text, 'select') and has_column_privilege($1::text, $2::text, 'insert')`

// checkRightsToNumbers checks the rights to the columns that the table numbers. A
// statement with no rows draws from no sequence, and the server's error names no column.
func (s *session) checkRightsToNumbers(ctx context.Context) error {
	for _, c := range numbered(s.defaulted) {
		var forbidden []string
		var mayCopy bool
		switch err := s.conn.QueryRow(ctx, forbiddenSequencesQuery, s.table, c.Name).Scan(&forbidden, &mayCopy); {
		case err != nil:
			return err
		case len(forbidden) > 0:
			return link.Fatal(fmt.Errorf("the default of column %q needs a sequence: grant the user USAGE on %s", c.Name, strings.Join(forbidden, ", ")))
		case s.isUpsert() && !mayCopy:
			return link.Fatal(fmt.Errorf("grant the user SELECT and INSERT on column %q, so that updates can keep its number and draw no new one", c.Name))
		}
	}
	return nil
}
