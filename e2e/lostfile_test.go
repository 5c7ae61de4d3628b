package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// filesEndingIn returns the paths below a folder that have one of the endings.
func filesEndingIn(dir string, endings ...string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && slices.ContainsFunc(endings, func(end string) bool { return strings.HasSuffix(path, end) }) {
			paths = append(paths, path)
		}
		return nil // The collector may be deleting what is being walked.
	})
	return paths
}

// The job's state does not change after its first moments, so every checkpoint refers to the same old files.
func TestAFileThatStorageLosesIsStoredAgain(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			dir, feed := t.TempDir(), ledger.New(t)
			c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2, JobManagerFlags: []string{"--storage", "file://" + dir}})
			c.Must(feed.Args("submit", cluster.Binary(t, "e2e/jobs/hoard"), "-p", "2", "--backend", backend, "--checkpoint-interval", "100ms")...)
			c.Await("hoard", "its state", func(job *weirpb.JobStatus) bool {
				return len(job.Retained) > 0 && job.Retained[0].StateBytes > feed.Burst<<10
			})
			c.AwaitCheckpoints("hoard", 3)
			host, run := c.TaskManagers[0], strings.TrimPrefix(c.Status("hoard").FolderUrl, "file://")
			spoil := func(what string, damage func(path string) error) {
				t.Log(what)
				files := filesEndingIn(run, ".entries", ".sst", "/marker")
				if len(files) < 3 {
					t.Fatalf("storage holds only %v", files)
				}
				for _, path := range files {
					_ = damage(path)
				}
				cluster.Eventually(t, "a checkpoint that can be restored", func() bool {
					marker, _ := os.ReadFile(run + "/marker")
					return len(marker) > 1 && c.Run("state", "verify", run).Code == 0 && len(c.Status("hoard").Troubles) == 0
				})
			}
			spoil("delete the files", os.Remove)
			spoil("cut them short", func(path string) error { return os.Truncate(path, 1) })
			copies, _ := filepath.Glob(filepath.Join(host.DataDir, "copies", "*", "*"))
			if len(copies) == 0 {
				t.Fatal("the TaskManager has no copies")
			}
			for _, path := range copies {
				_ = os.Remove(path)
			}
			spoil("delete them, and the TaskManager's copies too", os.Remove)
			wantMatch(t, c.JobManagers[0].Log(), "storage has lost")

			job := c.AwaitCheckpoints("hoard", 1)
			if job.Attempt != 1 {
				t.Errorf("the job restarted: %v", job.Failures)
			}
			host.Kill()
			check(t, os.RemoveAll(host.DataDir))
			host.Start()
			c.AwaitRecovery("hoard", job.Attempt)
			feed.End()
			c.Must("wait", "hoard")
		})
	}
}

func TestStopsAndSubmitsUnderOneNamePileNothingUp(t *testing.T) {
	t.Parallel()
	dir, books := t.TempDir(), ledger.New(t)
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, JobManagerFlags: []string{"--storage", "file://" + dir}})
	submitLedger(t, c, books)
	for range 3 {
		submitLedger(t, c, books, "--from", c.Must("stop", "ledger", "--to", t.TempDir()))
	}
	cluster.Eventually(t, "one run and one binary to be left", func() bool {
		runs, _ := os.ReadDir(filepath.Join(dir, "ledger"))
		return len(runs) == 1 && len(filesEndingIn(filepath.Join(dir, ".weir"), "")) == 2 // with the cluster's marker
	})
	finish(c, books, "ledger")
}
