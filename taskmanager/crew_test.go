package taskmanager

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

var errLeaderGone = status.Error(codes.Unavailable, "gone")

// A deployment is a TaskManager with one deployed worker, which has had checkpoint 3 completed.
type deployment struct {
	leader  *fakeJobManager
	stream  *fakeStream
	pid     int
	scratch string
}

// deploy starts a TaskManager, and a worker with an argument. The worker uses the storage that its leader serves.
func deploy(t *testing.T, arg string, config Config) deployment {
	f := newFakeJobManager(t)
	config.DataDir, config.JobManagers = t.TempDir(), append(config.JobManagers, f.address)
	shutDown, result := startWithConfig(t, config)
	s := f.welcome(1)
	pid, found := s.start(f.job(arg))
	t.Cleanup(func() {
		f.server.Stop()
		shutDown()
		if err := receive(t, result); err != nil || alive(pid) {
			t.Errorf("ended with %v, or left its worker behind", err)
		}
	})
	s.command(7, &weirpb.Command{Command: &weirpb.Command_Deploy{Deploy: &weirpb.Deploy{Job: "job", Run: "run", Attempt: 2}}})
	s.complete(7, 3)
	for committed := uint64(0); committed != 3; {
		report := s.next()
		if report == nil {
			t.Fatal("the TaskManager hung up")
		}
		committed = report.GetEvent().GetCommitted()
	}
	return deployment{f, s, pid, found.Init.ScratchDir}
}

func (s *fakeStream) command(worker uint64, command *weirpb.Command) {
	s.orders <- &weirpb.Order{Worker: worker, Order: &weirpb.Order_Command{Command: command}}
}

func (s *fakeStream) complete(worker, checkpoint uint64) {
	s.command(worker, &weirpb.Command{Command: &weirpb.Command_Complete{Complete: checkpoint}})
}

// welcomeSurvivor accepts, in term 2, a TaskManager that has one survivor.
func (f *fakeJobManager) welcomeSurvivor() (*fakeStream, *weirpb.Report) {
	f.t.Helper()
	s := f.welcome(2)
	report := s.next()
	if s.register.Survivors != 1 || report.GetSurvivor() == nil {
		f.t.Fatalf("%d survivors were announced, and the first report is %v", s.register.Survivors, report)
	}
	return s, report
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func TestADeployedWorkerOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	d := deploy(t, "", Config{})
	d.stream.end <- errLeaderGone
	s, report := d.leader.welcomeSurvivor()
	if got := report.GetSurvivor(); got.Run != "run" || got.Attempt != 2 || got.Pid != int64(d.pid) || got.Complete != 3 || got.GetCommitted() != 3 {
		t.Errorf("the survivor is %v", got)
	}
	s.orders <- &weirpb.Order{Worker: report.Worker, Order: &weirpb.Order_Adopt{}}
	s.complete(report.Worker, 3)
	s.complete(report.Worker, 4)
	if got := s.next(); got.GetEvent().GetCommitted() != 4 || got.Worker != report.Worker {
		t.Errorf("got %v, though the worker must not hear of checkpoint 3 again", got)
	}
	s.orders <- &weirpb.Order{Worker: report.Worker, Order: &weirpb.Order_Stop{}}
	if got := s.next(); got.GetExited() == nil {
		t.Errorf("got %v, want Exited", got)
	}
}

func TestARequestForACheckpointReachesTheNextLeader(t *testing.T) {
	t.Parallel()
	d := deploy(t, "ask", Config{})
	d.stream.end <- errLeaderGone
	s, report := d.leader.welcomeSurvivor()
	s.orders <- &weirpb.Order{Worker: report.Worker, Order: &weirpb.Order_Adopt{}}
	if got := s.next(); got.GetEvent().GetOutputWaits() == nil || got.Worker != report.Worker {
		t.Errorf("got %v, want the request", got)
	}
}

func TestAFullStageSuspendsAWorkerUntilItIsAdopted(t *testing.T) {
	t.Parallel()
	d := deploy(t, "full", Config{})
	d.stream.end <- errLeaderGone
	eventually(t, "the worker to be suspended", func() bool { return exists(filepath.Join(d.scratch, "suspend-true")) })
	s, report := d.leader.welcomeSurvivor()
	if resumed := exists(filepath.Join(d.scratch, "suspend-false")); resumed || !report.GetSurvivor().StageFull {
		t.Errorf("the survivor is %v, and resumed is %t", report, resumed)
	}
	s.orders <- &weirpb.Order{Worker: report.Worker, Order: &weirpb.Order_Adopt{}}
	eventually(t, "the worker to resume", func() bool { return exists(filepath.Join(d.scratch, "suspend-false")) })
}

// wantEnded checks that the worker has been ended, and that the next leader hears why.
func (d deployment) wantEnded(t *testing.T, next *fakeJobManager, reason string) {
	t.Helper()
	_, report := next.welcomeSurvivor()
	if got := report.GetSurvivor(); !strings.Contains(got.Ended, reason) || got.Exited != nil {
		t.Errorf("the survivor is %v", got)
	}
	eventually(t, "the worker to end", func() bool { return !alive(d.pid) })
}

func TestAFullStageEndsAWorkerOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	d := deploy(t, "full and old", Config{})
	d.stream.end <- errLeaderGone
	d.wantEnded(t, d.leader, "stage was full")
}

func TestAWorkerIsEndedIfItsStorageHasMoved(t *testing.T) {
	t.Parallel()
	next := newFakeJobManager(t)
	d := deploy(t, "", Config{JobManagers: []string{next.address}})
	d.leader.server.Stop()
	d.wantEnded(t, next, "has moved to "+next.address)
	next.server.Stop()
}

func TestWorkersAreEndedIfALeaderMayBeOutOfReach(t *testing.T) {
	t.Parallel()
	d := deploy(t, "", Config{isolationLimit: 100 * time.Millisecond})
	d.stream.end <- errLeaderGone
	// The JobManager takes connections, and does not answer.
	eventually(t, "the worker to end", func() bool { return !alive(d.pid) })
	d.wantEnded(t, d.leader, "could not reach")
}

func TestAJobManagerThatIsDownOrStandsByIsKnownNotToLead(t *testing.T) {
	t.Parallel()
	search, f := &leaderSearch{credentials: must(testCredentials())}, newFakeJobManager(t)
	try := func() error {
		_, err := search.join(t.Context(), f.address, patience, 0)
		return err
	}
	for refusal, want := range map[error]bool{
		errLeaderGone: false,
		must(status.New(codes.Unavailable, "standby").WithDetails(&weirpb.NotLeader{})).Err(): true,
	} {
		go func() { (<-f.streams).end <- refusal }()
		if err := try(); provesNoLeader(err) != want {
			t.Errorf("%v: want %t", err, want)
		}
	}
	f.server.Stop()
	if err := try(); !provesNoLeader(err) {
		t.Errorf("%v: want true", err)
	}
}
