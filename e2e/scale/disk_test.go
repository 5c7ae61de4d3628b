//go:build chaos && linux

package scale

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// A disk is a small file system of a test's own.
type disk struct {
	t   *testing.T
	dir string
}

// newDisk needs root. Call it before starting what uses the disk, so that it is unmounted last.
func newDisk(t *testing.T, size string) disk {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Fatalf("mount a tmpfs, which needs root: %v", err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return disk{t, dir}
}

// fill takes all the space that is free now.
func (d disk) fill() {
	d.t.Helper()
	ballast, err := os.OpenFile(filepath.Join(d.dir, "ballast"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		d.t.Fatal(err)
	}
	defer ballast.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = ballast.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
}

func (d disk) free() {
	d.t.Helper()
	if err := os.Remove(filepath.Join(d.dir, "ballast")); err != nil {
		d.t.Fatal(err)
	}
}

// fillUntilNamed fills the disk again after each deletion of old checkpoints, until the job's status says that it is full.
func (d disk) fillUntilNamed(c *cluster.Cluster) {
	d.t.Helper()
	cluster.Eventually(d.t, "the status to name the full disk", func() bool {
		d.fill()
		return namesFullDisk(c.Must("status", "ledger"))
	})
}

func namesFullDisk(text string) bool { return strings.Contains(text, syscall.ENOSPC.Error()) }

func submitLedger(t *testing.T, c *cluster.Cluster) *ledger.Control {
	books := ledger.New(t)
	c.Must(books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger", "-p", "2", "--checkpoint-interval", "100ms")...)
	c.AwaitCheckpoints("ledger", 3)
	return books
}

func finishLedger(c *cluster.Cluster, books *ledger.Control) {
	c.AwaitCheckpoints("ledger", 2)
	books.End()
	c.AwaitFinished("ledger")
	books.Check()
}

func TestFullDiskUnderCheckpointsLosesNothing(t *testing.T) {
	d := newDisk(t, "96m")
	c := cluster.Start(t, cluster.Options{TaskManagers: 2, JobManagerFlags: []string{"--storage", "file://" + d.dir + "/storage"}})
	books := submitLedger(t, c)
	d.fillUntilNamed(c)

	// A crash while the disk is full leaves uploads half done.
	attempt := c.Status("ledger").Attempt
	c.TaskManagers[0].Kill()
	c.TaskManagers[0].Start()
	c.Await("ledger", "the loss to be seen", func(job *weirpb.JobStatus) bool { return job.FailuresTotal > 0 || job.Attempt > attempt })
	d.fillUntilNamed(c)
	d.free()
	finishLedger(c, books)
}

func TestFullDiskUnderTheJobManagerLosesNothing(t *testing.T) {
	d := newDisk(t, "256m")
	c := cluster.New(t, cluster.Options{TaskManagers: 1, Slots: 2})
	manager := c.JobManagers[0]
	manager.DataDir = filepath.Join(d.dir, "data")
	manager.Start()
	c.TaskManagers[0].Start()
	c.AwaitTaskManagers(1)
	books := submitLedger(t, c)

	// Its etcd ends the process if the database must grow just then, and only the log can say why.
	logged := 0
	fillUntilNamed := func() {
		cluster.Eventually(t, "the status or an exited JobManager to name the full disk", func() bool {
			d.fill()
			if !manager.Running() {
				return namesFullDisk(manager.Log()[logged:])
			}
			return namesFullDisk(c.Run("status", "ledger").Stdout)
		})
	}
	goOn := func() {
		d.free()
		cluster.Eventually(t, "the JobManager to serve with no trouble", func() bool {
			if !manager.Running() {
				manager.Start()
			}
			status := c.Run("status", "ledger").Stdout
			return strings.Contains(status, "RUNNING") && !namesFullDisk(status)
		})
		c.AwaitCheckpoints("ledger", 2)
	}
	fillUntilNamed()
	goOn()

	logged = len(manager.Log())
	fillUntilNamed()
	manager.Kill()
	logged = len(manager.Log())
	d.fill()
	manager.Start()
	fillUntilNamed()
	goOn()
	finishLedger(c, books)
}
