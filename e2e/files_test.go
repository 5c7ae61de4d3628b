package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

// shelf is the job "archive" on local folders. All its lines are of the kind "a".
type shelf struct {
	*cluster.Cluster
	t     *testing.T
	input string
}

func (s shelf) submission(output string, flags ...string) []string {
	return slices.Concat([]string{"submit", cluster.Binary(s.t, "e2e/jobs/archive")}, flags, []string{"--input", s.input, "--output", output})
}

func (s shelf) add(name, text string) {
	f, err := os.OpenFile(filepath.Join(s.input, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(s.t, err)
	_, err = f.WriteString(text)
	check(s.t, err)
	check(s.t, f.Close())
}

func (s shelf) rename(from, to string) {
	check(s.t, os.Rename(filepath.Join(s.input, from), filepath.Join(s.input, to)))
}

// await waits until an output folder has these lines, each once.
func (s shelf) await(output string, want ...string) {
	s.t.Helper()
	var got []string
	cluster.Eventually(s.t, fmt.Sprint(want), func() bool {
		got = nil
		for _, line := range cluster.Committed(s.t, filepath.Join(output, "a")) {
			text, _, _ := strings.Cut(line, " #")
			got = append(got, text)
		}
		return len(got) >= len(want)
	})
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.t.Fatalf("the output is %q, and should be %q", got, want)
	}
}

func (s shelf) killWorkers() {
	job := s.Status("archive")
	for _, worker := range job.Workers {
		_ = syscall.Kill(int(worker.Pid), syscall.SIGKILL) // One may have ended with another.
	}
	s.AwaitRecovery("archive", job.Attempt)
}

func hiddenFiles(t *testing.T, folder, suffix string) []string {
	found, err := filepath.Glob(filepath.Join(folder, ".*"+suffix))
	check(t, err)
	return found
}

func TestAStalledUploadIsRenamedWhileTheWorkersAreKilled(t *testing.T) {
	t.Parallel()
	s, out := shelf{cluster.Start(t, cluster.Options{TaskManagers: 2}), t, t.TempDir()}, t.TempDir()
	s.Must(s.submission(out, "-p", "2", "--checkpoint-interval", "100ms", "--")...)
	s.add("upload-81", "a 1\na 2")
	s.await(out, "a 1")
	s.add("upload-81", "345\na 3\n")
	s.rename("upload-81", "day")
	s.killWorkers()
	s.add("next day", "a 4\n")
	s.await(out, "a 1", "a 2345", "a 3", "a 4")
}

func TestALogIsDeletedAndItsWorkerIsKilled(t *testing.T) {
	t.Parallel()
	s, out := shelf{cluster.Start(t, cluster.Options{TaskManagers: 1}), t, t.TempDir()}, t.TempDir()
	s.add("log", "a 1\n")
	s.Must(s.submission(out, "--checkpoint-interval", "100ms", "--", "--follow")...)
	s.await(out, "a 1")

	// With the JobManager frozen, no checkpoint can follow the deletion.
	job := s.Status("archive")
	s.JobManagers[0].Signal(syscall.SIGSTOP)
	s.rename("log", "log.1")
	s.add("log", "a 2\n")
	check(t, os.Remove(filepath.Join(s.input, "log.1")))
	cluster.Eventually(t, "the worker to close the log", func() bool {
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", job.Workers[0].Pid))
		return !slices.ContainsFunc(open, func(fd string) bool {
			target, _ := os.Readlink(fd)
			return strings.Contains(target, "log.1")
		})
	})
	check(t, syscall.Kill(int(job.Workers[0].Pid), syscall.SIGKILL))
	s.JobManagers[0].Signal(syscall.SIGCONT)
	s.AwaitRecovery("archive", job.Attempt)
	s.await(out, "a 1", "a 2")
}

// ownDisk is one path that names a folder of its own on each TaskManager that startWithOwnDisk has started.
const ownDisk = "/proc/self/cwd/out"

// startWithOwnDisk returns a new TaskManager, and what ownDisk means on it.
func (s shelf) startWithOwnDisk() (*cluster.Daemon, string) {
	daemon, disk := s.NewTaskManager(), s.t.TempDir()
	daemon.Prefix = []string{"env", "-C", disk}
	return daemon.Start(), filepath.Join(disk, "out")
}

// submitToOwnDisk starts the job on the only TaskManager, whose folder is given. The first worker runs in the folder
// that the job is submitted in. That is then moved, so that later workers run in their TaskManager's.
func (s shelf) submitToOwnDisk(out string, flags ...string) {
	command := s.Command(s.t.Context(), s.submission(ownDisk, append(flags, "--")...)...)
	command.Dir = s.t.TempDir()
	check(s.t, os.Mkdir(out, 0o700))
	check(s.t, os.Symlink(out, filepath.Join(command.Dir, "out")))
	if said, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("submit: %v\n%s", err, said)
	}
	check(s.t, os.Rename(command.Dir, command.Dir+".moved"))
}

func TestAJobStaysWithItsOutputFolder(t *testing.T) {
	t.Parallel()
	s := shelf{cluster.Start(t, cluster.Options{}), t, t.TempDir()}
	home, out := s.startWithOwnDisk()
	s.AwaitTaskManagers(1)
	s.add("1", "a 1\n")
	s.submitToOwnDisk(out, "--checkpoint-interval", "100ms")
	s.await(out, "a 1")
	s.AwaitCheckpoints("archive", 3)

	_, elsewhere := s.startWithOwnDisk()
	s.AwaitTaskManagers(2)
	home.Kill()
	s.add("2", "a 2\n")
	s.Run("wait", "archive").Refused(t, 1, "FAILED", "is not the folder that has the job's earlier output")

	// The job was last placed on the wrong host, and finds its way back.
	home.Start()
	s.AwaitTaskManagers(2)
	s.Must("resume", "archive")
	s.await(out, "a 1", "a 2")
	if _, err := os.Stat(elsewhere); err == nil {
		t.Errorf("the job has written to %s", elsewhere)
	}
}

func TestDeletingACrashedJobRemovesItsHiddenFiles(t *testing.T) {
	t.Parallel()
	for _, disk := range []string{"shared", "own"} {
		t.Run(disk, func(t *testing.T) {
			t.Parallel()
			s := shelf{cluster.Start(t, cluster.Options{}), t, t.TempDir()}
			daemon, out := s.startWithOwnDisk()
			s.AwaitTaskManagers(1)
			if disk == "own" {
				s.submitToOwnDisk(out, "--checkpoint-interval", "1h")
			} else {
				s.Must(s.submission(out, "--checkpoint-interval", "1h", "--")...)
			}
			s.Await("archive", "a checkpoint", func(job *weirpb.JobStatus) bool { return job.CheckpointsCompleted > 0 })
			writeFile(t, filepath.Join(s.input, ".new"), strings.Repeat("a "+strings.Repeat("x", 1000)+"\n", 300))
			check(t, os.Chtimes(filepath.Join(s.input, ".new"), time.Time{}, time.Unix(0, 1)))
			s.rename(".new", "1")
			cluster.Eventually(t, "a pending file", func() bool { return len(hiddenFiles(t, out, ".pending")) > 0 })
			another := filepath.Join(out, ".out-another-0001-000-00000001.txt.pending")
			writeFile(t, another, "of another job\n")

			daemon.Kill()
			s.Must("cancel", "archive")
			s.Must("delete", "archive")
			if disk == "own" {
				daemon.Start()
			}
			cluster.Eventually(t, "the hidden files to go", func() bool { return slices.Equal(hiddenFiles(t, out, ""), []string{another}) })
		})
	}
}

func TestAJobThatKeepsNoCheckpointsLeavesNoHiddenFiles(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"weir run", "by hand"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			s, out := shelf{cluster.New(t, cluster.Options{}), t, t.TempDir()}, t.TempDir()
			s.add("log", "a 1\n")
			binary, args := cluster.Binary(t, "e2e/jobs/archive"), []string{"--follow", "--input", s.input, "--output", out}
			command := exec.CommandContext(t.Context(), binary, args...)
			if how == "weir run" {
				command = s.Command(t.Context(), append([]string{"run", binary, "--checkpoint-interval", "100ms", "--"}, args...)...)
			}
			check(t, command.Start())
			s.await(out, "a 1")
			check(t, command.Process.Signal(os.Interrupt))
			_ = command.Wait() // It says that it was interrupted.
			if left := hiddenFiles(t, out, ""); len(left) > 0 {
				t.Errorf("it left %q", left)
			}
		})
	}
}
