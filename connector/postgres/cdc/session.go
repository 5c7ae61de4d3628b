package cdc

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// session is a source's connections, from one opening until any of them fails.
type session struct {
	*source
	watch *watch
	log   *replication
	// snapshot is nil once the first copy is complete.
	snapshot *snapshot
}

// prepare connects, and checks that the source can go on from a position. For a new source it also creates the publication.
func (s *session) prepare(ctx context.Context, at Position) error {
	if at.Version > positionVersion {
		return link.Fatal(fmt.Errorf("its position is of version %d, which a later release of Weir wrote: use that release", at.Version))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	s.watch = &watch{source: s.source, conn: conn}
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	s.log, err = s.connectToLog(ctx)
	if err != nil {
		return err
	}
	s.login.Worked()
	// This comes before all that locks the table, since an ALTER TABLE may be waiting for an earlier attempt's copy.
	if err := s.evict(ctx, 0); err != nil {
		return err
	}
	if at.begun() {
		if err := s.checkLog(ctx, at); err != nil {
			return err
		}
	}
	return s.watch.start(ctx, at)
}

func (s *session) checkServer(ctx context.Context) error {
	var level string
	if err := s.watch.conn.QueryRow(ctx, "select current_setting('wal_level')").Scan(&level); err != nil {
		return err
	}
	if level != "logical" {
		return link.Fatal(fmt.Errorf("the server's wal_level is %s, so its log has no rows: run `alter system set wal_level = logical`, and restart the server", level))
	}
	return nil
}

// checkLog checks that the server still has every change after a position.
func (s *session) checkLog(ctx context.Context, at Position) error {
	switch system := s.log.system; {
	case system.SystemID != at.System:
		return link.Fatal(errors.New("this is not the server that the job has read so far: point the job back at that one, or " + startOver))
	case system.XLogPos < at.Log.LSN:
		return link.Fatal(fmt.Errorf("the server's log ends at %s, but the job has read up to %s, so the server has lost commits: %s",
			system.XLogPos, at.Log.LSN, startOver))
	}
	if err := s.log.checkTimeline(ctx, at); err != nil {
		return err
	}
	slot, err := s.findSlot(ctx)
	if err != nil {
		return err
	}
	return s.checkSlot(slot, at.Log.LSN)
}

// open makes the session ready to run. A position from which nothing has been emitted moves to the new snapshot.
func (s *session) open(ctx context.Context, at *Position) (err error) {
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.prepare(ctx, *at); err != nil {
		return err
	}
	if !at.begun() {
		if err := s.ensureSlot(ctx); err != nil {
			return err
		}
	}
	if !at.Copied {
		s.snapshot, err = s.takeSnapshot(ctx)
		if err != nil {
			return err
		}
	}
	if !at.begun() {
		at.System, at.Log = s.log.system.SystemID, place{LSN: s.snapshot.lsn}
	}
	at.Timeline = s.log.system.Timeline
	return s.startLog(ctx, at.Log.LSN)
}

func (s *session) dropSnapshot() {
	if s.snapshot != nil {
		s.snapshot.close()
		s.snapshot = nil
	}
}

func (s *session) close() {
	s.dropSnapshot()
	if s.log != nil {
		hangUp(s.log.conn)
	}
	if s.watch != nil {
		hangUp(s.watch.conn)
	}
	s.log, s.watch = nil, nil
}
