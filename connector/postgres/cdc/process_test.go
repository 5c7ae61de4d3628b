//go:build connectors

package cdc_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
)

// mirror is the job e2e/jobs/mirror on a cluster of real processes.
type mirror struct {
	*testing.T
	*cluster.Cluster
	db           *pgtest.Database
	binary, slot string
}

func newMirror(t *testing.T, setUp string) *mirror {
	t.Parallel()
	return &mirror{
		T: t, binary: cluster.Binary(t, "e2e/jobs/mirror"), slot: newSlotName(),
		db: server.NewDatabase(t, setUp+`; create table mirror (like t including indexes);
			create table history (shelf text, id bigint, version bigint, n bigint, deleted bool)`),
		Cluster: cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2, TaskManagerFlags: []string{"--secrets", server.SecretsDir}}),
	}
}

func (m *mirror) args(command ...string) []string {
	return append(command, "--checkpoint-interval", "200ms", "--", "--database", m.db.URL, "--password", pgtest.Secret, "--slot", m.slot)
}

func (m *mirror) until(what string, holds func() bool) {
	m.Helper()
	m.Await("mirror", what, func(*weirpb.JobStatus) bool { return holds() })
}

func (m *mirror) changes() int { return m.db.Int("select count(*) from history") }

func (m *mirror) workers() (pids []int) {
	for _, daemon := range m.TaskManagers {
		pids = append(pids, daemon.Workers()...)
	}
	return pids
}

func signal(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
}

func (m *mirror) killWorkers() {
	m.Helper()
	job := m.AwaitState("mirror", weirpb.JobState_RUNNING)
	signal(m.workers(), syscall.SIGKILL)
	m.AwaitRecovery("mirror", job.Attempt)
}

// expectEqual makes a last change, stops the job once that is through, and checks the mirror and the history against the table.
func (m *mirror) expectEqual() {
	m.Helper()
	m.db.Exec("insert into t values ('z', 0, 0)")
	m.until("the last row", func() bool { return m.db.Int("select count(*) from mirror where shelf = 'z'") == 1 })
	m.Must("stop", "mirror")
	if differences := m.db.Lines("(table t except table mirror) union all (table mirror except table t)"); len(differences) > 0 {
		m.Errorf("the mirror differs from the table in %d rows, such as %s", len(differences), differences[0])
	}
	rows, _ := m.db.Connect().Query(m.Context(), "select shelf, id, version, deleted from history order by id, n")
	history, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (c stream.Change[item], err error) {
		err = row.Scan(&c.Row.Shelf, &c.Row.ID, &c.Row.Version, &c.Deleted)
		return c, err
	})
	if err != nil {
		m.Fatal(err)
	}
	if !slices.Equal(replay(m.T, history), slices.Sorted(slices.Values(m.db.Lines("table t")))) {
		m.Error("the history does not add up to the table")
	}
}

func TestProcessesKeepACopyEqualThroughKillsAndRandomWrites(t *testing.T) {
	m := newMirror(t, itemsSchema)
	_, stop := keepWriting(t, m.db, randomWrite)
	const limit = items / 8
	m.Must(append(m.args("submit", m.binary, "--parallelism", "3"), "--limit", fmt.Sprint(limit))...)
	// Each attempt reaches its count before it slows down, wherever the one before it was killed.
	for _, count := range []int{limit / 2, limit/2 + limit} {
		m.until("a part of the copy", func() bool { return m.changes() >= count })
		m.killWorkers()
	}
	if m.db.Int("select count(*) from history where shelf = 'D'") > 0 {
		t.Error("the copy had reached the last shelf before the kills")
	}
	m.Must(m.args("upgrade", "mirror", m.binary)...)
	m.until("the rest of the copy", func() bool { return m.db.Int("select count(*) from history where shelf = 'D'") > items/5 })
	m.killWorkers()
	m.Must("rescale", "mirror", "2")
	m.AwaitCheckpoints("mirror", 1)
	m.killWorkers()
	stop()
	m.expectEqual()
}

func TestProcessesTakeTheSlotFromAFrozenWorker(t *testing.T) {
	m := newMirror(t, itemsSchema+"delete from t where id >= 100")
	m.Must(m.args("submit", m.binary, "--parallelism", "1")...)
	m.until("the copy", func() bool { return m.changes() == 100 })
	job := m.Status("mirror")
	daemon := m.TaskManager(job.Taskmanagers[0])
	frozen := append(daemon.Workers(), daemon.PID())
	signal(frozen, syscall.SIGSTOP)
	m.db.Exec("update t set version = 1")
	m.AwaitRecovery("mirror", job.Attempt)
	m.until("the updates", func() bool { return m.changes() == 200 })
	signal(frozen, syscall.SIGCONT)
	m.db.Exec("update t set version = 2")
	m.expectEqual()
}

func TestProcessesNeverGoOnFromBeforeTheSlot(t *testing.T) {
	m := newMirror(t, itemsSchema+"delete from t where id >= 100")
	m.Must(m.args("submit", m.binary)...)
	m.until("the copy", func() bool { return m.changes() == 100 })
	printed := strings.Fields(m.Must("savepoint", "mirror", "--to", t.TempDir()+"/old"))
	old := printed[len(printed)-1]
	m.db.Exec("update t set version = 1")
	end := m.db.Lines("select pg_current_wal_lsn()")[0]
	m.until("the slot to move", func() bool {
		return m.db.Int(fmt.Sprintf("select count(*) from pg_replication_slots where slot_name = '%s' and confirmed_flush_lsn >= '%s'", m.slot, end)) == 1
	})

	upgrade := m.Cluster.Run(append(m.args("upgrade", "mirror", m.binary), "--slot", "other")...)
	if upgrade.Code != 1 || !strings.Contains(fmt.Sprint(upgrade), "change it back") {
		t.Errorf("the upgrade to another slot was not rolled back: %v", upgrade)
	}
	m.expectEqual()

	m.Must("delete", "mirror")
	submit := m.Cluster.Run(m.args("submit", m.binary, "--from", old)...)
	if submit.Code != 1 || !strings.Contains(fmt.Sprint(submit), "the changes between are gone") {
		t.Errorf("the job from an old savepoint did not fail with the cause: %v", submit)
	}
}
