package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestATaskManagerWithNoFreePortHoldsNoJobUp(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), ledger.New(t)
	c.NewTaskManager("--ports", port+"-"+port).Start()
	c.AwaitTaskManagers(2)
	if job := submitLedger(t, c, books, "-p", "2"); !slices.Equal(job.Taskmanagers, []string{c.TaskManagers[0].ID()}) {
		t.Errorf("it runs on %v", job.Taskmanagers)
	}
}

func TestATaskManagerWithACopiedFolderExits(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{TaskManagers: 1})
	twin := c.NewTaskManager()
	check(t, os.MkdirAll(twin.DataDir, 0o700))
	writeFile(t, filepath.Join(twin.DataDir, "id"), c.TaskManagers[0].ID())
	if code := twin.Start().Wait(); code != 1 || !strings.Contains(twin.Log(), "an empty --data") {
		t.Errorf("it exited with %d:\n%s", code, twin.Log())
	}
}
