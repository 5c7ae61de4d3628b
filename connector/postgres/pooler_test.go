//go:build connectors

package postgres_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

// sessionState lists all that a client could leave behind on a connection.
const sessionState = `select name || '=' || setting from pg_settings where source in ('session', 'client') and setting <> boot_val
	union all select 'statement ' || name from pg_prepared_statements
	union all select 'table ' || relname from pg_class where relnamespace = pg_my_temp_schema()
	union all select 'lock ' || objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid() order by 1`

func TestSinksWorkThroughPgBouncerAndLeaveNothingBehind(t *testing.T) {
	for name, size := range map[string]int{"one connection": 1, "three": 3} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plainTable+"; create table latest (id bigint primary key check (id >= 0), note text)")
			pooled := r.ThroughPgBouncer("transaction", size)
			clean := pooled.Lines(sessionState)
			r.Database, r.table.URL, r.table.Rejects = pooled, pooled.URL, "rejects"
			latest, in := r.table, &feed[row]{}
			latest.Name = "latest"
			r.run.Interval = 10 * time.Millisecond
			r.start(2, func(job *stream.Job) {
				rows := stream.Rebalance(in.stream(job))
				rows.Write("all", postgres.Append[row](r.table))
				postgres.Upsert(rows, "latest", latest, "id")
			})
			for round := range 5 {
				in.add(row{ID: -1})
				in.add(rows(round*1000, (round+1)*1000)...)
				r.untilRows((round + 1) * 1000)
				r.expect(sessionState, clean...)
			}
			in.end()
			r.must(r.wait())
			r.expectIDs(5000)
			r.expect("select count(*) from latest", "5000")
			r.expect("select count(*) from rejects where sink = 'all'", "5")
			for range size {
				r.expect(sessionState, clean...)
			}
		})
	}
}

func TestWhatPgBouncerRefusesFailsANewJob(t *testing.T) {
	r := newRig(t, plainTable)
	r.must(os.WriteFile(filepath.Join(server.SecretsDir, "stale"), []byte("hunter2"), 0o600))
	for phrase, table := range map[string]postgres.Table{
		"statement pooling":     {URL: r.ThroughPgBouncer("statement", 1).URL, Password: r.table.Password, Name: "t"},
		"authentication failed": {URL: r.ThroughPgBouncer("transaction", 1).URL, Password: "stale", Name: "t"},
	} {
		r.newRun()
		r.start(1, appending[row](table))
		r.until("it fails", func() bool {
			if troubles := r.attempt.Stats().GetTroubles(); len(troubles) > 0 {
				t.Fatal(troubles)
			}
			return r.ended()
		})
		err := r.wait()
		wantError(t, err, phrase)
		if failureOf(err).GetKind() != weirpb.Failure_FATAL {
			t.Errorf("the failure is not fatal: %v", err)
		}
	}
}
