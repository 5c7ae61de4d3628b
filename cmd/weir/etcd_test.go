package main

import (
	"crypto/x509"
	"net/url"
	"strings"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestEmbeddedEtcdKeepsRecordsQuietly(t *testing.T) {
	core, logged := observer.New(zap.InfoLevel)
	dir := t.TempDir()
	for start := range int64(2) {
		c, closeAll, err := (&etcdFlags{}).open(t.Context(), dir, zap.New(core))
		if err != nil {
			t.Fatal(err)
		}
		got, err := c.Get(t.Context(), "job")
		if err != nil || got.Count != start {
			t.Errorf("start %d found %v, %v", start, got, err)
		}
		if _, err := c.Put(t.Context(), "job", "record"); err != nil {
			t.Error(err)
		}
		closeAll()
	}
	if logged.Len() > 0 {
		t.Errorf("logged %v", logged.All())
	}
}

func TestEtcdWithTLSAndAPassword(t *testing.T) {
	files, err := transport.SelfCert(zap.NewNop(), t.TempDir(), []string{"127.0.0.1:0"}, 1, x509.ExtKeyUsageClientAuth)
	if err != nil {
		t.Fatal(err)
	}
	files.TrustedCAFile, files.ClientCertAuth = files.CertFile, true
	config := embed.NewConfig()
	config.Dir, config.ClientTLSInfo, config.TickMs, config.ElectionMs, config.BcryptCost = t.TempDir(), files, 20, 100, 4
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	server, err := embed.StartEtcd(config)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	<-server.Server.ReadyNotify()
	admin := v3client.New(server.Server)
	defer admin.Close()
	_, _ = admin.UserAdd(t.Context(), "root", "right")
	_, _ = admin.UserGrantRole(t.Context(), "root", "root")
	if _, err := admin.AuthEnable(t.Context()); err != nil {
		t.Fatal(err)
	}

	flags := etcdFlags{
		urls: []string{"https://" + server.Clients[0].Addr().String()}, user: "root", password: "right",
		tls: transport.TLSInfo{TrustedCAFile: files.CertFile, CertFile: files.CertFile, KeyFile: files.KeyFile},
	}
	c, closeAll, err := flags.open(t.Context(), "", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll()
	if _, err := c.Put(t.Context(), "job", "record"); err != nil {
		t.Error(err)
	}
	flags.password = "wrong"
	if _, _, err := flags.open(t.Context(), "", zap.NewNop()); err == nil || !strings.Contains(err.Error(), "invalid user ID or password") {
		t.Errorf("a wrong password gave %v", err)
	}
}
