//go:build operations

package mirrors

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/e2e/tmpfs"
)

// A site runs the job hoard on Pebble, with one subtask. The job writes its state in its first moments. From then on
// it reads every key once a second, and fails if a value is wrong.
type site struct {
	*cluster.Cluster
	t    *testing.T
	feed *ledger.Control
}

func start(t *testing.T, taskmanagers int) *site {
	t.Parallel()
	s := &site{Cluster: cluster.Start(t, cluster.Options{TaskManagers: taskmanagers}), t: t, feed: ledger.New(t)}
	s.Must(s.feed.Args("submit", cluster.Binary(t, "e2e/jobs/hoard"), "-p", "1", "--backend", "pebble", "--checkpoint-interval", "200ms")...)
	s.Await("hoard", "its state", func(job *weirpb.JobStatus) bool {
		return len(job.Retained) > 0 && job.Retained[0].StateBytes > s.feed.Burst<<10
	})
	return s
}

// awaitMirror waits until a live mirror has a checkpoint from after the call. It returns the job's TaskManager, and the mirror's.
func (s *site) awaitMirror() (own, mirror *cluster.Daemon) {
	s.t.Helper()
	retained := s.Status("hoard").Retained
	job := s.Await("hoard", "a mirror", func(job *weirpb.JobStatus) bool {
		return job.State == weirpb.JobState_RUNNING && len(job.Mirrors) == 1 && job.Mirrors[0].Checkpoint > retained[len(retained)-1].Barrier.Checkpoint &&
			s.TaskManager(job.Mirrors[0].Taskmanager).Running()
	})
	return s.TaskManager(job.Taskmanagers[0]), s.TaskManager(job.Mirrors[0].Taskmanager)
}

// finish has the job read every key at least once more, and end.
func (s *site) finish() *weirpb.JobStatus {
	s.t.Helper()
	s.feed.End()
	job := s.AwaitFinished("hoard")
	for _, incident := range job.Failures {
		if incident.Failure.Kind == weirpb.Failure_JOB {
			s.t.Errorf("the job failed: %v", incident)
		}
	}
	return job
}

func glob(parts ...string) []string {
	paths, _ := filepath.Glob(filepath.Join(parts...))
	return paths
}

func (s *site) awaitNoMirrorOn(d *cluster.Daemon) {
	s.t.Helper()
	cluster.Eventually(s.t, "the mirror on "+d.Name+" to go", func() bool { return len(glob(d.DataDir, "mirrors", "*")) == 0 })
}

// rot overwrites the start of each large file, as a failing disk would, with no trace in its time or size.
// The large files are the tables that hold the job's keys.
func (s *site) rot(paths []string) {
	s.t.Helper()
	const damage = 32 << 10
	draft, rotten := filepath.Join(s.t.TempDir(), "rotten"), 0
	for _, path := range paths {
		was, err := os.Stat(path)
		if err != nil || was.Size() < 2*damage {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		copy(data, bytes.Repeat([]byte("?"), damage))
		// The file is replaced in one step, or a mirror might see the write before the time is set back.
		if err := cmp.Or(os.WriteFile(draft, data, 0o600), os.Chtimes(draft, time.Time{}, was.ModTime())); err != nil {
			s.t.Fatal(err)
		}
		if os.Rename(draft, path) == nil {
			rotten++
		}
	}
	if rotten == 0 {
		s.t.Fatalf("found no table among %v", paths)
	}
}

func TestASubtaskRestartsOnItsMirrorAndDownloadsNoTable(t *testing.T) {
	s := start(t, 3)
	own, first := s.awaitMirror()
	if status := s.Must("status", "hoard"); !strings.Contains(status, "subtask 0 on "+first.ID()) {
		t.Errorf("the status lacks the mirror:\n%s", status)
	}

	attempt := s.Status("hoard").Attempt
	first.Kill()
	_, second := s.awaitMirror()
	if job := s.Status("hoard"); job.Attempt != attempt {
		t.Fatalf("the death of a mirror restarted the job: %v", job.Failures)
	}
	first.Start()
	s.awaitNoMirrorOn(first)

	// A download would now fail the job.
	s.rot(glob(strings.TrimPrefix(s.Status("hoard").FolderUrl, "file://"), "*", "*", "*.sst"))
	own.Kill()
	if job := s.AwaitRecovery("hoard", attempt); !slices.Equal(job.Taskmanagers, []string{second.ID()}) {
		t.Errorf("the job restarted on %v, and its mirror was %s", job.Taskmanagers, second.ID())
	}
	s.awaitNoMirrorOn(second)
	s.finish()
	s.awaitNoMirrorOn(first)
}

func TestADamagedMirrorCostsOnlyADownload(t *testing.T) {
	s := start(t, 2)
	own, mirror := s.awaitMirror()
	s.rot(glob(mirror.DataDir, "mirrors", "*", "*"))
	own.Kill()
	job := s.finish()
	if !slices.ContainsFunc(job.Failures, func(i *weirpb.Incident) bool { return strings.Contains(i.Failure.Message, "is damaged") }) {
		t.Errorf("the job never met the damage: %v", job.Failures)
	}
}

func TestAMirrorGivesWayOnAFullDisk(t *testing.T) {
	if output, err := exec.Command("unshare", "--mount", "mount", "-t", "tmpfs", "tmpfs", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a tmpfs: %v: %s", err, output)
	}
	s := start(t, 1)
	attempt, small := s.Status("hoard").Attempt, s.NewTaskManager()
	disk := tmpfs.Mount(t, small.DataDir, "size=16m")
	small.Start()
	s.awaitMirror()

	disk.Fill()
	s.Await("hoard", "the mirror to give up", func(job *weirpb.JobStatus) bool {
		return len(job.Mirrors) == 1 && job.Mirrors[0].Taskmanager == ""
	})
	s.awaitNoMirrorOn(small)
	if job := s.finish(); job.Attempt != attempt {
		t.Errorf("the mirror's full disk restarted the job: %v", job.Failures)
	}
}
