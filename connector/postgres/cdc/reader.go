package cdc

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

const (
	// patience limits each short exchange with the server.
	patience     = time.Minute
	closeTimeout = time.Second
	// reconnectPause follows a lost connection.
	reconnectPause = 500 * time.Millisecond

	// startOver is the remedy when changes are lost for good.
	startOver = "make a new first copy: empty what the job has written, and submit it again without --from"
)

// source is the part of a reader that does not depend on the type of its rows.
type source struct {
	s      *stream.Subtask
	table  Table
	server link.Server
	fields []catalog.Field
	login  *stream.Login
	// checkpointed is the LSN of the last complete checkpoint, and read is how far the log has been read.
	checkpointed, read atomic.Uint64
}

// sessionSettings make values print the same on every connection, with all their digits. They also lift
// the limits that would end a long copy, and make it an error for a policy to hide rows that the log would show.
var sessionSettings = map[string]string{
	"datestyle": "ISO", "timezone": "UTC", "intervalstyle": "postgres", "extra_float_digits": "3", "bytea_output": "hex",
	"statement_timeout": "0", "idle_in_transaction_session_timeout": "0", "row_security": "off",
}

// config returns the settings for a new connection.
func (s *source) config() (*pgx.ConnConfig, error) {
	config, err := s.server.Config(s.s)
	if err != nil {
		return nil, err
	}
	for name := range config.RuntimeParams {
		if _, fixed := sessionSettings[strings.ToLower(name)]; fixed {
			delete(config.RuntimeParams, name)
		}
	}
	maps.Copy(config.RuntimeParams, sessionSettings)
	config.RuntimeParams["application_name"] = s.applicationPrefix() + fmt.Sprint(s.s.Attempt())
	return config, nil
}

// applicationPrefix begins the name of each of the run's connections. The attempt's number follows it.
func (s *source) applicationPrefix() string { return "weir " + s.s.Run() + " attempt " }

// connect makes a connection for SQL. It waits for no lock for long, because
// it may be queued behind an ALTER TABLE that waits for the source's other connections.
func (s *source) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["lock_timeout"] = "2s"
	return pgx.ConnectConfig(ctx, config)
}

// hangUp closes a connection that has nothing left to say.
func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx)
}

// judge names the table in an error, and marks whether to retry.
func (s *source) judge(err error) error {
	if err == nil {
		return nil
	}
	return link.Judge(s.login, fmt.Errorf("table %q: %w", s.table.Name, err))
}

// stopUnlessSkipped fails the job for something that has happened to the table, until it is resumed with --skip.
func (s *source) stopUnlessSkipped(position, reason string) error {
	if err := s.s.SkipOrFail(stream.Reject{Position: s.table.Slot + "@" + position, Reason: reason}); err != nil {
		return link.Lasting(err)
	}
	return nil
}

// reader is a subtask of a source. There is one split, so only one subtask connects.
type reader[T any] struct{ *source }

// List implements [stream.Reader].
func (r *reader[T]) List(_ context.Context, listing *stream.Listing[Position]) error {
	listing.Add(stream.Split[Position]{Name: "table", Endless: true, Position: Position{Version: positionVersion}})
	return nil
}

// Locate implements [stream.Locator].
func (r *reader[T]) Locate(split stream.Split[Position]) string {
	return r.locate(split.Position.mark())
}

// Checkpointed implements [stream.CheckpointListener].
func (r *reader[T]) Checkpointed(splits []stream.Split[Position]) {
	for _, split := range splits {
		r.checkpointed.Store(uint64(split.Position.Log.LSN))
	}
}

// Verify implements [stream.Verifier].
func (r *reader[T]) Verify(ctx context.Context, split stream.Split[Position]) error {
	s := &session{source: r.source}
	defer s.close()
	return r.judge(s.prepare(ctx, split.Position))
}

// Read implements [stream.Reader]. It reconnects by itself, so that the job's status shows an outage only while it lasts.
func (r *reader[T]) Read(ctx context.Context, split stream.Split[Position], out *stream.Output[stream.Change[T], Position]) error {
	e := &emitter[T]{out: out, at: split.Position}
	for {
		s := &session{source: r.source}
		err := r.s.Retry(ctx, "connect", func(ctx context.Context) error { return r.judge(s.open(ctx, &e.at)) })
		if err != nil {
			return err
		}
		err = run(ctx, s, e)
		s.close()
		if ctx.Err() != nil || !link.Passing(err) {
			return r.judge(err)
		}
		r.s.Logger().Warn("lost the connection to Postgres", zap.String("table", r.table.Name), zap.Error(err))
		if err := out.Behind(); err != nil {
			return err
		}
		endTrouble := r.showTrouble(ctx, 0, "read", r.judge(err))
		_ = retry.Sleep(ctx, reconnectPause) // The next turn notices if ctx has ended.
		endTrouble()
	}
}

// run emits the rest of the copy and then the log, until something fails.
func run[T any](ctx context.Context, s *session, e *emitter[T]) error {
	group, ctx := errgroup.WithContext(ctx)
	e.watch = s.watch
	socket := s.log.conn.Conn()
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // Nothing else interrupts the stream's reads and writes.
	group.Go(func() error { return s.watch.keepChecking(ctx) })
	group.Go(func() error { return s.log.keepConfirming(ctx) })
	group.Go(func() error {
		f := newFollower(s, e)
		if s.snapshot != nil {
			if err := f.catchUp(ctx); err != nil {
				return err
			}
			if err := copyRest(ctx, s, e); err != nil {
				return err
			}
			s.dropSnapshot()
		}
		return f.follow(ctx)
	})
	return group.Wait()
}

// showTrouble has the job's status show a cause, from a delay on and until end is called.
func (s *source) showTrouble(ctx context.Context, delay time.Duration, what string, cause error) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var shown sync.WaitGroup
	shown.Go(func() {
		if retry.Sleep(ctx, delay) == nil {
			_ = s.s.Retry(ctx, what, func(context.Context) error { return stream.Retryable(cause) })
		}
	})
	return func() {
		cancel()
		shown.Wait()
	}
}
