package postgres

import (
	"context"

	"github.com/weirstream/weir/stream"
)

const (
	markersTable   = "weir_markers_v1"
	markersColumns = `run text, sink text, subtask integer, target text, checkpoint bigint not null, chunk integer not null,
		written_by text not null, written_at timestamptz not null default now(), primary key (run, sink, subtask, target)`
)

// storedMarker is how far a sequence of batches has come in the table. Its checkpoint is zero before the first.
type storedMarker struct {
	stream.Marker
	// serverStarted, in microseconds since 1970, tells one life of a server from another.
	serverStarted int64
}

// beginAtMarker starts a transaction, and returns the stored marker of m's sequence.
//
// It writes the marker's row, even if it does not move it. So the commit waits for
// a synchronous standby, and of two processes with the same batch the second waits
// for the first one's outcome.
//
// A job that starts from another's checkpoint gets that one's batches too, so each
// target table has its own marker. But what a run has written itself counts under
// any name, since the table may have been renamed.
func (s *session) beginAtMarker(ctx context.Context, m stream.Marker, run string) (storedMarker, error) {
	stored := storedMarker{Marker: m}
	if err := s.begin(ctx); err != nil {
		return stored, err
	}
	err := s.conn.QueryRow(ctx, `
		with own as (
			insert into `+s.markers+` (run, sink, subtask, target, checkpoint, chunk, written_by) values ($1, $2, $3, $4, 0, 0, $5)
			on conflict (run, sink, subtask, target) do update set written_at = now()
			returning checkpoint, chunk)
		select checkpoint, chunk, (extract(epoch from pg_postmaster_start_time()) * 1e6)::bigint
		from (table own union all select checkpoint, chunk from `+s.markers+` where (run, sink, subtask, written_by) = ($1, $2, $3, $5)) markers
		order by checkpoint desc, chunk desc limit 1`,
		m.Run, m.Sink, m.Subtask, s.table, run).Scan(&stored.Checkpoint, &stored.Chunk, &stored.serverStarted)
	return stored, err
}

// moveMarker stores m in the row that [session.beginAtMarker] has locked.
func (s *session) moveMarker(ctx context.Context, m stream.Marker, run string) error {
	_, err := s.conn.Exec(ctx, `update `+s.markers+` set (checkpoint, chunk, written_by) = ($5, $6, $7)
		where (run, sink, subtask, target) = ($1, $2, $3, $4)`, m.Run, m.Sink, m.Subtask, s.table, m.Checkpoint, m.Chunk, run)
	return err
}
