//go:build connectors

package postgres_test

import (
	"fmt"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
)

// pair is a job that appends to a primary with a standby, and follows a failover.
type pair struct {
	*rig
	primary, standby *pgtest.Server
	copy             *pgtest.Database
	in               *feed[row]
	patience         time.Duration
}

func startPair(t *testing.T, synchronous bool) *pair {
	t.Parallel()
	p := &pair{primary: pgtest.Start(t), in: &feed[row]{}, patience: time.Minute}
	p.rig = newRigOn(t, p.primary, plainTable)
	p.standby = p.primary.StartStandby(t)
	p.copy, p.table.URL = p.On(p.standby), p.FailoverURL(p.standby)
	if synchronous {
		p.primary.Administer(t, "alter system set synchronous_standby_names = '*'")
		p.primary.Crash()
		p.must(p.primary.Resume())
	}
	return p
}

func (p *pair) job(job *stream.Job) {
	stream.Rebalance(p.in.stream(job)).Write("out", postgres.AppendWithPatience[row](p.table, p.patience))
}

// write adds the rows up to n, and takes checkpoints until they are committed.
func (p *pair) write(n int) {
	p.Helper()
	p.in.add(rows(len(p.in.records), n)...)
	p.until("the rows are committed", func() bool {
		p.must(p.attempt.Checkpoint(weirpb.Barrier_SETTLED))
		return p.Int("select count(*) from t") == n
	})
}

// loseStandby crashes the standby once it has n rows.
func (p *pair) loseStandby(n int) {
	p.Helper()
	p.until("the standby has the rows", func() bool { return p.copy.Int("select count(*) from t") == n })
	p.standby.Crash()
}

func (p *pair) failOver() {
	p.Helper()
	p.primary.Crash()
	p.standby.Promote(p)
	p.Database = p.copy
}

func TestACommitCountsOnlyOnceTheSynchronousStandbyHasIt(t *testing.T) {
	const waiting = "from pg_stat_activity where wait_event = 'SyncRep'"
	for name, cutShort := range map[string]string{
		"the sink's time runs out":     "",
		"somebody cancels the wait":    "pg_cancel_backend",
		"somebody ends the connection": "pg_terminate_backend",
	} {
		t.Run(name, func(t *testing.T) {
			p := startPair(t, true)
			p.Set("client_min_messages", "error")
			if cutShort == "" {
				p.patience = time.Second
			}
			p.run.Interval = 20 * time.Millisecond
			p.start(1, p.job)
			p.write(100)
			p.loseStandby(100)

			p.in.add(rows(100, 200)...)
			p.until("the commit stands on the primary alone", func() bool {
				if cutShort != "" {
					p.Exec(fmt.Sprintf("select %s(pid) %s", cutShort, waiting))
				}
				return p.Int("select count(*) from t") == 200
			})
			p.in.add(rows(200, 300)...)
			p.until("the sink waits for the standby again", func() bool { return p.Int("select count(*) "+waiting) > 0 })

			p.failOver()
			p.in.end()
			p.must(p.wait())
			p.expectIDs(300)
		})
	}
}

func TestRowsThatAFailoverLostAreReportedUntilTheLossIsSkipped(t *testing.T) {
	for name, before := range map[string]func(*pair){
		"while the job runs": func(p *pair) {
			p.must(p.attempt.Checkpoint(weirpb.Barrier_SETTLED))
		},
		"while the job is down": func(p *pair) {
			p.must(p.attempt.Checkpoint(weirpb.Barrier_STOP))
			p.must(p.wait())
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPair(t, false)
			p.start(2, p.job)
			p.write(100)
			p.loseStandby(100)
			p.write(200)
			before(p)
			p.failOver()

			p.in.add(rows(200, 300)...)
			p.in.end()
			// The first failure restarts the job, in case its checkpoint still holds the rows.
			_ = p.wait()
			p.start(3, p.job)
			err := p.wait()
			wantError(t, err, "marker has gone back", "failover")
			failure := failureOf(err)
			if failure.GetKind() != weirpb.Failure_FATAL || failure.GetSkip() == "" {
				t.Fatalf("want a fatal failure with a position, got %v", failure)
			}

			p.run.Skip = []string{failure.Skip}
			p.must(p.try(p.job))
			p.expect("select id / 100, count(*) from t group by 1 order by 1", "0|100", "2|100")
		})
	}
}

func TestRowsThatAFailoverLostAreWrittenAgainIfTheCheckpointHoldsThem(t *testing.T) {
	p := startPair(t, false)
	// The one checkpoint with rows has two batches, and the second waits for a lock.
	const firstBatch = 100_000
	p.Exec(fmt.Sprintf(`create function hold() returns trigger language plpgsql as $$ begin perform pg_advisory_xact_lock(1); return new; end $$;
		create trigger hold before insert on t for each row when (new.id = %d) execute function hold(); select pg_advisory_lock(1)`, firstBatch))
	p.start(1, p.job)
	p.until("the standby has the trigger", func() bool { return p.copy.Int("select count(*) from pg_trigger") == 1 })
	p.loseStandby(0)
	p.in.add(rows(0, firstBatch+1)...)
	p.in.end()
	p.untilRows(firstBatch)
	p.failOver()

	err := p.wait()
	wantError(t, err, "marker has gone back")
	if kind := failureOf(err).GetKind(); kind != weirpb.Failure_JOB {
		t.Errorf("the failure is %v, after which the job does not restart", kind)
	}
	p.must(p.try(p.job))
	p.expectIDs(firstBatch + 1)
}
