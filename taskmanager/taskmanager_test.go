package taskmanager

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/datadir"
)

func TestWorkerGetsItsShareAndNoMore(t *testing.T) {
	t.Setenv("AWS_REGION", "moon-1")
	t.Setenv("WEIR_ETCD_PASSWORD", "private")
	t.Setenv("GITHUB_TOKEN", "private")
	f, s, _ := join(t)
	start := f.job("private")
	start.Subtasks, start.HostSubtasks, start.Dir = 2, 5, must(filepath.EvalSymlinks(t.TempDir()))
	_, found := s.start(start)
	if visible := strings.Join(slices.Concat(found.Args, found.Env), " "); strings.Contains(visible, "private") || !strings.Contains(visible, "AWS_REGION=moon-1") {
		t.Errorf("the worker's arguments and environment are %s", visible)
	}
	if found.Init.Memory != 160<<20 || found.Dir != start.Dir || !exists(found.Init.ScratchDir) {
		t.Errorf("the worker has %d MiB, in %s, with %s", found.Init.Memory>>20, found.Dir, found.Init.ScratchDir)
	}
	s.orders <- &weirpb.Order{Worker: 7, Order: &weirpb.Order_Command{Command: &weirpb.Command{Command: &weirpb.Command_Complete{Complete: 9}}}}
	if got := s.next(); got.GetEvent().GetCommitted() != 9 {
		t.Errorf("got %v", got)
	}
	if got := s.stop(); got.GetReason() != "exit status 0" {
		t.Errorf("got %v", got)
	}
	eventually(t, "the scratch folder to go", func() bool { return !exists(found.Init.ScratchDir) })
}

func TestEveryEndOfAWorkerIsReported(t *testing.T) {
	t.Parallel()
	f, s, _ := join(t)
	s.start(f.job("crash"))
	if got := s.next().GetExited(); got.GetReason() != "exit status 2" || !strings.HasPrefix(got.Stderr, "panic: not UTF-8") || got.Retryable {
		t.Errorf("a crash gave %v", got)
	}
	s.start(f.job("babble"))
	if got := s.next().GetExited(); !strings.Contains(got.GetReason(), "cannot be read") {
		t.Errorf("an oversized event gave %v", got)
	}
	s.start(f.job("hang"))
	if got := s.stop(); got.GetReason() != "signal: killed" {
		t.Errorf("a hang gave %v", got)
	}
	forged := f.job("")
	forged.Binary.Sha256[0]++
	s.orders <- &weirpb.Order{Worker: 8, Order: &weirpb.Order_Start{Start: forged}}
	if got := s.next().GetExited(); !strings.Contains(got.GetReason(), "wrong checksum") || got.Retryable {
		t.Errorf("an altered binary gave %v", got)
	}
}

func TestLogsAndCopiesLastAsLongAsTheirRun(t *testing.T) {
	t.Parallel()
	f, s, dir := join(t)
	_, found := s.start(f.job(""))
	s.stop()
	ask := func(run string) *weirpb.Answer {
		s.orders <- &weirpb.Order{Order: &weirpb.Order_Query{Query: &weirpb.Query{Query: &weirpb.Query_Log_{Log: &weirpb.Query_Log{Run: run}}}}}
		return s.next().GetAnswer()
	}
	s.orders <- &weirpb.Order{Order: &weirpb.Order_Runs{Runs: &weirpb.Runs{Known: []string{"run"}}}}
	eventually(t, "the copies to go", func() bool { return !exists(found.Init.CopiesDir) })
	if got := ask("run"); !strings.Contains(string(got.GetData()), "\nhello\n") {
		t.Errorf("the log is %v", got)
	}
	if got := ask("../logs/run"); got.GetError() == "" {
		t.Errorf("a path passed for a run: %v", got)
	}
	s.orders <- &weirpb.Order{Order: &weirpb.Order_Runs{Runs: &weirpb.Runs{}}}
	eventually(t, "the log to go", func() bool { return !exists(filepath.Join(dir, "logs", "run")) })
}

func TestFollowsTheLeaderAndRefusesAnOldTerm(t *testing.T) {
	t.Parallel()
	old, current := newFakeJobManager(t), newFakeJobManager(t)
	shutDown, result := startDaemon(t, t.TempDir(), old.address)
	receive(t, old.streams).end <- must(status.New(codes.Unavailable, "standby").WithDetails(&weirpb.NotLeader{Leader: current.address})).Err()
	s := current.welcome(5)
	pid, _ := s.start(current.job(""))

	s.end <- status.Error(codes.Unavailable, "gone")
	deposed := old.answer(4)
	eventually(t, "a worker that was not deployed to end", func() bool { return syscall.Kill(pid, 0) != nil })
	deposed.orders <- &weirpb.Order{Worker: 1, Order: &weirpb.Order_Start{Start: &weirpb.Start{}}}
	if got := deposed.next(); got != nil {
		t.Errorf("obeyed a deposed leader: %v", got)
	}

	s = current.welcome(6)
	pid, _ = s.start(current.job(""))
	shutDown()
	if got := s.next(); got.GetLeaving() == nil || syscall.Kill(pid, 0) != nil {
		t.Errorf("got %v, want Leaving while the worker goes on", got)
	}
	s.orders <- &weirpb.Order{Order: &weirpb.Order_Released{}}
	if err := receive(t, result); err != nil || syscall.Kill(pid, 0) == nil {
		t.Errorf("ended with %v, or left its worker behind", err)
	}
}

func TestKeepsItsIDAndStopsWhenRefused(t *testing.T) {
	t.Parallel()
	f, dir := newFakeJobManager(t), t.TempDir()
	var ids []string
	for range 2 {
		_, result := startDaemon(t, dir, f.address)
		s := receive(t, f.streams)
		ids = append(ids, s.register.Id)
		s.end <- status.Error(codes.FailedPrecondition, "another protocol")
		if err := receive(t, result); err == nil || !strings.Contains(err.Error(), "another protocol") {
			t.Errorf("ended with %v", err)
		}
	}
	if ids[0] == "" || ids[0] != ids[1] {
		t.Errorf("registered as %q", ids)
	}
}

func TestOpenRefusesAFolderThatIsNotFree(t *testing.T) {
	config := Config{Slots: 1, Host: "127.0.0.1", DataDir: t.TempDir(), Log: zap.NewNop()}
	defer must(Open(config)).claim.Close()
	if _, err := Open(config); !errors.Is(err, datadir.ErrInUse) {
		t.Errorf("a folder in use gave %v", err)
	}
	config.DataDir = t.TempDir()
	if err := os.Mkdir(filepath.Join(config.DataDir, "logs"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(config); err == nil {
		t.Error("took over a folder with somebody else's logs")
	}
}
