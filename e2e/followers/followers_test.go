//go:build operations

package followers

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

const name = "branches"

// A site is a cluster that runs the job with enough state for followers.
type site struct {
	*cluster.Cluster
	t       *testing.T
	books   *ledger.Control
	storage string
}

func start(t *testing.T, taskmanagers int, flags ...string) *site {
	s := &site{t: t, books: ledger.New(t), storage: t.TempDir()}
	s.Cluster = cluster.Start(t, cluster.Options{TaskManagers: taskmanagers, JobManagerFlags: []string{"--storage", "file://" + s.storage}})
	s.Must(append(s.books.Args(append([]string{"submit", branches.Binary(t), "--checkpoint-interval", "200ms"}, flags...)...), "--ballast")...)
	s.Await(name, "its ballast", func(job *weirpb.JobStatus) bool {
		return len(job.Retained) > 0 && job.Retained[len(job.Retained)-1].StateBytes > 3<<19
	})
	return s
}

// takeovers counts the keyed tasks that have started with a follower's state.
func (s *site) takeovers() (n int) {
	logs, _ := filepath.Glob(filepath.Join(s.Dir, "*", "logs", "*", "*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		n += strings.Count(string(text), "took over the follower's state")
	}
	return n
}

// expectTakeover makes a change, and waits until both keyed tasks of so many subtasks have taken a follower's state.
func (s *site) expectTakeover(subtasks int, change func()) {
	want, before := s.takeovers()+2*subtasks, s.Status(name)
	change()
	s.AwaitRecovery(name, before.Attempt)
	cluster.Eventually(s.t, fmt.Sprint(want, " takeovers"), func() bool { return s.takeovers() >= want })
	s.AwaitCheckpoints(name, 1)
}

// finish checks the job's output, and that storage keeps nothing for followers or of them that no checkpoint needs.
func (s *site) finish() {
	s.books.End()
	job := s.AwaitFinished(name)
	branches.Check(s.t, s.books)
	for _, retained := range job.Retained {
		s.Must("state", "verify", client.CheckpointURL(job, retained))
	}
	run := storage.Sub(storage.Dir(s.storage), job.Folder)
	cluster.Eventually(s.t, "the garbage to be collected", func() bool {
		names, err := checkpoint.Names(s.t.Context(), run)
		needed := map[string]bool{}
		for _, name := range names {
			if checkpoint.IsManifest(name) {
				data, _ := os.ReadFile(filepath.Join(s.storage, job.Folder, name))
				sum := sha256.Sum256(data)
				// A checkpoint that is being deleted needs nothing.
				files, _ := checkpoint.ReadFileList(s.t.Context(), run, &weirpb.File{Name: name, Size: int64(len(data)), Sha256: sum[:]})
				for _, f := range files {
					needed[f.Name] = true
				}
			}
		}
		return err == nil && !slices.ContainsFunc(names, func(name string) bool {
			return !needed[name] && (strings.Contains(name, ".changes") || checkpoint.WrittenBy(checkpoint.AnyFollowers, name))
		})
	})
}

func TestEveryPlannedChangeUsesFollowers(t *testing.T) {
	t.Parallel()
	s := start(t, 3, "-p", "2")
	s.expectTakeover(3, func() { s.Must("rescale", name, "3") })
	s.expectTakeover(2, func() { s.Must("upgrade", name, branches.Binary(t), "--backend", "pebble", "-p", "2") })
	s.expectTakeover(2, func() {
		leaving := s.TaskManager(s.Status(name).Taskmanagers[0])
		leaving.Signal(syscall.SIGTERM)
		if code := leaving.Wait(); code != 0 {
			t.Fatalf("the TaskManager exited with %d", code)
		}
	})
	s.expectTakeover(1, func() { s.Must("upgrade", name, branches.Binary(t), "--backend", "heap", "-p", "1") })
	s.finish()
}

func TestAStandbyTakesOverAndIsReplaced(t *testing.T) {
	t.Parallel()
	s := start(t, 3, "--standby")
	awaitStandby := func() *weirpb.JobStatus {
		return s.Await(name, "a standby", func(job *weirpb.JobStatus) bool { return job.Standby.GetLoaded() })
	}

	// The loss of the standby does not disturb the job.
	before := awaitStandby()
	s.TaskManager(before.Standby.Taskmanagers[0]).Kill()
	after := s.Await(name, "another standby", func(job *weirpb.JobStatus) bool {
		return job.Standby.GetLoaded() && !slices.Equal(job.Standby.Taskmanagers, before.Standby.Taskmanagers)
	})
	if after.Attempt != before.Attempt {
		t.Fatalf("the job has restarted: %v", after.Failures)
	}

	s.expectTakeover(1, func() { s.TaskManager(after.Taskmanagers[0]).Kill() })
	if status := s.Must("status", name); !strings.Contains(status, "too few slots") {
		t.Errorf("the status does not say why there is no standby:\n%s", status)
	}
	s.finish()
}
