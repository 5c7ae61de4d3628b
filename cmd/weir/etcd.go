package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// etcdPatience is how long a JobManager waits for etcd when it starts.
const etcdPatience = 30 * time.Second

// etcdFlags choose between an external etcd and the embedded one.
type etcdFlags struct {
	urls           []string
	tls            transport.TLSInfo
	user, password string
}

func (f *etcdFlags) define(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.urls, "etcd", nil, "comma-separated `URLs` of an etcd cluster (default: embed one in the data folder)")
	flags.StringVar(&f.tls.TrustedCAFile, "etcd-ca", "", "the PEM `file` of the authority that signed etcd's certificate (default: the system's)")
	flags.StringVar(&f.tls.CertFile, "etcd-cert", "", "the PEM `file` of a client certificate for etcd")
	flags.StringVar(&f.tls.KeyFile, "etcd-key", "", "the PEM `file` of that certificate's key")
	flags.StringVar(&f.user, "etcd-user", "", "the `name` to log in to etcd with")
	flags.StringVar(&f.password, "etcd-password", "", "that user's `password`; use the variable, which other users cannot see")
}

func (f *etcdFlags) embedded() bool { return len(f.urls) == 0 }

func (f *etcdFlags) hasTLSFiles() bool { return f.tls.TrustedCAFile+f.tls.CertFile+f.tls.KeyFile != "" }

func (f *etcdFlags) check() error {
	plain := slices.ContainsFunc(f.urls, func(url string) bool { return strings.HasPrefix(url, "http://") })
	switch {
	case f.embedded() && (f.hasTLSFiles() || f.user+f.password != ""):
		return wrongCallf("the --etcd-* flags need --etcd")
	case plain && f.hasTLSFiles():
		return wrongCallf("--etcd has an http:// URL, for which the TLS files would go unused: want https://")
	case (f.tls.CertFile == "") != (f.tls.KeyFile == ""):
		return wrongCallf("--etcd-cert and --etcd-key go together")
	case (f.user == "") != (f.password == ""):
		return wrongCallf("--etcd-user and WEIR_ETCD_PASSWORD go together")
	}
	return nil
}

// open returns a client of the external etcd, or of one that it starts in dir.
func (f *etcdFlags) open(ctx context.Context, dir string, log *zap.Logger) (_ *clientv3.Client, closeAll func(), err error) {
	if f.embedded() {
		return embedEtcd(ctx, dir, log)
	}
	config := clientv3.Config{
		Endpoints: f.urls, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		// By default, gRPC would find an etcd that was long away only minutes after it is back.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 250 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		})},
	}
	if f.hasTLSFiles() {
		config.TLS, err = f.tls.ClientConfig()
		if err != nil {
			return nil, nil, fmt.Errorf("read the TLS files for etcd: %w", err)
		}
	}
	login := &etcdLogin{user: f.user, password: f.password}
	if f.user != "" {
		config.DialOptions = append(config.DialOptions, grpc.WithChainUnaryInterceptor(login.intercept))
	}
	c, err := clientv3.New(config)
	if err == nil && f.user != "" {
		err = checkLogin(ctx, c, login)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("etcd at %s: %w", strings.Join(f.urls, ","), err)
	}
	return c, func() { c.Close() }, nil
}

// checkLogin refuses a password that is wrong from the start, and then closes c. Later logins are retried.
func checkLogin(ctx context.Context, c *clientv3.Client, login *etcdLogin) error {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	_, err := login.logIn(ctx, c.ActiveConnection())
	if err == nil {
		return nil
	}
	c.Close()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no connection in %v: check that it is up, and the --etcd-* flags for TLS", etcdPatience)
	}
	return clientv3.ContextError(ctx, err)
}

// embedEtcd runs a one-member etcd that listens nowhere.
func embedEtcd(ctx context.Context, dir string, log *zap.Logger) (_ *clientv3.Client, closeAll func(), err error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenPeerUrls, config.ListenClientUrls = nil, nil
	// There is no other member to hear from, so the election need not wait long.
	config.TickMs, config.ElectionMs = 20, 100
	// etcd keeps its log of changes in memory until a snapshot, and no follower will ever need that log.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, 10
	config.MaxWalFiles, config.MaxSnapFiles = 2, 2
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log.Named("etcd").WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return etcdErrors{core}
	})))
	etcd, err := startEtcd(config)
	if err != nil {
		return nil, nil, fmt.Errorf("open the job records in %s: %w", dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		c := v3client.New(etcd.Server)
		c.Maintenance = embeddedMaintenance{c.Maintenance, etcd.Server}
		return c, func() { c.Close(); etcd.Close() }, nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-etcd.Server.StopNotify():
		err = fmt.Errorf("the etcd in %s stopped while it was starting", dir)
	}
	etcd.Close()
	return nil, nil, err
}

// embeddedMaintenance defragments through the server itself, since v3client's Defragment panics.
type embeddedMaintenance struct {
	clientv3.Maintenance
	server *etcdserver.EtcdServer
}

func (m embeddedMaintenance) Defragment(context.Context, string) (*clientv3.DefragmentResponse, error) {
	return &clientv3.DefragmentResponse{}, m.server.Defragment()
}

// startEtcd returns as an error the panic with which etcd refuses damaged files.
func startEtcd(config *embed.Config) (etcd *embed.Etcd, err error) {
	defer func() {
		if damage := recover(); damage != nil {
			err = fmt.Errorf("%v", damage)
		}
	}()
	return embed.StartEtcd(config)
}

// etcdErrors filters the embedded etcd's log down to its real errors.
type etcdErrors struct{ zapcore.Core }

func (c etcdErrors) With(fields []zapcore.Field) zapcore.Core { return etcdErrors{c.Core.With(fields)} }

func (c etcdErrors) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	// A new member tries to record its version before its first commit, and succeeds a little later.
	if entry.Level < zapcore.ErrorLevel || entry.Message == "failed to update storage version" {
		return checked
	}
	return c.Core.Check(entry, checked)
}
