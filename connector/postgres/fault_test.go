//go:build connectors

package postgres_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
)

const plainTable = "create table t (id bigint check (id >= 0), note text)"

func TestACommitWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	r := newRig(t, plainTable)
	relay := &relay{trap: "\x0bcommit\x00", interfere: func(message []byte, client, server net.Conn) {
		client.Close()
		_, _ = server.Write(message)
	}}
	r.through(relay)
	r.table.Rejects = "rejects"
	r.must(r.try(feedOf(rows(-1, 100)...).appendTo(r.table)))
	r.expectIDs(100)
	r.expect("select count(*) from rejects", "1")
	if !relay.sprung.Load() {
		t.Error("no reply was lost")
	}
}

// The relay holds back what the first attempt says, and keeps its connection
// open, which is all that the server can see of a frozen process.
func TestAFrozenAttemptNeitherBlocksItsSuccessorNorAddsToIt(t *testing.T) {
	for name, trap := range map[string]string{"in a copy": "note\x00\x02", "before its commit": "\x0bcommit\x00"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plainTable)
			wake, woken := make(chan struct{}), make(chan struct{})
			relay := &relay{trap: trap, interfere: func(message []byte, _, server net.Conn) {
				defer close(woken)
				_, _ = server.Write(message[:len(message)/2])
				select {
				case <-wake:
				case <-t.Context().Done():
				}
				_, _ = server.Write(message[len(message)/2:])
			}}
			r.through(relay)
			build := feedOf(rows(0, 100)...).appendTo(r.table)
			r.start(1, build)
			r.until("it freezes", relay.sprung.Load)
			r.start(2, build)
			r.must(r.wait())
			close(wake)
			<-woken
			r.until("all sessions have ended", func() bool {
				return r.Int("select count(*) from pg_stat_activity where datname = current_database() and application_name = 'weir t'") == 0
			})
			r.expectIDs(100)
		})
	}
}

func TestALockThatSomebodyElseHoldsIsWaitedFor(t *testing.T) {
	r := newRig(t, plainTable)
	in := &feed[row]{}
	r.start(1, in.appendTo(r.table))
	r.must(r.attempt.Checkpoint(weirpb.Barrier_SETTLED))
	other := r.Connect()
	_, err := other.Exec(t.Context(), "begin; lock table t")
	r.must(err)
	in.add(rows(0, 10)...)
	in.end()
	r.untilRetrying("lock timeout")
	_, err = other.Exec(t.Context(), "commit")
	r.must(err)
	r.must(r.wait())
	r.expectIDs(10)
}

func TestAnOutageLosesNothing(t *testing.T) {
	t.Parallel()
	own := pgtest.Start(t)
	// Left to this setting, the server would forget its last commits in a crash.
	r := newRigOn(t, own, plainTable+"; alter role weir set synchronous_commit = off")
	in := &feed[row]{records: rows(0, 100)}
	r.run.Interval = 20 * time.Millisecond

	own.Crash()
	r.start(2, in.appendTo(r.table))
	r.untilRetrying("open")
	r.must(own.Resume())
	r.untilRows(100)

	// The new password is needed only for the next connection.
	r.Exec("alter role weir password 'new'")
	secret := filepath.Join(own.SecretsDir, pgtest.Secret)
	r.must(os.WriteFile(secret, []byte("new"), 0o600))
	in.add(rows(100, 200)...)
	r.untilRows(200)
	own.Crash()
	in.add(rows(200, 300)...)
	in.end()
	r.untilRetrying("commit checkpoint")
	r.must(own.Resume())
	r.must(r.wait())
	own.ResetPassword(t)
	r.expectIDs(300)
}

func TestALoginThatHasWorkedIsRetried(t *testing.T) {
	t.Parallel()
	own := pgtest.Start(t)
	r, in := newRigOn(t, own, plainTable), &feed[row]{}
	secret := filepath.Join(own.SecretsDir, pgtest.Secret)
	r.run.Interval = 10 * time.Millisecond
	r.start(1, in.appendTo(r.table))
	written := 0
	send := func() {
		in.add(rows(written, written+10)...)
		written += 10
	}
	send()
	r.untilRows(written)
	for _, fault := range []struct {
		phrase string
		cause  func()
	}{
		{"password authentication failed", func() { r.must(os.WriteFile(secret, []byte("not yet"), 0o600)) }},
		{`secret "postgres"`, func() { r.must(os.Remove(secret)) }},
		{"not permitted to log in", func() { own.Administer(t, "alter role weir nologin") }},
	} {
		fault.cause()
		r.Exec("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'weir t'")
		send()
		r.untilRetrying(fault.phrase)
		// The next attempt has never logged in itself.
		r.start(2, in.appendTo(r.table))
		r.untilRetrying(fault.phrase)
		r.must(os.WriteFile(secret, []byte(pgtest.Password), 0o600))
		own.Administer(t, "alter role weir login")
		r.untilRows(written)
	}
	r.expectIDs(written)
}

func TestASilentServerIsLeftAndASlowOneGetsItsTime(t *testing.T) {
	r := newRig(t, plainTable+`; create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep(0.5); return new; end $$;
		create trigger slow before insert on t for each row execute function slow()`)
	relay := &relay{trap: "set_config", interfere: func([]byte, net.Conn, net.Conn) {}}
	r.through(relay)
	r.must(r.try(func(job *stream.Job) {
		feedOf(row{}).stream(job).Write("out", postgres.AppendWithPatience[row](r.table, 100*time.Millisecond))
	}))
	r.expectIDs(1)
	if !relay.sprung.Load() {
		t.Error("the server never fell silent")
	}
}

// A job that starts from another's checkpoint is given that one's pending batches, with their markers.
func TestABatchWrittenToAnotherTableStillReachesItsOwn(t *testing.T) {
	r := newRig(t, plainTable+"; create table debug (id bigint, note text)")
	in, debug := feedOf(rows(-1, 10)...), r.table
	debug.Name = "debug"
	if err := r.try(in.appendTo(r.table)); err == nil {
		t.Fatal("the commit did not fail")
	}
	r.must(r.try(in.appendTo(debug)))
	r.expect("select count(*) from debug", "11")
	r.Exec("update weir_markers_v1 set written_by = 'the copy'") // The rig has only one run.

	r.table.Rejects = "rejects"
	r.must(r.try(in.appendTo(r.table)))
	r.expectIDs(10)
}

func TestARenamedTableDoesNotGetABatchAgain(t *testing.T) {
	r := newRig(t, plainTable)
	in := feedOf(rows(0, 10)...)
	r.must(r.try(in.appendTo(r.table)))
	r.Exec("alter table t rename to renamed")
	r.table.Name = "renamed"
	r.must(r.try(in.appendTo(r.table)))
	r.expect("select count(*) from renamed", "10")
}
