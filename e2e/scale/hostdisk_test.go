//go:build chaos && linux

package scale

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/e2e/tmpfs"
)

// startOn starts a TaskManager whose data folder is on a disk.
func startOn(c *cluster.Cluster, d tmpfs.Disk) *cluster.Daemon {
	host := c.NewTaskManager()
	host.DataDir = filepath.Join(d.Dir, "data")
	return host.Start()
}

func awaitMove(t *testing.T, c *cluster.Cluster, name string, to *cluster.Daemon, cause syscall.Errno) {
	t.Helper()
	job := c.Await(name, "a move", func(job *weirpb.JobStatus) bool {
		return job.State == weirpb.JobState_RUNNING && slices.Equal(job.Taskmanagers, []string{to.ID()})
	})
	if last := job.Failures[len(job.Failures)-1].Failure; last.Kind != weirpb.Failure_PEER || !strings.Contains(last.Message, cause.Error()) {
		t.Errorf("the last failure is %v", last)
	}
}

func TestFullDiskUnderATaskManagerMovesItsJob(t *testing.T) {
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			d, c, books := newDisk(t, "96m"), cluster.Start(t, cluster.Options{}), ledger.New(t)
			startOn(c, d)
			c.AwaitTaskManagers(1)
			c.Must(books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger", "--backend", backend, "--checkpoint-interval", "100ms")...)
			spare := c.NewTaskManager().Start()
			c.AwaitTaskManagers(2)
			c.Await("ledger", "a failure", func(job *weirpb.JobStatus) bool {
				d.Fill()
				return job.FailuresTotal > 0
			})
			awaitMove(t, c, "ledger", spare, syscall.ENOSPC)
			if status := c.Must("jobmanager", "status"); !namesFullDisk(status) {
				t.Errorf("the cluster's status is:\n%s", status)
			}
			finishLedger(c, books)
		})
	}
}

// The disk has room for the TaskManager's own check, so only the worker finds out.
func TestFullDiskWithTooLittleRoomForTheStateMovesItsJob(t *testing.T) {
	for _, backend := range []string{"heap", "pebble"} {
		for _, step := range []string{"checkpoint", "restore"} {
			t.Run(backend+" "+step, func(t *testing.T) {
				d, c, feed := newDisk(t, "128m"), cluster.Start(t, cluster.Options{}), ledger.New(t)
				feed.Burst = 24_000 // KiB
				hoard := cluster.Binary(t, "e2e/jobs/hoard")
				small := startOn(c, d)
				c.AwaitTaskManagers(1)
				// A run of the binary leaves it in the cache.
				c.Must(ledger.New(t).Args("submit", hoard, "--name", "first")...)
				c.Must("cancel", "first")
				d.Leave(4 << 20)

				var first *cluster.Daemon
				if step == "restore" {
					small.Kill()
					first = c.NewTaskManager().Start()
					c.AwaitTaskManagers(1)
				}
				c.Must(feed.Args("submit", hoard, "--backend", backend, "--checkpoint-interval", "200ms")...)
				if step == "restore" {
					c.Await("hoard", "a checkpoint of all the state", func(job *weirpb.JobStatus) bool {
						return job.Retained[len(job.Retained)-1].StateBytes >= feed.Burst<<10
					})
					first.Kill()
					small.Start()
				}

				// With nowhere else to go, the job waits and says why.
				c.Await("hoard", "many tries", func(job *weirpb.JobStatus) bool { return job.FailuresTotal > 4 })
				if why := c.Must("why", "hoard"); !namesFullDisk(why) {
					t.Errorf("why says: %s", why)
				}
				c.NewTaskManager().Start()
				feed.EndAt(2 * feed.Burst)
				c.AwaitFinished("hoard")
				if got := cluster.Committed(t, feed.Output()); !slices.Equal(got, []string{fmt.Sprint(2 * feed.Burst)}) {
					t.Errorf("the job counted %v records", got)
				}
			})
		}
	}
}

func TestADiskThatTurnsReadOnlyMovesItsJob(t *testing.T) {
	d, c, books := newDisk(t, "96m"), cluster.Start(t, cluster.Options{}), ledger.New(t)
	startOn(c, d)
	c.AwaitTaskManagers(1)
	c.Must(books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger", "--checkpoint-interval", "100ms")...)
	spare := c.NewTaskManager().Start()
	c.AwaitTaskManagers(2)
	// Linux refuses to remount while a file is open for writing, as the folder's lock is. A second mount covers the first.
	tmpfs.Mount(t, d.Dir, "ro")
	awaitMove(t, c, "ledger", spare, syscall.EROFS)
	finishLedger(c, books)
}

func TestADiskMountedNoexecIsNamed(t *testing.T) {
	d, c := tmpfs.Mount(t, t.TempDir(), "size=96m,noexec"), cluster.Start(t, cluster.Options{})
	startOn(c, d)
	c.AwaitTaskManagers(1)
	books := ledger.New(t)
	submit := books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger")
	if result := c.Run(submit...); result.Code == 0 || !strings.Contains(result.Stderr, "mounted noexec") {
		t.Errorf("%s", result)
	}
	c.NewTaskManager().Start()
	c.AwaitTaskManagers(2)
	c.Must(submit...)
}
