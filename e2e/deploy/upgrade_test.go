//go:build deploy

package deploy

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

var firstRelease = flag.String("first-release", "", "a folder with that release's builds of weir and of e2e/jobs/ledger1")

// TestUpgradeFromTheFirstRelease follows the changelog. The first release writes the credentials, runs every daemon,
// and builds and submits the job.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Run("one JobManager", func(t *testing.T) { upgradeCluster(t, "heap", cluster.Options{}) })
	t.Run("a standby", func(t *testing.T) {
		upgradeCluster(t, "pebble", cluster.Options{JobManagers: 2, JobManagerFlags: []string{"--etcd", startEtcd(t), "--storage", "file://" + t.TempDir()}})
	})
}

func upgradeCluster(t *testing.T, backend string, options cluster.Options) {
	options.TaskManagers, options.Slots = 3, 1
	c, books, oldWeir := cluster.New(t, options), ledger.New(t), filepath.Join(*firstRelease, "weir")
	runOld := func(args ...string) {
		t.Helper()
		cmd := c.Command(t.Context(), args...)
		cmd.Path = oldWeir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("the first release's weir %s: %v\n%s", strings.Join(args, " "), err, output)
		}
	}
	check(t, os.Remove(c.Credentials))
	runOld("credentials", "init")
	c.Connect()
	for _, d := range slices.Concat(c.JobManagers, c.TaskManagers) {
		d.Executable = oldWeir
		d.Start()
	}
	leader := c.AwaitTaskManagers(3).Leader
	runOld(books.Args("submit", filepath.Join(*firstRelease, "ledger1"), "-p", "3", "--backend", backend, "--checkpoint-interval", "200ms")...)

	settle := func(step string) {
		t.Helper()
		c.AwaitTaskManagers(3)
		job := c.AwaitCheckpoints("ledger", 3)
		t.Logf("%s: attempt %d, %d failures, %d lines", step, job.Attempt, job.FailuresTotal, len(books.Lines()))
	}
	settle("on the first release")
	jobManagers := slices.Clone(c.JobManagers)
	if jobManagers[0].Address == leader {
		slices.Reverse(jobManagers)
	}
	for _, d := range slices.Concat(jobManagers, c.TaskManagers) {
		d.Signal(syscall.SIGTERM)
		if code := d.Wait(); code != 0 {
			t.Fatalf("%s has exited with %d", d.Name, code)
		}
		d.Executable = ""
		d.Start()
		settle("upgraded " + d.Name)
	}
	runOld("status", "ledger")

	// The first release's worker cannot take up new credentials, but it runs on those that its TaskManager has at its start.
	for _, d := range c.TaskManagers {
		d.Signal(syscall.SIGTERM)
		d.Wait()
		d.Flags = append(d.Flags, "--credentials", c.Must("credentials", "issue", d.Name, "--role", "daemon"))
		d.Start()
		settle("gave " + d.Name + " credentials of its own")
	}

	c.Must("upgrade", "ledger", cluster.Binary(t, "e2e/jobs/ledger2"))
	settle("upgraded the job")
	former := c.Must("credentials", "rotate", "next.pem")
	check(t, os.Rename(filepath.Join(c.Dir, "next.pem"), c.Credentials))
	c.Connect()
	cluster.Eventually(t, "the revocation of the first release's file", func() bool { return c.Run("credentials", "revoke", former).Code == 0 })
	settle("rotated the credentials")

	books.End()
	t.Logf("failures: %v", c.AwaitFinished("ledger").Failures)
	books.Check()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEtcd(t *testing.T) (url string) {
	url = "http://" + cluster.FreeAddress(t)
	etcd := exec.CommandContext(t.Context(), filepath.Join(*etcdFolder, "etcd"), "--data-dir", t.TempDir(),
		"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", "http://"+cluster.FreeAddress(t))
	check(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	return url
}
