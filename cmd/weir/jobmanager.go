package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/jobmanager"
)

type jobManagerFlags struct {
	daemonFlags
	listen, advertise, http, reads, storage string
	etcd                                    etcdFlags
	https                                   httpsFlags
}

func jobManagerStartCommand(g *globals) *cobra.Command {
	f := &jobManagerFlags{}
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Lead a cluster, or stand by to",
		Long: "Lead a cluster, or stand by to. With no flags, everything is kept in the data folder.\n" +
			"Standbys need the same --etcd and --storage. The address that it listens on goes to stdout.",
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), g) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", defaultAddress, "the `address` to serve TaskManagers and commands on")
	flags.StringVar(&f.advertise, "advertise", "", "the `address` at which others reach this JobManager (default: --listen, with this machine's name for 0.0.0.0)")
	flags.StringVar(&f.http, "http", defaultHTTPAddress, "the `address` to serve the dashboard, metrics and health checks on, or off")
	flags.StringVar(&f.reads, "reads", httpOff, "the `address` at which other services read keyed state, over TLS, or off")
	flags.StringVar(&f.storage, "storage", "", "a file:// or s3:// `URL` for checkpoints that every machine reaches (default: serve them from the data folder)")
	f.https.define(flags)
	f.etcd.define(flags)
	f.define(cmd, "jobmanager")
	return cmd
}

func (f *jobManagerFlags) check() error {
	if f.advertise != "" {
		if err := checkAddress("--advertise", f.advertise); err != nil {
			return err
		}
	}
	if f.storage != "" {
		if _, err := storage.Open(f.storage); err != nil {
			return wrongCall{err}
		}
	}
	return errors.Join(checkAddress("--listen", f.listen), f.etcd.check())
}

func (f *jobManagerFlags) run(ctx context.Context, g *globals) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	config := jobmanager.Config{Storage: f.storage, Embedded: f.etcd.embedded()}
	config.Log, err = f.begin()
	if err != nil {
		return err
	}
	config.Listener, err = listen("--listen", f.listen)
	if err != nil {
		return err
	}
	defer config.Listener.Close()
	config.Advertise, err = f.advertised(config.Listener.Addr().(*net.TCPAddr))
	if err != nil {
		return err
	}
	web, err := listenHTTP(f.http)
	if err != nil {
		return err
	}
	if web != nil {
		defer web.Close()
		var scheme string
		web, scheme, err = f.https.secure(web, config.Log)
		if err != nil {
			return err
		}
		config.DashboardURL = dashboardURL(scheme, web, config.Advertise)
	}
	reads, err := listenForReads(f.reads)
	if err != nil {
		return err
	}
	if reads != nil {
		defer reads.Close()
		config.ServesReads = true
	}
	config.Credentials, err = f.credentials(g)
	if err != nil {
		return err
	}
	data, claim, err := f.claimData()
	if err != nil {
		return err
	}
	defer claim.Close()
	config.Scratch = filepath.Join(data, "jobmanager-scratch")
	if f.storage == "" {
		config.Storage, config.ServeStorage = "file://"+filepath.Join(data, "storage"), true
	}
	etcd, closeEtcd, err := f.etcd.open(ctx, filepath.Join(data, "etcd"), config.Log)
	if err != nil {
		return err
	}
	defer closeEtcd()
	config.Etcd = etcd
	server, err := jobmanager.New(config)
	if err != nil {
		return err
	}
	if web != nil {
		defer serveDashboard(web, server, config)()
	}
	if reads != nil {
		defer serveReads(reads, server, config)()
	}
	config.Log.Info("JobManager started", zap.Stringer("listen", config.Listener.Addr()), zap.String("storage", config.Storage))
	fmt.Println(config.Listener.Addr())
	return server.Run(ctx)
}

// claimData locks the data folder. With an external etcd and storage, the folder holds only scratch files,
// so any free one will do. Several JobManagers on one machine then need no --data.
func (f *jobManagerFlags) claimData() (data string, claim io.Closer, err error) {
	take := func(dir string) (err error) {
		data = dir
		claim, err = datadir.Claim(dir)
		return err
	}
	if !f.etcd.embedded() && f.storage != "" {
		err = f.takeFreeDataDir("jobmanager", take)
		return data, claim, err
	}
	data, err = f.dataDir("jobmanager")
	if err == nil {
		err = take(data)
	}
	return data, claim, err
}

// listen opens the port that a flag names.
func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use: end the program that has it, or choose another port with %s", address, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

func (f *jobManagerFlags) advertised(listening *net.TCPAddr) (string, error) {
	if f.advertise != "" || !listening.IP.IsUnspecified() {
		return f.advertise, nil
	}
	host, err := os.Hostname()
	return net.JoinHostPort(host, strconv.Itoa(listening.Port)), err
}

// credentials reads the cluster's credentials. It creates missing ones only with the embedded etcd,
// because several JobManagers would each create different ones.
func (f *jobManagerFlags) credentials(g *globals) (*credentials.Credentials, error) {
	path, err := g.credentialsPath()
	if err != nil {
		return nil, err
	}
	if f.etcd.embedded() {
		if _, err := credentials.ReadOrCreate(path); err != nil {
			return nil, err
		}
	}
	c, err := readDaemonCredentials(path, "JobManager", credentials.Cluster)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there are no credentials at %s: run `weir credentials init` once, and copy the file to every machine", path)
	}
	return c, err
}
