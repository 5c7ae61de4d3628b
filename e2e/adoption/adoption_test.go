//go:build operations

package adoption

import (
	"os"
	"strings"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// A site is a lone JobManager, and a ledger with a worker on each of two TaskManagers.
type site struct {
	*cluster.Cluster
	t          *testing.T
	jobManager *cluster.Daemon
	books      *ledger.Control
	before     *weirpb.JobStatus
}

func start(t *testing.T, options cluster.Options) site {
	t.Parallel()
	options.TaskManagers = 2
	c, books := cluster.Start(t, options), ledger.New(t)
	// At this interval there is always a checkpoint under way.
	c.Must(books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "-p", "2", "--backend", "pebble", "--checkpoint-interval", "10ms")...)
	return site{c, t, c.JobManagers[0], books, c.AwaitCheckpoints("ledger", 3)}
}

func (s site) awaitLeaderless() {
	cluster.Eventually(s.t, "the TaskManagers to leave the leader", func() bool {
		return strings.Contains(s.TaskManagers[0].Log(), "left the leader") && strings.Contains(s.TaskManagers[1].Log(), "left the leader")
	})
}

// end lets the job finish, and checks its output.
func (s site) end() *weirpb.JobStatus {
	s.t.Helper()
	s.AwaitCheckpoints("ledger", 3)
	s.books.End()
	job := s.AwaitFinished("ledger")
	s.books.Check()
	return job
}

// finish checks the output, and that the job has restarted only if a cause is given, which its first failure must name.
func (s site) finish(cause string) {
	s.t.Helper()
	job := s.end()
	restarted := job.Attempt != s.before.Attempt
	if restarted != (cause != "") || restarted && (len(job.Failures) == 0 || !strings.Contains(job.Failures[0].Failure.Message, cause)) {
		s.t.Errorf("the job ends in attempt %d, with the failures %v", job.Attempt, job.Failures)
	}
}

func TestJobRunsOnThroughRestartsOfTheJobManager(t *testing.T) {
	s := start(t, cluster.Options{})
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL} {
		s.jobManager.Signal(signal)
		s.jobManager.Wait()
		s.jobManager.Start()
		s.AwaitCheckpoints("ledger", 2)
	}
	s.finish("")
}

func TestJobRunsOnThroughAFreezeOfTheJobManager(t *testing.T) {
	s := start(t, cluster.Options{})
	s.jobManager.Signal(syscall.SIGSTOP)
	s.awaitLeaderless()
	s.jobManager.Signal(syscall.SIGCONT)
	s.finish("")
}

func TestWorkerCrashesWhileTheJobManagerIsAway(t *testing.T) {
	s := start(t, cluster.Options{})
	s.jobManager.Kill()
	s.awaitLeaderless()
	if err := syscall.Kill(int(s.before.Workers[0].Pid), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	s.jobManager.Start()
	s.AwaitRecovery("ledger", s.before.Attempt)
	// The other worker's broken link may be heard of first, so the cause can be either.
	if job := s.end(); job.FailuresTotal == 0 {
		t.Error("the crash was not recorded")
	}
}

func TestWorkerOfATaskManagerThatComesBackLateIsStopped(t *testing.T) {
	s := start(t, cluster.Options{})
	late := s.TaskManagers[1]
	worker := late.Workers()[0]
	late.Signal(syscall.SIGSTOP)
	s.jobManager.Kill()
	s.jobManager.Start()
	s.AwaitRecovery("ledger", s.before.Attempt)
	late.Signal(syscall.SIGCONT)
	cluster.Eventually(t, "the old worker to be stopped", func() bool { return !cluster.Alive(worker) })
	s.finish(late.ID() + " did not come back")
}

func TestWorkersAreNotAdoptedIfStorageHasMoved(t *testing.T) {
	old, moved := t.TempDir(), t.TempDir()
	s := start(t, cluster.Options{JobManagerFlags: []string{"--storage", "file://" + old}})
	s.books.Catch(ledger.InCheckpoint)
	s.jobManager.Kill()
	// The other worker may still be writing the files of the checkpoint in flight, which nothing will need.
	cluster.Eventually(t, "a copy of the storage", func() bool {
		return os.RemoveAll(moved) == nil && os.CopyFS(moved, os.DirFS(old)) == nil
	})
	s.jobManager.Flags = append(s.jobManager.Flags, "--storage", "file://"+moved)
	s.jobManager.Start()
	s.finish("TaskManager")
}
