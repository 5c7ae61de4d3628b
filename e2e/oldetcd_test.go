//go:build connectors

package e2e

import (
	"flag"
	"os/exec"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

var oldEtcd = flag.String("old-etcd", "", "the `path` of an etcd 3.4 binary")

func TestOldEtcdIsLoggedInToAgain(t *testing.T) {
	if *oldEtcd == "" {
		t.Skip("it needs -old-etcd, which `make test-old-etcd` passes")
	}
	dir, url, peers := t.TempDir(), "http://"+cluster.FreeAddress(t), "http://"+cluster.FreeAddress(t)
	var server *exec.Cmd
	start := func() {
		// Frequent snapshots keep a restart from replaying, and so remembering, the logins.
		server = exec.Command(*oldEtcd, "--data-dir", dir, "--snapshot-count", "5", "--quota-backend-bytes", "4194304", "--bcrypt-cost", "4",
			"--listen-client-urls", url, "--advertise-client-urls", url,
			"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
		check(t, server.Start())
	}
	kill := func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	// asRoot logs in anew each time, since etcd's client cannot do that by itself on 3.4.
	asRoot := func(password string) *clientv3.Client {
		root, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Username: "root", Password: password, Logger: zap.NewNop()})
		check(t, err)
		t.Cleanup(func() { root.Close() })
		return root
	}
	done := func(_ any, err error) { check(t, err) }
	start()
	t.Cleanup(kill)
	root := asRoot("right")
	done(root.UserAdd(t.Context(), "root", "right"))
	done(root.UserGrantRole(t.Context(), "root", "root"))
	done(root.AuthEnable(t.Context()))

	c, books := cluster.Start(t, cluster.Options{
		TaskManagers: 1, Env: []string{"WEIR_ETCD_PASSWORD=right"},
		JobManagerFlags: []string{"--etcd", url, "--etcd-user", "root", "--storage", "file://" + t.TempDir()},
	}), ledger.New(t)
	awaitLog := func(words string) {
		cluster.Eventually(t, words, func() bool { return strings.Contains(c.JobManagers[0].Log(), words) })
	}
	submitLedger(t, c, books)
	c.AwaitCheckpoints("ledger", 10)

	t.Log("restart etcd")
	kill()
	start()
	c.AwaitCheckpoints("ledger", 3)

	t.Log("change the password, and change it back")
	done(asRoot("right").UserChangePassword(t.Context(), "root", "wrong"))
	awaitLog("invalid user ID or password")
	done(asRoot("wrong").UserChangePassword(t.Context(), "root", "right"))
	c.AwaitCheckpoints("ledger", 3)

	t.Log("fill it")
	fill(t, asRoot("right"))
	awaitLog("cleared its NOSPACE alarm")
	c.AwaitCheckpoints("ledger", 3)
	finish(c, books, "ledger")
}
