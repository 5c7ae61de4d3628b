package e2e

import (
	"context"
	"crypto/x509"
	"net/url"
	"slices"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/weirstream/weir/e2e/cluster"
)

// etcdServer is one member in the test's own process. It demands TLS, a client certificate
// and a password, and its user may touch only the keys under /weir/.
type etcdServer struct {
	t       *testing.T
	config  *embed.Config
	running *embed.Etcd
}

func startEtcd(t *testing.T, change ...func(*embed.Config)) *etcdServer {
	files, err := transport.SelfCert(zap.NewNop(), t.TempDir(), []string{"127.0.0.1:0"}, 1, x509.ExtKeyUsageClientAuth)
	check(t, err)
	files.TrustedCAFile, files.ClientCertAuth = files.CertFile, true
	config := embed.NewConfig()
	config.Dir, config.ClientTLSInfo, config.TickMs, config.ElectionMs, config.BcryptCost = t.TempDir(), files, 20, 100, 4
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "https", Host: cluster.FreeAddress(t)}}
	config.EnableGRPCGateway, config.ZapLoggerBuilder = false, embed.NewZapLoggerBuilder(zap.NewNop())
	for _, c := range change {
		c(config)
	}
	e := &etcdServer{t: t, config: config}
	e.start()
	t.Cleanup(e.stop)

	admin, ctx := v3client.New(e.running.Server), t.Context()
	defer admin.Close()
	done := func(_ any, err error) { check(t, err) }
	for _, name := range []string{"root", "weir"} {
		done(admin.UserAdd(ctx, name, name+"-password"))
		done(admin.RoleAdd(ctx, name))
		done(admin.UserGrantRole(ctx, name, name))
	}
	done(admin.RoleGrantPermission(ctx, "weir", "/weir/", clientv3.GetPrefixRangeEnd("/weir/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	done(admin.AuthEnable(ctx))
	return e
}

func (e *etcdServer) start() {
	running, err := embed.StartEtcd(e.config)
	check(e.t, err)
	e.running = running
	<-running.Server.ReadyNotify()
}

func (e *etcdServer) stop() {
	if e.running != nil {
		e.running.Close()
		e.running = nil
	}
}

// standbys is a cluster with two JobManagers.
type standbys struct {
	*cluster.Cluster
	t    *testing.T
	etcd *etcdServer
}

func startStandbys(t *testing.T, taskManagers, slots int, change ...func(*embed.Config)) standbys {
	etcd := startEtcd(t, change...)
	files := etcd.config.ClientTLSInfo
	c := standbys{t: t, etcd: etcd, Cluster: cluster.Start(t, cluster.Options{
		JobManagers: 2, TaskManagers: taskManagers, Slots: slots, Env: []string{"WEIR_ETCD_PASSWORD=weir-password", "WEIR_ETCD_USER=weir"},
		JobManagerFlags: []string{
			"--storage", "file://" + t.TempDir(), "--etcd", etcd.config.ListenClientUrls[0].String(),
			"--etcd-ca", files.CertFile, "--etcd-cert", files.CertFile, "--etcd-key", files.KeyFile,
		},
	})}
	c.roles()
	return c
}

// roles waits until there is a leader that knows of a standby.
func (c standbys) roles() (leader, standby *cluster.Daemon) {
	c.t.Helper()
	cluster.Eventually(c.t, "a leader and a standby", func() bool {
		status, _ := c.Client.Cluster(context.Background())
		i := slices.IndexFunc(c.JobManagers, func(d *cluster.Daemon) bool { return d.Address == status.GetLeader() })
		if i < 0 {
			return false
		}
		leader, standby = c.JobManagers[i], c.JobManagers[1-i]
		return slices.Contains(status.Standbys, standby.Address)
	})
	return leader, standby
}
