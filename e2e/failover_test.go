package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// Three jobs each hang in a commit, with a savepoint, a stop and a rescale waiting behind it.
func TestStandbyFinishesWhatAKilledLeaderBegan(t *testing.T) {
	t.Parallel()
	c := startStandbys(t, 1, 4)
	feeds, commands := make(map[string]*ledger.Control), make(map[string]*cluster.Command)
	for name, more := range map[string][]string{"savepoint": nil, "stop": nil, "rescale": {"2"}} {
		feeds[name] = ledger.New(t)
		submitLedger(t, c.Cluster, feeds[name], "--name", name)
		feeds[name].Catch(ledger.InCommit)
		commands[name] = c.Begin(append([]string{name, name}, more...)...)
		c.Await(name, "the operation to begin", func(job *weirpb.JobStatus) bool { return job.Operation == name })
	}
	leader, standby := c.roles()
	leader.Kill()
	for _, books := range feeds {
		books.Release()
	}

	for name, command := range commands {
		r := command.Result()
		if r.Code != 0 {
			t.Fatal(r)
		}
		if name != "rescale" {
			c.Must("state", "verify", strings.TrimSpace(r.Stdout))
		}
	}
	wantMatch(t, c.Must("jobmanager", "status", "--json"), `"leader": *"`+standby.Address)
	if stopped, rescaled := c.Status("stop"), c.Status("rescale"); stopped.State != weirpb.JobState_STOPPED || rescaled.Parallelism != 2 {
		t.Errorf("one job is %s, and the other has parallelism %d", stopped.State, rescaled.Parallelism)
	}
	wantFirstAttempt(t, c.Status("savepoint"))
	wantFirstAttempt(t, c.Status("stop"))
	c.Must("resume", "stop")
	finishAll(c.Cluster, feeds)
}

// wantFirstAttempt checks that nothing has restarted a job.
func wantFirstAttempt(t *testing.T, job *weirpb.JobStatus) {
	t.Helper()
	if job.Attempt != 1 || job.FailuresTotal > 0 {
		t.Errorf("%s is in attempt %d, after the failures %v", job.Name, job.Attempt, job.Failures)
	}
}

func finishAll(c *cluster.Cluster, feeds map[string]*ledger.Control) {
	for name, books := range feeds {
		finish(c, books, name)
	}
}

func TestFrozenLeaderWakesToNoEffect(t *testing.T) {
	t.Parallel()
	c, books := startStandbys(t, 2, 1), ledger.New(t)
	// At this interval there is always a checkpoint under way.
	submitLedger(t, c.Cluster, books, "-p", "2", "--checkpoint-interval", "10ms")
	old, successor := c.roles()
	old.Signal(syscall.SIGSTOP)
	cluster.Eventually(t, "the standby to have both TaskManagers", func() bool { return strings.Count(successor.Log(), "TaskManager joined") >= 2 })
	awaitOutput(t, c.Cluster, books, "ledger")

	old.Signal(syscall.SIGCONT)
	cluster.Eventually(t, "the old leader to stand by", func() bool {
		_, since, deposed := strings.Cut(old.Log(), "no longer leading")
		return deposed && strings.Contains(since, "standing by")
	})
	if leader, _ := c.roles(); leader != successor {
		t.Errorf("%s leads again", leader.Name)
	}
	// A command that knows only the old leader is sent on.
	c.Must("status", "ledger", "--jobmanager", old.Address)
	wantFirstAttempt(t, c.AwaitCheckpoints("ledger", 3))
	finish(c.Cluster, books, "ledger")
}

func TestLoneJobManagerAdoptsEveryJob(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2})
	feeds := map[string]*ledger.Control{"heap": ledger.New(t), "pebble": ledger.New(t)}
	for name, books := range feeds {
		submitLedger(t, c, books, "--name", name, "--backend", name)
	}
	feeds["heap"].Catch(ledger.InCheckpoint)
	feeds["pebble"].Catch(ledger.InCommit)
	c.JobManagers[0].Kill()
	// One job now uploads its part to storage that is away, and the other commits with nobody to tell.
	for _, books := range feeds {
		books.Release()
	}
	c.JobManagers[0].Start()
	c.AwaitTaskManagers(1)
	finishAll(c, feeds)
	for name := range feeds {
		wantFirstAttempt(t, c.Status(name))
	}
}

// A restart also makes etcd forget the tokens that it gave for the password.
func TestRestartOfEtcdStopsNoJob(t *testing.T) {
	t.Parallel()
	c, books := startStandbys(t, 1, 1), ledger.New(t)
	job := submitLedger(t, c.Cluster, books)
	leader, _ := c.roles()
	c.etcd.stop()
	c.Await("ledger", "the status to blame etcd", func(job *weirpb.JobStatus) bool {
		return strings.Contains(strings.Join(job.Troubles, " "), "etcd")
	})
	c.etcd.start()
	after := awaitOutput(t, c.Cluster, books, "ledger")
	if now, _ := c.roles(); now != leader || after.Attempt != job.Attempt {
		t.Errorf("%s leads, and the job is in attempt %d", now.Name, after.Attempt)
	}
	finish(c.Cluster, books, "ledger")
}

// With no periodic checkpoints, a TaskManager that did not hand over would leave a failure behind, or no new checkpoint.
func TestMachinesRebootInTurnWithNothingReplayed(t *testing.T) {
	t.Parallel()
	c, books := startStandbys(t, 2, 2), ledger.New(t)
	c.Must(books.Args("submit", ledger1(t), "-p", "2", "--checkpoint-interval", "1h")...)
	terminate := func(d *cluster.Daemon) {
		t.Helper()
		d.Signal(syscall.SIGTERM)
		if code := d.Wait(); code != 0 {
			t.Fatalf("%s exited with %d", d.Name, code)
		}
	}
	reboot := func(d *cluster.Daemon) {
		t.Helper()
		before := c.AwaitState("ledger", weirpb.JobState_RUNNING)
		terminate(d)
		job := c.AwaitRecovery("ledger", before.Attempt)
		last := job.Retained[len(job.Retained)-1].Barrier
		if job.FailuresTotal > 0 || job.CheckpointsCompleted <= before.CheckpointsCompleted || last.Kind != weirpb.Barrier_STOP {
			t.Fatalf("after %s left, the job goes on from %v, with the failures %v", d.Name, last, job.Failures)
		}
		d.Start()
		c.AwaitTaskManagers(2)
	}
	for range 2 {
		reboot(c.TaskManager(c.Status("ledger").Taskmanagers[0]))
		leader, _ := c.roles()
		before := c.Status("ledger")
		terminate(leader)
		if job := c.AwaitState("ledger", weirpb.JobState_RUNNING); job.Attempt != before.Attempt {
			t.Fatalf("after the leader left, the job is in attempt %d, with the failures %v", job.Attempt, job.Failures)
		}
		leader.Start()
		c.AwaitTaskManagers(2)
	}
	finish(c.Cluster, books, "ledger")
}

func TestFrozenTaskManagerIsLeftAndLaterUsedAgain(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
	job := submitLedger(t, c, books, "-p", "2", "--checkpoint-interval", "250ms")
	frozen := c.TaskManagers[0]
	workers := frozen.Workers()
	signal := func(signal syscall.Signal) {
		for _, pid := range append(workers, frozen.PID()) {
			_ = syscall.Kill(pid, signal) // A worker that has woken may be gone at once.
		}
	}
	signal(syscall.SIGSTOP)
	c.AwaitRecovery("ledger", job.Attempt)
	job = awaitOutput(t, c, books, "ledger")
	if !job.Degraded || len(job.Taskmanagers) != 1 {
		t.Fatalf("the job runs on %v, and degraded is %t", job.Taskmanagers, job.Degraded)
	}
	signal(syscall.SIGCONT)
	spread := c.Await("ledger", "the job to spread out", func(job *weirpb.JobStatus) bool {
		return job.State == weirpb.JobState_RUNNING && len(job.Taskmanagers) == 2
	})
	if spread.Degraded || spread.FailuresTotal != job.FailuresTotal || cluster.Alive(workers[0]) {
		t.Errorf("degraded is %t, the old worker lives: %t, and the failures are %v", spread.Degraded, cluster.Alive(workers[0]), spread.Failures)
	}
	finish(c, books, "ledger")
}

func TestTaskManagerLosesItsDisk(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	submitLedger(t, c, books, "--backend", "pebble")
	books.Catch(ledger.InCommit)
	d := c.TaskManagers[0]
	d.Kill()
	check(t, os.RemoveAll(d.DataDir))
	d.Start()
	finish(c, books, "ledger")
}
