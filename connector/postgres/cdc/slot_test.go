//go:build connectors

package cdc_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/weirstream/weir/internal/pgtest"
)

// slotIsPast reports whether a column of the slot has reached an LSN.
func (r *rig[T]) slotIsPast(column, lsn string) bool {
	return r.Int(r.ofSlot(fmt.Sprintf("(%s >= '%s')::int", column, lsn))) == 1
}

func (r *rig[T]) endOfLog() string { return r.Lines("select pg_current_wal_insert_lsn()")[0] }

func TestAPositionIsConfirmedOnlyAfterItsCheckpoint(t *testing.T) {
	r := startNotes(t)
	r.Exec("insert into t values (3, 'c')")
	end := r.Lines("select pg_current_wal_lsn()")[0]
	// The message that says how far the source has read also says what it confirms.
	server.Administer(t, fmt.Sprintf(`set statement_timeout = '2min'; do $$ begin
		while not exists (select from pg_stat_replication join pg_replication_slots on pid = active_pid where slot_name = '%s' and write_lsn >= '%s') loop
			perform pg_sleep(0.02), pg_stat_clear_snapshot();
		end loop; end $$`, r.table.Slot, end))
	if r.slotIsPast("confirmed_flush_lsn", end) {
		t.Fatal("the slot has moved with no checkpoint")
	}
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}")
	r.checkpointUntil("the slot moves", func() bool { return r.slotIsPast("confirmed_flush_lsn", end) })
}

func TestTheSlotOfAQuietTableMovesAndTheGaugeShowsWhatItHoldsBack(t *testing.T) {
	r := startNotes(t)
	const written = 2 << 20
	r.Exec("create table other as select repeat('x', 1024) from generate_series(1, 2048)")
	end := r.endOfLog()
	r.until("the gauge shows the log", func() bool { return r.metric("retained_log_bytes") > written })
	r.checkpointUntil("the server may remove the log", func() bool {
		// The server finds a later point to restart from only in a list of running transactions, which a checkpoint logs.
		server.Administer(t, "checkpoint")
		return r.slotIsPast("restart_lsn", end)
	})
	if r.metric("unread_log_bytes") < 0 || r.metric("copied") != 2 {
		t.Errorf("the metrics are %v", r.attempt.Stats().GetTasks())
	}
}

func TestASlotThatCannotGiveEveryChangeFailsTheJob(t *testing.T) {
	for phrase, harm := range map[string]func(*rig[note]){
		"is gone": (*rig[note]).dropSlot,
		"has moved on": func(r *rig[note]) {
			r.Exec(r.ofSlot("pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"))
		},
		"changes between are gone": func(r *rig[note]) {
			r.dropSlot()
			r.Exec(fmt.Sprintf("select pg_create_logical_replication_slot('%s', 'pgoutput')", r.table.Slot))
		},
	} {
		t.Run(phrase, func(t *testing.T) {
			r := startNotes(t)
			r.crash()
			r.awaitFreeSlot()
			r.Exec("insert into t values (3, 'c')")
			harm(r)
			r.start()
			if skip := r.expectFailure(r.table.Slot, phrase, "make a new first copy"); skip != "" {
				t.Errorf("the loss can be skipped with %q", skip)
			}
		})
	}
}

func TestWhatTheServerLacksIsNamedWithItsRemedy(t *testing.T) {
	t.Parallel()
	own := pgtest.Start(t)
	r := newRigOn[note](t, own, notes)
	r.start()
	r.expectFailure("wal_level is replica", "alter system set wal_level = logical")

	r.must(own.AllowReplication())
	own.Administer(t, "alter role weir noreplication")
	r.start()
	r.expectFailure(`alter role "weir" replication`)

	own.Administer(t, "alter role weir replication", "alter system set max_slot_wal_keep_size = '1MB'", "select pg_reload_conf()")
	r.start()
	r.expect("{1 a}", "{2 b}")
	r.crash()
	for r.Lines(r.ofSlot("wal_status"))[0] != "lost" {
		r.Exec("update t set text = text")
		own.Administer(t, "select pg_switch_wal()", "checkpoint")
	}
	r.start()
	r.expectFailure("max_slot_wal_keep_size", "make a new first copy")

	r.table.URL = server.NewDatabase(t, notes).URL
	r.start()
	r.expectFailure("not the server that the job has read")
}

func TestASecondJobOnTheSameSlotWaitsAndSaysWhy(t *testing.T) {
	first := startNotes(t)
	second := newRigOn[note](t, server, "")
	second.table, second.Database = first.table, first.Database
	second.start()
	second.until("it says that the slot is in use", func() bool { return strings.Contains(second.troubles(), "is active for PID") })
	first.Exec("insert into t values (3, 'c')")
	first.expect("{1 a}", "{2 b}", "{3 c}")
	second.crash()
	first.crash()
}

func TestTheCopyOfAnEarlierAttemptIsEnded(t *testing.T) {
	r := startNotes(t)
	name := r.Lines("select application_name from pg_stat_activity where pid = (" + r.ofSlot("active_pid") + ")")[0]
	r.crash()
	// This connection stands in for one of a frozen worker's.
	_, err := r.Connect().Exec(t.Context(), fmt.Sprintf("set application_name = '%s'; begin isolation level repeatable read; table t", name))
	r.must(err)
	var alter sync.WaitGroup
	conn := r.Connect()
	t.Cleanup(alter.Wait)
	alter.Go(func() {
		if _, err := conn.Exec(t.Context(), "alter table t add extra int; insert into t values (3, 'c')"); err != nil {
			t.Error(err)
		}
	})
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}")
	alter.Wait()
}
