package e2e

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func decodeJSON(t *testing.T, text string, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
}

func TestCommandsShowARunningJob(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 2, Env: []string{"WEIR_MEMORY=300MiB"}}), ledger.New(t)
	job := submitLedger(t, c, books, "-p", "2")

	var status struct {
		Name, State          string
		Attempt, Parallelism int
		TaskManagers         []string
		Checkpoints          uint64 `json:"checkpoints_completed"`
	}
	text := c.Must("status", "ledger", "--json")
	decodeJSON(t, text, &status)
	if status.Name != "ledger" || status.State != "RUNNING" || status.Attempt != 1 || status.Parallelism != 2 ||
		!slices.Equal(status.TaskManagers, job.Taskmanagers) || status.Checkpoints < job.CheckpointsCompleted {
		t.Errorf("the status is %+v", status)
	}
	wantMatch(t, c.Must("status", "ledger"), `State +RUNNING`, `Backend +heap`)
	wantMatch(t, c.Must("jobs"), `ledger +RUNNING +2 +1 `)
	wantMatch(t, c.Must("checkpoints", "ledger"), `\d+ +periodic .* file://`)
	wantMatch(t, c.Must("jobmanager", "status"), `0 free of 2`, job.Taskmanagers[0]+` .* 1 of 1 +300 MiB +ledger`)
	wantMatch(t, c.Must("logs", "ledger", "--json"), `"line":"--- attempt 1 started.*"taskmanager":"`+job.Taskmanagers[1])
	wantMatch(t, c.Must("version"), `^weir .*protocol \d`)

	for kind, want := range map[string]string{"cpu": "nanoseconds", "heap": "inuse_space", "goroutine": "taskmanager/task"} {
		f, err := os.Open(filepath.Join(c.Dir, c.Must("profile", "ledger", "--kind", kind, "--duration", "50ms", "--subtask", "1")))
		check(t, err)
		unzipped, err := gzip.NewReader(f)
		check(t, err)
		if profile, err := io.ReadAll(unzipped); err != nil || !strings.Contains(string(profile), want) {
			t.Errorf("the %s profile has no %q: %v", kind, want, err)
		}
		f.Close()
	}
	c.Run("profile", "ledger", "--kind", "side").Refused(t, 1, "side", "heap")

	following := c.Begin("logs", "ledger", "--follow")
	finish(c, books, "ledger")
	if r := following.Result(); r.Code != 0 {
		t.Error(r)
	}
	for _, log := range []string{c.JobManagers[0].Log(), c.TaskManagers[0].Log(), text} {
		if strings.Contains(log, "--burst") {
			t.Errorf("the job's arguments show in:\n%s", log)
		}
	}
}

func TestPackageIsBuiltAndRunsWhereItWasSubmitted(t *testing.T) {
	t.Parallel()
	c, home := cluster.Start(t, cluster.Options{TaskManagers: 1, Env: []string{"CGO_ENABLED=0"}}), t.TempDir()
	writeFile(t, filepath.Join(home, "words.txt"), "to be\nor not to be\n")
	submit := c.Command(t.Context(), "submit", filepath.Join(cluster.Root(t), "examples", "wordcount"), "--wait", "--", "--input", "words.txt", "--output", "counts")
	submit.Dir = home
	if output, err := submit.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	lines := cluster.Committed(t, filepath.Join(home, "counts"))
	if len(lines) != 6 || !slices.Contains(lines, `{"word":"be","count":2}`) {
		t.Errorf("the output is %q", lines)
	}
}

func TestRunGoesOnAfterAnInterruptAndAKill(t *testing.T) {
	t.Parallel()
	c, books := cluster.New(t, cluster.Options{}), ledger.New(t)
	run := books.Args("run", ledger1(t), "-p", "2", "--checkpoint-interval", "100ms", "--data", "kept")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		before := len(books.Lines())
		running := c.Begin(run...)
		cluster.Eventually(t, "more output", func() bool { return len(books.Lines()) > before })
		c.Run(run...).Refused(t, 1, "another Weir process")
		processes := cluster.Children(running.Process.Pid)
		for _, daemon := range processes {
			processes = append(processes, cluster.Children(daemon)...)
		}
		check(t, running.Process.Signal(signal))
		if r := running.Result(); signal == syscall.SIGINT {
			r.Refused(t, 1, "interrupted")
		}
		cluster.Eventually(t, "the private cluster to end", func() bool { return !slices.ContainsFunc(processes, cluster.Alive) })
	}
	books.End()
	for range 2 {
		r := c.Run(run...)
		if r.Code != 0 || !strings.Contains(r.Stderr, "FINISHED") || strings.Contains(r.Stderr, "\x1b") {
			t.Fatal(r)
		}
		books.Check()
	}
}

func TestRunReportsAFailureAndLeavesNothing(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	c, books := cluster.New(t, cluster.Options{Env: []string{"TMPDIR=" + temporary}}), ledger.New(t)
	c.Run(append(books.Args("run", ledger1(t)), "--panic-at", "7")...).Refused(t, 1, ledger.EventOf(7).Account, "--data")
	wantMatch(t, c.Run(append(books.Args("run", ledger1(t), "--logs"), "--panic-at", "7")...).Stderr, "worker started", "ledger/job.go")
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestOneMachineNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	c := cluster.New(t, cluster.Options{Env: []string{"HOME=" + home, "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "WEIR_CREDENTIALS="}})
	daemons := []*cluster.Command{c.Begin("jobmanager", "start", "--listen", c.JobManagers[0].Address)}
	cluster.Eventually(t, "the JobManager", func() bool { return c.Run("jobs").Code == 0 })
	daemons = append(daemons, c.Begin("taskmanager", "start", "--slots", "1"), c.Begin("taskmanager", "start", "--slots", "1"))
	books := ledger.New(t)
	books.End()
	c.Must(books.Args("submit", ledger1(t), "-p", "2", "--wait")...)
	books.Check()
	for _, daemon := range slices.Backward(daemons) {
		check(t, daemon.Process.Signal(syscall.SIGTERM))
		if r := daemon.Result(); r.Code != 0 || strings.Contains(r.Stderr, "\terror\t") {
			t.Error(r)
		}
	}
}
