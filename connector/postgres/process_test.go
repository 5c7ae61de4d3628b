//go:build connectors

package postgres_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/internal/pgtest"
)

var outage = flag.Duration("outage", 12*time.Second, "how long the server stays down in the test of an outage on real processes")

// The table of entries has no key, so that it shows a repeat. Its trigger stops
// a commit that has written its rows, for as long as a test holds lock 1.
const bankSchema = `create table entries (id bigint check (id >= 0), account bigint, balance bigint);
	create table balances (account bigint primary key, id bigint, balance bigint);
	create function hold() returns trigger language plpgsql as $$ begin perform pg_advisory_xact_lock_shared(1); return null; end $$;
	create trigger hold after insert on entries for each row execute function hold()`

const accounts, partitions = 30, 3

// bank is the job e2e/jobs/balances on a cluster of real processes, and what it must write.
type bank struct {
	*testing.T
	*cluster.Cluster
	db      *pgtest.Database
	kafka   *kafkatest.Cluster
	topic   string
	entries []string
	balance [accounts]int
}

func startBank(t *testing.T, server *pgtest.Server) *bank {
	b := &bank{T: t, db: server.NewDatabase(t, bankSchema), kafka: kafkatest.Start(t)}
	b.topic = b.kafka.Topic(partitions)
	b.Cluster = cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2, TaskManagerFlags: []string{"--secrets", server.SecretsDir}})
	b.Must(b.args(b.db, "submit", cluster.Binary(t, "e2e/jobs/balances"), "--parallelism", "3")...)
	b.send()
	b.expectExact()
	return b
}

func (b *bank) args(db *pgtest.Database, command ...string) []string {
	return append(command, "--checkpoint-interval", "300ms", "--",
		"--brokers", strings.Join(b.kafka.Brokers, ","), "--topic", b.topic, "--database", db.URL, "--password", pgtest.Secret)
}

// send adds transfers to every account. Those of one account share a partition, and so have an order.
func (b *bank) send() {
	var records []*kgo.Record
	for range 20 * accounts {
		id := len(b.entries)
		account, cents := id*7%accounts, id*id%1000-300
		b.balance[account] += cents
		b.entries = append(b.entries, fmt.Sprintf("%d|%d|%d", id, account, b.balance[account]))
		records = append(records, &kgo.Record{
			Partition: int32(account % partitions), Value: fmt.Appendf(nil, `{"id":%d,"account":%d,"cents":%d}`, id, account, cents),
		})
	}
	b.kafka.Produce(b.topic, records...)
}

func (b *bank) expectExact() {
	b.Helper()
	cluster.Eventually(b, "all transfers to be written", func() bool {
		if job := b.Status("balances"); job.State == weirpb.JobState_FAILED {
			b.Fatalf("the job failed:\n%s", b.Must("status", "balances"))
		}
		return b.db.Int("select count(distinct id) from entries") == len(b.entries) &&
			b.db.Int(fmt.Sprint("select count(*) from balances where id >= ", len(b.entries)-accounts)) == accounts
	})
	if got := b.db.Lines("select * from entries order by id"); !slices.Equal(got, b.entries) {
		b.Fatalf("there are %d entries, which are not the %d that were sent", len(got), len(b.entries))
	}
	if got := b.db.Lines("select id, account, balance from balances order by id"); !slices.Equal(got, b.entries[len(b.entries)-accounts:]) {
		b.Fatalf("the balances are %v", got)
	}
}

// finish stops the job, so that nothing can follow the last check.
func (b *bank) finish() {
	b.Helper()
	b.send()
	b.expectExact()
	if told := b.Must("logs", "balances") + b.Must("status", "balances", "--json"); strings.Contains(told, "s3cret") {
		b.Errorf("the password is out:\n%s", told)
	}
	b.Must("stop", "balances")
	b.expectExact()
}

// holdCommits sends transfers, and returns once a commit waits for the lock that the statement takes.
func (b *bank) holdCommits(lock string) (release func()) {
	b.Helper()
	conn := b.db.Connect()
	if _, err := conn.Exec(b.Context(), "begin; "+lock); err != nil {
		b.Fatal(err)
	}
	b.send()
	b.awaitSessions("wait_event_type = 'Lock'", 1)
	return func() { conn.Close(b.Context()) }
}

func (b *bank) awaitSessions(condition string, n int) {
	b.Helper()
	cluster.Eventually(b, "sessions with "+condition, func() bool {
		return b.db.Int("select count(*) from pg_stat_activity where datname = current_database() and application_name = 'weir entries' and "+condition) >= n
	})
}

const (
	beforeCommits = "lock table weir_markers_v1 in exclusive mode"
	duringCommits = "select pg_advisory_xact_lock(1)"
)

func (b *bank) killWorkers(then func()) {
	b.Helper()
	job := b.AwaitState("balances", weirpb.JobState_RUNNING)
	for _, daemon := range b.TaskManagers {
		for _, pid := range daemon.Workers() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	then()
	b.AwaitRecovery("balances", job.Attempt)
}

func TestProcessesKilledAroundCommits(t *testing.T) {
	t.Parallel()
	b := startBank(t, server)
	b.killWorkers(b.holdCommits(beforeCommits))
	b.expectExact()
	b.killWorkers(b.holdCommits(duringCommits))
	b.expectExact()

	// The balances wait, so the checkpoint is unfinished although its entries are written.
	conn := b.db.Connect()
	if _, err := conn.Exec(t.Context(), "begin; lock table balances in exclusive mode"); err != nil {
		t.Fatal(err)
	}
	before := len(b.entries)
	b.send()
	cluster.Eventually(t, "entries", func() bool { return b.db.Int("select count(*) from entries") > before })
	b.killWorkers(func() { conn.Close(t.Context()) })
	b.finish()
}

func TestProcessesFrozenInACommitWakeToNoEffect(t *testing.T) {
	t.Parallel()
	b := startBank(t, server)
	release := b.holdCommits(duringCommits)
	b.awaitSessions("wait_event_type = 'Lock'", 3)
	job := b.Status("balances")
	daemon := b.TaskManager(job.Taskmanagers[0])
	frozen := append(daemon.Workers(), daemon.PID())
	signal := func(signal syscall.Signal) {
		for _, pid := range frozen {
			_ = syscall.Kill(pid, signal)
		}
	}
	signal(syscall.SIGSTOP)
	release()
	b.AwaitRecovery("balances", job.Attempt)
	b.send()
	b.expectExact()
	if !cluster.Alive(frozen[0]) {
		t.Fatal("the frozen worker is gone, and cannot wake")
	}
	signal(syscall.SIGCONT)
	cluster.Eventually(t, "the old worker to end", func() bool { return !cluster.Alive(frozen[0]) })
	b.finish()
}

func TestProcessesOutlastAnOutage(t *testing.T) {
	t.Parallel()
	own := pgtest.Start(t)
	b := startBank(t, own)
	b.holdCommits(duringCommits)
	own.Crash()
	for began := time.Now(); time.Since(began) < *outage; time.Sleep(time.Second) {
		b.send()
		b.AwaitCheckpoints("balances", 1)
	}
	if status := b.Must("status", "balances"); !strings.Contains(status, "connection refused") {
		t.Errorf("the status does not say what is wrong:\n%s", status)
	}
	// The successor inherits all that waits.
	b.killWorkers(func() {
		if err := own.Resume(); err != nil {
			t.Fatal(err)
		}
	})
	b.finish()
}

func TestProcessesOutlastAChangeOfPasswordButAWrongOneFailsAtOnce(t *testing.T) {
	t.Parallel()
	own := pgtest.Start(t)
	b := startBank(t, own)
	const refused = "password authentication failed"
	own.Administer(t, "alter role weir password 'new'")
	b.killWorkers(func() {
		cluster.Eventually(t, "the new workers to wait", func() bool {
			status := b.Must("status", "balances")
			return strings.Contains(status, refused) && strings.Contains(status, ": open")
		})
		own.ResetPassword(t)
	})

	if err := os.WriteFile(filepath.Join(own.SecretsDir, "wrong"), []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	upgrade := append(b.args(b.db, "upgrade", "balances", cluster.Binary(t, "e2e/jobs/balances")), "--password", "wrong")
	if result := b.Begin(upgrade...).Result(); result.Code != 1 || !strings.Contains(fmt.Sprint(result), refused) {
		t.Errorf("the upgrade was not rolled back for its password: %v", result)
	}
	b.finish()
}

func TestProcessesRescaleWithCommitsWaiting(t *testing.T) {
	t.Parallel()
	b := startBank(t, server)
	for _, parallelism := range []string{"1", "4"} {
		release := b.holdCommits(duringCommits)
		rescale := b.Begin("rescale", "balances", parallelism)
		b.send()
		release()
		if result := rescale.Result(); result.Code != 0 {
			t.Fatal(result)
		}
	}
	b.finish()
}

func TestProcessesSkipABadRowWhenTold(t *testing.T) {
	t.Parallel()
	b := startBank(t, server)
	b.kafka.ProduceValues(b.topic, `{"id":-1,"account":0,"cents":0}`)
	b.send()
	b.AwaitState("balances", weirpb.JobState_FAILED)
	status := b.Must("status", "balances")
	advice := regexp.MustCompile("`weir (resume balances --skip) '?([^'`]+)'?`").FindStringSubmatch(status)
	if advice == nil || !strings.Contains(status, "entries_id_check") || !strings.Contains(status, `"id":-1`) {
		t.Fatalf("the status does not give the row, the reason and the way on:\n%s", status)
	}
	b.Must(append(strings.Fields(advice[1]), advice[2])...)
	b.finish()
}

func TestProcessesFromAnOlderSavepointWriteAgain(t *testing.T) {
	t.Parallel()
	b := startBank(t, server)
	printed := strings.Fields(b.Must("savepoint", "balances", "--to", t.TempDir()+"/savepoint"))
	saved := len(b.entries)
	b.finish()
	b.Must("delete", "balances")
	b.db.Exec(fmt.Sprint("delete from balances; delete from entries where id >= ", saved))
	b.Must(b.args(b.db, "submit", cluster.Binary(t, "e2e/jobs/balances"), "--from", printed[len(printed)-1])...)
	b.finish()
}

func TestProcessesUpgradedToAnotherDatabaseRepeatNothingThere(t *testing.T) {
	t.Parallel()
	b, next := startBank(t, server), server.NewDatabase(t, bankSchema)
	// With commits waiting, the checkpoint that the job stops at is sure to list some.
	release := b.holdCommits(duringCommits)
	upgrade := b.Begin(b.args(next, "upgrade", "balances", cluster.Binary(t, "e2e/jobs/balances"))...)
	b.Await("balances", "the stop's checkpoint", func(job *weirpb.JobStatus) bool {
		return slices.ContainsFunc(job.History, func(c *weirpb.CheckpointStatus) bool { return c.Barrier.Kind == weirpb.Barrier_STOP })
	})
	release()
	if result := upgrade.Result(); result.Code != 0 {
		t.Fatal(result)
	}
	b.send()
	both := func() []string {
		return append(b.db.Lines("select * from entries"), next.Lines("select * from entries")...)
	}
	cluster.Eventually(t, "all entries", func() bool { return len(both()) >= len(b.entries) })
	b.Must("stop", "balances")
	if got := both(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(b.entries))) {
		t.Errorf("the two databases have %d entries, which are not the %d that were sent", len(got), len(b.entries))
	}
}
