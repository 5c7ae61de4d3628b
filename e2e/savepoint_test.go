package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/internal/s3test"
)

func TestStateOutlivesBackendsSizesAndKills(t *testing.T) {
	t.Parallel()
	c, books, random := cluster.Start(t, cluster.Options{TaskManagers: 3, Slots: 2}), ledger.New(t), seeded(t)
	kill := func(job *weirpb.JobStatus, parallelism uint32, backend weirpb.Backend) {
		t.Helper()
		if job.Parallelism != parallelism || job.Backend != backend {
			t.Fatalf("the job runs on %s at parallelism %d", job.Backend, job.Parallelism)
		}
		killTaskManager(c, job, job.Taskmanagers[random.IntN(len(job.Taskmanagers))])
		job = awaitOutput(t, c, books, "ledger")
		killWorker(t, c, job, books.Catch(ledger.InCommit))
	}
	kill(submitLedger(t, c, books, "-p", "2"), 2, weirpb.Backend_HEAP)
	stopped := c.Must("stop", "ledger")
	kill(submitLedger(t, c, books, "-p", "3", "--backend", "pebble", "--from", stopped), 3, weirpb.Backend_PEBBLE)
	c.Must("rescale", "ledger", "1")
	kill(awaitOutput(t, c, books, "ledger"), 1, weirpb.Backend_PEBBLE)

	// The job goes on past this savepoint, so its successor writes that part again, to a folder of its own.
	savepoint := c.Must("jobmanager", "savepoint", "ledger", "--to", "savepoints")
	awaitOutput(t, c, books, "ledger")
	finish(c, books, "ledger")
	books.Retire()
	kill(submitLedger(t, c, books, "-p", "4", "--backend", "heap", "--from", savepoint), 4, weirpb.Backend_HEAP)
	books.End()
	c.Must("wait", "ledger")
	books.CheckRest()
}

func TestMovedSavepointRestoresOnAnotherCluster(t *testing.T) {
	t.Parallel()
	here, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
	submitLedger(t, here, books, "-p", "2", "--backend", "pebble")

	// One of the two sinks dies in a commit that the stop has to wait for.
	pid := books.Catch(ledger.InCommit)
	stop := here.Begin("stop", "ledger", "--to", "my savepoints")
	here.Await("ledger", "the stop to begin", func(job *weirpb.JobStatus) bool { return job.Operation != "" })
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	r := stop.Result()
	if r.Code != 0 || here.Status("ledger").State != weirpb.JobState_STOPPED {
		t.Fatal(r)
	}
	here.Must("delete", "ledger")
	moved := filepath.Join(t.TempDir(), "moved")
	check(t, os.Rename(strings.TrimSpace(r.Stdout), moved))

	there := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 3})
	job := submitLedger(t, there, books, "-p", "3", "--from", moved)
	check(t, os.RemoveAll(moved))
	killWorker(t, there, job, int(job.Workers[0].Pid))
	finish(there, books, "ledger")
}

func TestS3HoldsCheckpointsAndSavepoints(t *testing.T) {
	t.Parallel()
	bucket := s3test.New(t)
	c := cluster.Start(t, cluster.Options{TaskManagers: 2, Env: bucket.Env, JobManagerFlags: []string{"--storage", bucket.URL + "/weir"}})
	books := ledger.New(t)
	job := submitLedger(t, c, books, "-p", "2", "--backend", "pebble")
	killTaskManager(c, job, job.Taskmanagers[0])
	savepoint := c.Must("stop", "ledger", "--to", bucket.URL+"/mine")
	if !strings.HasPrefix(savepoint, bucket.URL+"/mine/") {
		t.Errorf("the savepoint is at %s", savepoint)
	}
	c.Must("delete", "ledger")
	submitLedger(t, c, books, "--from", savepoint)
	finish(c, books, "ledger")
}

func TestStorageOutageLosesNothingAndShows(t *testing.T) {
	t.Parallel()
	var failing, down atomic.Bool
	bucket := s3test.Fake(t, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// No attempt starts while a recorded checkpoint lacks its mark, so the outage begins at another write.
			if failing.Load() && r.Method == http.MethodPut && !strings.HasSuffix(r.URL.Path, "/completed") {
				down.Store(true)
			}
			if failing.Load() && down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			server.ServeHTTP(w, r)
		})
	})
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Env: bucket.Env, JobManagerFlags: []string{"--storage", bucket.URL}})
	books := ledger.New(t)
	job := submitLedger(t, c, books)
	awaitComplaint := func(attempt uint32) {
		t.Helper()
		cluster.Eventually(t, "the status to blame the storage", func() bool {
			job := c.Status("ledger")
			return job.Attempt == attempt && strings.Contains(strings.Join(job.Troubles, " "), bucket.URL)
		})
	}
	failing.Store(true)
	awaitComplaint(job.Attempt)
	// The next attempt cannot read the newest checkpoint, and must wait for it.
	check(t, syscall.Kill(int(job.Workers[0].Pid), syscall.SIGKILL))
	awaitComplaint(job.Attempt + 1)
	failing.Store(false)
	finish(c, books, "ledger")
}

func TestJobComesBackAfterEtcdIsLost(t *testing.T) {
	t.Parallel()
	storage := t.TempDir()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 2, JobManagerFlags: []string{"--storage", "file://" + storage}}), ledger.New(t)
	submitLedger(t, c, books, "-p", "2")
	books.Catch(ledger.InCommit)
	jobManager := c.JobManagers[0]
	jobManager.Kill()
	check(t, os.RemoveAll(jobManager.DataDir))
	jobManager.Start()
	c.AwaitTaskManagers(2)
	if jobs := c.Must("jobs", "--json"); jobs != "[]" {
		t.Fatalf("an empty etcd has the jobs %s", jobs)
	}
	submitLedger(t, c, books, "--from", "file://"+filepath.Join(storage, "ledger"))
	finish(c, books, "ledger")
}

func TestCanceledJobGoesOnFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), ledger.New(t)
	submitLedger(t, c, books, "--backend", "pebble")
	c.Must("cancel", "ledger")
	c.Run("wait", "ledger").Refused(t, 1, "CANCELED")
	c.Must("resume", "ledger")
	awaitOutput(t, c, books, "ledger")
	books.Catch(ledger.InCommit)
	c.Must("cancel", "ledger")

	var retained []struct{ Location string }
	decodeJSON(t, c.Must("checkpoints", "ledger", "--json"), &retained)
	onDisk := strings.TrimPrefix(retained[len(retained)-1].Location, "file://")
	submitLedger(t, c, books, "--name", "heir", "-p", "2", "--from", onDisk)
	c.Must("delete", "ledger")
	if _, err := os.Stat(onDisk); err == nil {
		t.Errorf("%s outlived its job", onDisk)
	}
	finish(c, books, "heir")
}

func TestUnwritableSavepointLeavesTheJobRunning(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	submitLedger(t, c, books)
	blocked := filepath.Join(t.TempDir(), "a-file")
	writeFile(t, blocked, "")
	for _, command := range []string{"savepoint", "stop"} {
		for _, to := range []string{blocked + "/below", "file://" + blocked + "/below", "ftp://somewhere"} {
			c.Run(command, "ledger", "--to", to).Refused(t, 1, strings.TrimSuffix(strings.TrimPrefix(to, "file://"), "/below"))
		}
	}
	awaitOutput(t, c, books, "ledger")
	finish(c, books, "ledger")
}
