package cdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// slot is what the server says of a replication slot.
type slot struct {
	// Fits says that the slot decodes this database with pgoutput.
	Fits bool
	// Lost says that the server has removed log that the slot needs.
	Lost      bool
	Confirmed pglogrepl.LSN
	// ReaderPID is the process that reads from the slot, or zero.
	ReaderPID int32
}

const slotQuery = `
select coalesce(plugin = 'pgoutput' and database = current_database(), false), coalesce(wal_status = 'lost', false),
	coalesce(confirmed_flush_lsn, '0/0')::text, coalesce(active_pid, 0)
from pg_replication_slots where slot_name = $1::text`

// findSlot returns nil if the source's slot does not exist.
func (s *session) findSlot(ctx context.Context) (*slot, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rows, _ := s.watch.conn.Query(ctx, slotQuery, s.table.Slot)
	found, err := pgx.CollectOneRow(rows, pgx.RowToAddrOfStructByPos[slot])
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil
	case err == nil && !found.Fits:
		return nil, link.Fatal(fmt.Errorf("replication slot %q belongs to another database or program: give cdc.Table.Slot another name", s.table.Slot))
	}
	return found, err
}

// checkSlot checks that a slot can give every change from an LSN on. The server itself would start later, and say nothing.
func (s *session) checkSlot(found *slot, from pglogrepl.LSN) error {
	var cause string
	switch {
	case found == nil:
		cause = "is gone, and with it the changes that the job has not read. If cdc.Table.Slot was changed, change it back. Otherwise"
	case found.Lost:
		cause = "fell further behind than max_slot_wal_keep_size, so the server has removed changes that the job has not read. To go on,"
	case found.Confirmed > from:
		cause = fmt.Sprintf("has moved on to %s, but the job's position is %s, so the changes between are gone. "+
			"Either the job starts from an old snapshot, or another job uses the slot. Start from the latest checkpoint, or", found.Confirmed, from)
	default:
		return nil
	}
	return link.Fatal(fmt.Errorf("replication slot %q %s %s", s.table.Slot, cause, startOver))
}

// ensureSlot gives a source that has emitted nothing a slot. One that exists will do: a crash may have come before the first checkpoint.
func (s *session) ensureSlot(ctx context.Context) error {
	found, err := s.findSlot(ctx)
	if err != nil || found != nil && !found.Lost {
		return err
	}
	if found != nil {
		if err := pglogrepl.DropReplicationSlot(ctx, s.log.conn, s.quotedSlot(), pglogrepl.DropReplicationSlotOptions{}); err != nil {
			return err
		}
	}
	_, err = s.createSlot(ctx, s.log.conn, s.quotedSlot(), pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "NOEXPORT_SNAPSHOT"})
	return err
}

func (s *source) quotedSlot() string { return catalog.Quote(s.table.Slot) }

// slowSlot is how long the making of a slot may take before the job's status shows it.
const slowSlot = 3 * time.Second

// createSlot has no time limit, since the server first waits for all transactions that have written anything.
func (s *source) createSlot(ctx context.Context, conn *pgconn.PgConn, name string, options pglogrepl.CreateReplicationSlotOptions) (pglogrepl.CreateReplicationSlotResult, error) {
	defer s.showTrouble(ctx, slowSlot, "begin the first copy",
		errors.New("the server waits for transactions that were open before it: pg_stat_activity and pg_prepared_xacts show them"))()
	created, err := pglogrepl.CreateReplicationSlot(ctx, conn, name, "pgoutput", options)
	if err != nil {
		return created, fmt.Errorf("create replication slot %s: %w", name, err)
	}
	return created, nil
}

const evictQuery = `
select pg_terminate_backend(pid) from pg_stat_activity, cast(substring(application_name from '[0-9]+$') as numeric) attempt
where usename = session_user and starts_with(application_name, $1::text) and (attempt < $2::bigint or attempt = $2::bigint and pid = $3::int)`

// evict ends all connections of the run's earlier attempts, and the slot's reader if that is a connection which this attempt has lost.
// A worker that is frozen or cut off would keep the slot for a minute, and its copy would hold back vacuum and ALTER TABLE with no limit.
func (s *session) evict(ctx context.Context, readerPID int32) error {
	_, err := s.watch.conn.Exec(ctx, evictQuery, s.applicationPrefix(), s.s.Attempt(), readerPID)
	return err
}

// startLog takes the slot, and has the server send the transactions that commit from an LSN on.
func (s *session) startLog(ctx context.Context, from pglogrepl.LSN) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := s.findSlot(ctx)
	if err == nil {
		err = s.checkSlot(found, from)
	}
	if err == nil {
		err = s.evict(ctx, found.ReaderPID)
	}
	if err == nil {
		err = s.log.start(ctx, from)
	}
	if err != nil {
		return err
	}
	// Only now can nobody else move the slot.
	found, err = s.findSlot(ctx)
	if err != nil {
		return err
	}
	if err := s.checkSlot(found, from); err != nil {
		return err
	}
	s.log.confirmed = found.Confirmed
	return nil
}
