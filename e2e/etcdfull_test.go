package e2e

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

const smallQuota = 4 << 20

// fill writes history until etcd has no space. A JobManager may make room at any moment after that.
func fill(t *testing.T, c *clientv3.Client) {
	for {
		_, err := c.Put(t.Context(), "/ballast", strings.Repeat("x", 256<<10))
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return
		}
		check(t, err)
	}
}

func (e *etcdServer) root() *clientv3.Client {
	tls, err := e.config.ClientTLSInfo.ClientConfig()
	check(e.t, err)
	c, err := clientv3.New(clientv3.Config{
		Endpoints: []string{e.config.ListenClientUrls[0].String()}, TLS: tls, Username: "root", Password: "root-password", Logger: zap.NewNop(),
	})
	check(e.t, err)
	e.t.Cleanup(func() { c.Close() })
	return c
}

func TestAFullEtcdIsMadeRoomIn(t *testing.T) {
	t.Parallel()
	c, books := startStandbys(t, 1, 1, func(config *embed.Config) { config.QuotaBackendBytes = smallQuota }), ledger.New(t)
	root := c.etcd.root()
	_, err := root.UserGrantRole(t.Context(), "weir", "root")
	check(t, err)
	submitLedger(t, c.Cluster, books)
	fill(t, root)
	cluster.Eventually(t, "room to be made", func() bool {
		return strings.Contains(c.JobManagers[0].Log()+c.JobManagers[1].Log(), "cleared its NOSPACE alarm")
	})
	c.AwaitCheckpoints("ledger", 3)
	finish(c.Cluster, books, "ledger")
}

func TestAnEmbeddedEtcdThatWasFullLeadsAgain(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	submitLedger(t, c, books)
	lone := c.JobManagers[0]
	lone.Kill()

	config := embed.NewConfig()
	config.Dir, config.QuotaBackendBytes, config.TickMs, config.ElectionMs = filepath.Join(lone.DataDir, "etcd"), smallQuota, 20, 100
	config.ListenPeerUrls, config.ListenClientUrls, config.ZapLoggerBuilder = nil, nil, embed.NewZapLoggerBuilder(zap.NewNop())
	etcd := &etcdServer{t: t, config: config}
	etcd.start()
	direct := v3client.New(etcd.running.Server)
	fill(t, direct)
	if raised := etcd.running.Server.Alarms(); len(raised) != 1 || raised[0].Alarm != etcdserverpb.AlarmType_NOSPACE {
		t.Fatalf("the alarms are %v", raised)
	}
	direct.Close()
	etcd.stop()

	lone.Start()
	c.AwaitTaskManagers(1)
	finish(c, books, "ledger")
	wantMatch(t, lone.Log(), `(?s)database space exceeded.*cleared its NOSPACE alarm`)
}
