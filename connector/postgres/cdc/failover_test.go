//go:build connectors

package cdc_test

import (
	"fmt"
	"testing"

	"github.com/weirstream/weir/internal/pgtest"
)

// failOver copies the notes, and stops the job. It then loses the standby, calls
// meanwhile, and promotes the standby, which has the job's slot and writes a third note.
func failOver(t *testing.T, meanwhile func(*rig[note])) *rig[note] {
	t.Parallel()
	primary := pgtest.Start(t)
	if err := primary.AllowReplication(); err != nil {
		t.Fatal(err)
	}
	standby := primary.StartStandby(t)
	r := newRigOn[note](t, primary, notes)
	r.table.URL = r.FailoverURL(standby)
	r.start()
	r.expect("{1 a}", "{2 b}")
	r.crash()
	r.awaitFreeSlot()
	standby.Administer(t, fmt.Sprintf(`set statement_timeout = '2min'; do $$ begin
		while pg_last_wal_replay_lsn() < '%s' loop perform pg_sleep(0.02); end loop; end $$`, r.Lines("select pg_current_wal_flush_lsn()")[0]))
	standby.Crash()
	primary.CopySlot(t, r.table.Slot, standby)
	meanwhile(r)
	r.crash()
	primary.Crash()
	standby.Promote(t)
	r.Database = r.On(standby)
	r.Exec("insert into t values (3, 'c')")
	// The new primary's log grows past all that the old one wrote.
	standby.Administer(t, "select pg_switch_wal()", "checkpoint")
	return r
}

func TestTheJobGoesOnAfterAFailoverThatLosesNothingItHasRead(t *testing.T) {
	r := failOver(t, func(*rig[note]) {})
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}")
	r.Exec("insert into t values (4, 'd')")
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}", "{4 d}")
}

func TestAFailoverThatLosesWhatTheJobHasReadFailsIt(t *testing.T) {
	r := failOver(t, func(r *rig[note]) {
		r.Exec("insert into t values (9, 'lost')")
		r.start()
		r.expect("{1 a}", "{2 b}", "{9 lost}")
	})
	r.start()
	r.expectFailure("was promoted or restored", "make a new first copy")
}
