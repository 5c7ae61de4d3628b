package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			c, books, random := cluster.Start(t, cluster.Options{TaskManagers: 3}), ledger.New(t), seeded(t)
			submitLedger(t, c, books, "-p", "2", "--backend", backend)

			// Each moment comes once for a worker and once for a TaskManager.
			moments := []ledger.Trap{ledger.InCheckpoint, ledger.InCommit, "", ""}
			kills := random.Perm(2 * len(moments))
			for _, kill := range kills {
				job := c.AwaitCheckpoints("ledger", 1)
				victim := job.Workers[random.IntN(len(job.Workers))]
				if trap := moments[kill/2]; trap != "" {
					victim = workerWith(t, job, books.Catch(trap))
				} else {
					time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
				}
				if kill%2 == 0 {
					killWorker(t, c, job, int(victim.Pid))
				} else {
					killTaskManager(c, job, victim.Taskmanager)
				}
			}
			finish(c, books, "ledger")
			if job := c.Status("ledger"); job.FailuresTotal < uint64(len(kills)) {
				t.Errorf("%d kills caused only %d failures", len(kills), job.FailuresTotal)
			}
		})
	}
}

func workerWith(t *testing.T, job *weirpb.JobStatus, pid int) *weirpb.WorkerStatus {
	t.Helper()
	i := slices.IndexFunc(job.Workers, func(w *weirpb.WorkerStatus) bool { return int(w.Pid) == pid })
	if i < 0 {
		t.Fatalf("process %d is none of the workers %v", pid, job.Workers)
	}
	return job.Workers[i]
}

func TestSuccessorDiesWhileCommitting(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	submitLedger(t, c, books)
	first := books.Catch(ledger.InCommit)
	// The only subtask hangs, so the next to meet the trap is its successor, in that same commit.
	second := books.CatchAfter(ledger.InCommit, func() { check(t, syscall.Kill(first, syscall.SIGKILL)) })
	check(t, syscall.Kill(second, syscall.SIGKILL))
	finish(c, books, "ledger")
}

func TestKillsAroundTheLastCheckpoint(t *testing.T) {
	t.Parallel()
	for _, trap := range []ledger.Trap{ledger.InCheckpoint, ledger.InCommit} {
		t.Run(string(trap), func(t *testing.T) {
			t.Parallel()
			c, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
			c.Must(books.Args("submit", ledger1(t), "-p", "2", "--checkpoint-interval", "1h")...)
			c.Await("ledger", "the first commit", func(job *weirpb.JobStatus) bool {
				return len(job.History) > 0 && job.History[0].Committed != nil
			})
			check(t, syscall.Kill(books.CatchAfter(trap, books.End), syscall.SIGKILL))
			c.Must("wait", "ledger")
			books.Check()
		})
	}
}

func TestSurvivorTakesAllWhenNoSlotIsSpare(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
	job := submitLedger(t, c, books, "-p", "2")
	c.TaskManagers[0].Kill()
	job = c.AwaitRecovery("ledger", job.Attempt)
	if status := c.Must("status", "ledger"); len(job.Taskmanagers) != 1 || !strings.Contains(status, "degraded") {
		t.Errorf("the status is:\n%s", status)
	}
	finish(c, books, "ledger")
}

func TestWholeClusterIsKilledAndComesBack(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), ledger.New(t)
	job := submitLedger(t, c, books, "-p", "2")
	waiting := c.Begin("wait", "ledger")
	books.Catch(ledger.InCommit)
	c.JobManagers[0].Kill()
	c.TaskManagers[0].Kill()
	c.TaskManagers[0].Start()
	c.JobManagers[0].Start()
	c.AwaitRecovery("ledger", job.Attempt)
	finish(c, books, "ledger")
	if r := waiting.Result(); r.Code != 0 && strings.Contains(r.Stderr, "ledger is") {
		t.Errorf("a command that was waiting did not outlast the JobManager:\n%s", r)
	}
}

func TestFrozenWorkerDiesWithItsTaskManager(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	pid := int(submitLedger(t, c, books).Workers[0].Pid)
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	c.TaskManagers[0].Kill()
	cluster.Eventually(t, "the worker to die", func() bool { return !cluster.Alive(pid) })
}

func TestPanicFailsOneJobAlone(t *testing.T) {
	t.Parallel()
	c, sound, faulty := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), ledger.New(t), ledger.New(t)
	submitLedger(t, c, sound, "--name", "sound")
	r := c.Run(append(faulty.Args("submit", ledger1(t), "--wait"), "--panic-at", "500")...)
	r.Refused(t, 1, "FAILED", "book", ledger.EventOf(500).Account, "the books do not balance", "weir upgrade ledger")
	if logs := c.Must("logs", "ledger"); !strings.Contains(logs, "ledger/job.go") {
		t.Errorf("the log has no stack trace:\n%s", logs)
	}
	if job := c.Status("sound"); job.Attempt != 1 || job.State != weirpb.JobState_RUNNING {
		t.Errorf("the other job is %s in attempt %d", job.State, job.Attempt)
	}
	finish(c, sound, "sound")

	c.Must(faulty.Args("upgrade", "ledger", ledger2(t), "--checkpoint-interval", "100ms")...)
	finish(c, faulty, "ledger")
}

func TestRecordIsSkippedOnlyByItsPosition(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	books.End()
	r := c.Run(append(books.Args("submit", ledger1(t), "--wait"), "--junk")...)
	position := c.Status("ledger").Failures[0].Failure.Skip
	r.Refused(t, 1, "junk", "weir resume ledger --skip '"+position+"'")
	c.Run("resume", "ledger", "--skip", "elsewhere").Refused(t, 1, `no recent failure of the job gave the position "elsewhere"`)
	c.Must("resume", "ledger", "--skip", position)
	c.Must("wait", "ledger")
	books.Check()

	books = ledger.New(t)
	books.End()
	run := []string{"run", ledger1(t), "--data", "kept"}
	c.Run(append(books.Args(run...), "--junk")...).Refused(t, 1, "add --skip '"+position+"'")
	c.Must(append(books.Args(append(run, "--skip", position)...), "--junk")...)
	books.Check()
}
