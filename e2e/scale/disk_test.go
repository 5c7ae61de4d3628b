//go:build chaos && linux

package scale

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/e2e/tmpfs"
)

// newDisk needs root. Call it before starting what uses the disk, so that it is unmounted last.
func newDisk(t *testing.T, size string) tmpfs.Disk { return tmpfs.Mount(t, t.TempDir(), "size="+size) }

// fillUntilStatusNamesIt fills the disk again after each deletion of old checkpoints, until the job's status says that it is full.
func fillUntilStatusNamesIt(t *testing.T, c *cluster.Cluster, d tmpfs.Disk) {
	t.Helper()
	cluster.Eventually(t, "the status to name the full disk", func() bool {
		d.Fill()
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
	c := cluster.Start(t, cluster.Options{TaskManagers: 2, JobManagerFlags: []string{"--storage", "file://" + d.Dir + "/storage"}})
	books := submitLedger(t, c)
	fillUntilStatusNamesIt(t, c, d)

	// A crash while the disk is full leaves uploads half done.
	attempt := c.Status("ledger").Attempt
	c.TaskManagers[0].Kill()
	c.TaskManagers[0].Start()
	c.Await("ledger", "the loss to be seen", func(job *weirpb.JobStatus) bool { return job.FailuresTotal > 0 || job.Attempt > attempt })
	fillUntilStatusNamesIt(t, c, d)
	d.Free()
	finishLedger(c, books)
}

func TestFullDiskUnderTheJobManagerLosesNothing(t *testing.T) {
	d := newDisk(t, "256m")
	c := cluster.New(t, cluster.Options{TaskManagers: 1, Slots: 2})
	manager := c.JobManagers[0]
	manager.DataDir = filepath.Join(d.Dir, "data")
	manager.Start()
	c.TaskManagers[0].Start()
	c.AwaitTaskManagers(1)
	books := submitLedger(t, c)

	// Its etcd ends the process if the database must grow just then, and only the log can say why.
	logged := 0
	fillUntilNamed := func() {
		cluster.Eventually(t, "the status or an exited JobManager to name the full disk", func() bool {
			d.Fill()
			if !manager.Running() {
				return namesFullDisk(manager.Log()[logged:])
			}
			return namesFullDisk(c.Run("status", "ledger").Stdout)
		})
	}
	goOn := func() {
		d.Free()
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
	d.Fill()
	manager.Start()
	fillUntilNamed()
	goOn()
	finishLedger(c, books)
}
