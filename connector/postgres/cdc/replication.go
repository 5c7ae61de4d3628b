package cdc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/internal/retry"
)

const (
	confirmInterval = 250 * time.Millisecond
	// silenceLimit is how long the server may send nothing. A busy one answers within half its wal_sender_timeout.
	silenceLimit = 2 * time.Minute

	notPermitted = "42501" // a SQLSTATE
)

// replication is a connection that speaks the replication protocol. Once it
// has started, one goroutine receives from it, and another one confirms.
type replication struct {
	*source
	conn *pgconn.PgConn
	// system has the end of the server's log as of the connection.
	system pglogrepl.IdentifySystemResult
	// confirmed is the LSN before which the slot keeps nothing.
	confirmed pglogrepl.LSN
}

func (s *source) connectToLog(ctx context.Context) (*replication, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	maps.Copy(config.RuntimeParams, map[string]string{"replication": "database", "lock_timeout": "0", "wal_sender_timeout": "1min"})
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if link.CodeOf(err) == notPermitted {
		return nil, fmt.Errorf("run `alter role %s replication`: %w", catalog.Quote(config.User), err)
	} else if err != nil {
		return nil, err
	}
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	return &replication{source: s, conn: conn, system: system}, nil
}

func (r *replication) start(ctx context.Context, from pglogrepl.LSN) error {
	publication := strings.ReplaceAll(catalog.Quote(r.table.Publication), "'", "''")
	r.read.Store(uint64(from))
	return pglogrepl.StartReplication(ctx, r.conn, r.quotedSlot(), from, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "publication_names '" + publication + "'"},
	})
}

// keepConfirming tells the server of the last complete checkpoint, also while nothing is received because the job is behind.
// It asks for a reply, which says how far the server has read its log. That moves the slot of a table that has no changes.
func (r *replication) keepConfirming(ctx context.Context) error {
	for {
		// The flushed position must not be zero, for which pglogrepl would send the written one.
		r.confirmed = max(r.confirmed, pglogrepl.LSN(r.checkpointed.Load()), 1)
		err := pglogrepl.SendStandbyStatusUpdate(ctx, r.conn, pglogrepl.StandbyStatusUpdate{
			WALWritePosition: pglogrepl.LSN(r.read.Load()), WALFlushPosition: r.confirmed, WALApplyPosition: r.confirmed, ReplyRequested: true,
		})
		if err == nil {
			err = retry.Sleep(ctx, confirmInterval)
		}
		if err != nil {
			return err
		}
	}
}

// renewPatience limits the wait for the next messages.
func (r *replication) renewPatience() error {
	return r.conn.Conn().SetReadDeadline(time.Now().Add(silenceLimit))
}

// drained reports whether the next receive has to ask the network.
func (r *replication) drained() bool { return r.conn.Frontend().ReadBufferLen() == 0 }

// receive returns the next message of the stream, which is valid until the next call.
func (r *replication) receive() ([]byte, error) {
	for {
		message, err := r.conn.Frontend().Receive()
		if err != nil {
			return nil, err
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			return message.Data, nil
		case *pgproto3.ErrorResponse:
			return nil, pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, errors.New("the server has ended replication")
		}
	}
}
