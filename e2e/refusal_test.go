package e2e

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestBadJobsAreRefused(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	module := func(name, source string) string {
		dir := filepath.Join(c.Dir, name)
		check(t, os.Mkdir(dir, 0o700))
		writeFile(t, filepath.Join(dir, "go.mod"), "module "+name+"\n")
		writeFile(t, filepath.Join(dir, "main.go"), source)
		return "./" + name
	}
	writeFile(t, filepath.Join(c.Dir, "script"), "#!/bin/sh\n")
	for job, phrases := range map[string][]string{
		"./missing": {"./missing", "no such file"},
		module("broken", "package main\nfunc main() { x }"): {"does not build", "main.go:2", "undefined: x"},
		module("library", "package library"):                {"./library", "not a Weir job"},
		module("plain", "package main\nfunc main() {}"):     {"./plain", "not a Weir job"},
		"script":                      {"not a Weir job"},
		cluster.Binary(t, "cmd/weir"): {"not a Weir job"},
		forAnotherSystem(t):           {"is for plan9/", runtime.GOOS + "/" + runtime.GOARCH},
	} {
		c.Run("submit", job).Refused(t, 1, phrases...)
	}
	c.Run(append(books.Args("submit", ledger2(t)), "--unstorable")...).Refused(t, 1, "Updates", "chan")
	c.Run("submit", ledger1(t), "--", "--no-such-flag").Refused(t, 1, "no-such-flag")
	c.Run(books.Args("submit", ledger1(t), "--name", "../up")...).Refused(t, 1, "--name")
	c.Run(books.Args("submit", ledger1(t), "--from", "nowhere")...).Refused(t, 1, "nowhere")
	c.Run("submit", cluster.Binary(t, "examples/wordcount"), "--", "--input", "nowhere.txt", "--output", "out").Refused(t, 1, "nowhere.txt")
	if jobs := c.Must("jobs", "--json"); jobs != "[]" {
		t.Errorf("refused jobs are listed: %s", jobs)
	}
	for _, command := range []string{"status", "wait", "logs", "checkpoints", "savepoint", "stop", "cancel", "resume", "delete", "profile"} {
		c.Run(command, "nobody").Refused(t, 1, "nobody")
	}

	submitLedger(t, c, books)
	c.Run(books.Args("submit", ledger1(t))...).Refused(t, 1, `"ledger"`, "--name")
	c.Run("delete", "ledger").Refused(t, 1, "cancel")
	finish(c, books, "ledger")
}

// forAnotherSystem returns a job's binary that says it is for Plan 9, which is far cheaper than building one.
func forAnotherSystem(t *testing.T) string {
	binary, err := os.ReadFile(ledger1(t))
	check(t, err)
	setting := "\tGOOS=" + runtime.GOOS + "\n"
	other := ("\tGOOS=plan9" + strings.Repeat("\n", len(setting)))[:len(setting)]
	path := filepath.Join(t.TempDir(), "job")
	check(t, os.WriteFile(path, bytes.ReplaceAll(binary, []byte(setting), []byte(other)), 0o700))
	return path
}

func TestJobSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	r := c.Run(books.Args("submit", ledger1(t), "-p", "3")...)
	if r.Code != 0 || c.Status("ledger").State != weirpb.JobState_PENDING {
		t.Fatal(r)
	}
	wantMatch(t, r.Stderr, "PENDING, waiting for .*slots")
	wantMatch(t, c.Must("status", "ledger"), "waiting for .*slots")
	c.NewTaskManager("--slots", "2").Start()
	finish(c, books, "ledger")
}

func TestUnreachableClustersAreExplained(t *testing.T) {
	t.Parallel()
	c, other := cluster.Start(t, cluster.Options{}), cluster.New(t, cluster.Options{})
	other.Run("jobs").Refused(t, 1, other.JobManagers[0].Address, "connection refused", "--jobmanager")
	c.Run("jobs", "--credentials", other.Credentials).Refused(t, 1, "another cluster's credentials")
	c.Run("jobs", "--credentials", "absent.pem").Refused(t, 1, "absent.pem", "--credentials")
	writeFile(t, filepath.Join(c.Dir, "junk.pem"), "junk")
	c.Run("jobs", "--credentials", "junk.pem").Refused(t, 1, "junk.pem", "PEM")
}

func TestDaemonsRefuseToStartAmiss(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{TaskManagers: 1})
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	writeFile(t, filepath.Join(c.Dir, "a-file"), "")
	jobManager := func(flags ...string) cluster.Result {
		return c.Run(append([]string{"jobmanager", "start", "--listen", "127.0.0.1:0", "--data", "spare"}, flags...)...)
	}
	jobManager("--listen", taken.Addr().String()).Refused(t, 1, taken.Addr().String(), "in use", "--listen")
	jobManager("--data", c.JobManagers[0].DataDir).Refused(t, 1, "another Weir process", "--data")
	jobManager("--data", "a-file").Refused(t, 1, "a-file")
	jobManager("--storage", "file://"+c.Dir+"/a-file/below").Refused(t, 1, "a-file")
	jobManager("--storage", "checkpoints").Refused(t, 2, "file:///")
	jobManager("--etcd-user", "me").Refused(t, 2, "--etcd")

	taskManager := func(flags ...string) cluster.Result {
		return c.Run(append([]string{"taskmanager", "start", "--data", "spare-too"}, flags...)...)
	}
	taskManager("--data", c.TaskManagers[0].DataDir).Refused(t, 1, "another Weir process")
	taskManager("--secrets", "absent").Refused(t, 1, "--secrets", "absent")
	taskManager("--host", "0.0.0.0").Refused(t, 1, "--host")
	taskManager("--memory", "512").Refused(t, 1, "--memory")
	taskManager("--memory", "lots").Refused(t, 2, "512MiB")
	taskManager("--ports", "9-8").Refused(t, 2, "6200-6299")
}

func TestWrongCallsExitWithTwo(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{})
	for call, phrase := range map[string]string{
		"sumbit":                                 "submit",
		"jobmanager begin":                       "begin",
		"status":                                 "missing NAME",
		"status a b":                             `"b"`,
		"submit job --input x":                   "after --",
		"submit job -p 0":                        "1 or more",
		"submit job --backend rocksdb":           "heap or pebble",
		"submit job --checkpoint-interval 5":     "missing unit",
		"submit job --from=":                     "--from is empty",
		"submit job --drop-state a/b":            "--from",
		"rescale job many":                       "many",
		"jobs --jobmanager http://localhost:123": "HOST:PORT",
	} {
		c.Run(strings.Fields(call)...).Refused(t, 2, phrase)
	}
	cluster.New(t, cluster.Options{Env: []string{"WEIR_SLOTS=some"}}).Run("taskmanager", "start").Refused(t, 2, "WEIR_SLOTS")
}
