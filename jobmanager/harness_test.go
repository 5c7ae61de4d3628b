package jobmanager

import (
	"context"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

// A site is a real etcd and a storage folder, on which tests start JobManagers.
type site struct {
	*testing.T
	etcd    *embed.Etcd
	dir     string
	creds   *credentials.Credentials
	log     *zap.Logger
	logged  *observer.ObservedLogs
	faults  faultyStorage
	storage storage.Storage
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir(), creds: must(credentials.Generate())}
	s.storage = storage.Dir(s.dir)
	s.faults.Storage = s.storage
	core, logged := observer.New(zap.DebugLevel)
	s.log, s.logged = zap.New(core), logged

	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync = filepath.Join(t.TempDir(), "etcd"), true
	config.ListenPeerUrls, config.ListenClientUrls = []url.URL{}, []url.URL{}
	config.TickMs, config.ElectionMs = 20, 100
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	s.etcd = must(embed.StartEtcd(config))
	t.Cleanup(s.etcd.Close)
	<-s.etcd.Server.ReadyNotify()
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *site) expectRefusal(err error, code codes.Code, words string) {
	s.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), words) {
		s.Errorf("got %v, want %v with %q", err, code, words)
	}
}

func (s *site) files(folder string) []string {
	return must(checkpoint.Names(s.Context(), storage.Sub(s.storage, folder)))
}

// faultyStorage fails the calls that its hook, if any, returns an error for.
type faultyStorage struct {
	storage.Storage
	hook atomic.Pointer[func(call, name string) error]
}

func (f *faultyStorage) set(hook func(call, name string) error) { f.hook.Store(&hook) }

func (f *faultyStorage) fault(call, name string) error {
	if hook := f.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(call, name)
	}
	return nil
}

func (f *faultyStorage) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := f.fault("get", name); err != nil {
		return nil, err
	}
	return f.Storage.Get(ctx, name)
}

func (f *faultyStorage) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if err := f.fault("put", name); err != nil {
		return err
	}
	return f.Storage.Put(ctx, name, r, size)
}

func (f *faultyStorage) Delete(ctx context.Context, name string) error {
	if err := f.fault("delete", name); err != nil {
		return err
	}
	return f.Storage.Delete(ctx, name)
}

// A link is one JobManager's connection to etcd. While it is down, that JobManager's transactions fail.
type link struct {
	clientv3.KV
	down atomic.Bool
}

func (l *link) Txn(ctx context.Context) clientv3.Txn {
	if l.down.Load() {
		return lostTxn{}
	}
	return l.KV.Txn(ctx)
}

type lostTxn struct{}

func (t lostTxn) If(...clientv3.Cmp) clientv3.Txn        { return t }
func (t lostTxn) Then(...clientv3.Op) clientv3.Txn       { return t }
func (t lostTxn) Else(...clientv3.Op) clientv3.Txn       { return t }
func (t lostTxn) Commit() (*clientv3.TxnResponse, error) { return nil, context.DeadlineExceeded }

// A node is a running JobManager, and a client of it.
type node struct {
	weirpb.JobManagerClient
	*site
	server *Server
	remote storage.Storage
	link   *link
	// Both return the result of Run. stop acts like SIGTERM.
	awaitExit, stop func() error
}

func (s *site) start(change ...func(*Config)) *node {
	client := v3client.New(s.etcd.Server)
	n := &node{site: s, link: &link{KV: client.KV}}
	client.KV = n.link
	config := Config{
		Etcd: client, Listener: must(net.Listen("tcp", "127.0.0.1:0")), Credentials: must(credentials.Parse(s.creds.PEM())),
		Storage: "file://" + s.dir, ServeStorage: true, Log: s.log,
	}
	for _, c := range change {
		c(&config)
	}
	n.server = must(New(config))
	if config.Storage == "file://"+s.dir {
		n.server.storage = &s.faults
	}
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error, 1)
	go func() { ran <- n.server.Run(ctx) }()
	n.awaitExit = sync.OnceValue(func() error { return <-ran })
	conn := must(s.creds.Dial(config.Listener.Addr().String()))
	n.JobManagerClient, n.remote = weirpb.NewJobManagerClient(conn), storage.Remote(conn)
	n.stop = sync.OnceValue(func() error {
		cancel()
		defer client.Close()
		defer conn.Close()
		return n.awaitExit()
	})
	s.Cleanup(func() { _ = n.kill() })
	return n
}

func (s *site) startLeader(change ...func(*Config)) *node {
	n := s.start(change...)
	n.awaitLead()
	return n
}

func (n *node) awaitLead() { n.await("the lead", func() bool { return n.server.leader.Load() != nil }) }

// kill ends a JobManager with no handover and no last word to etcd.
func (n *node) kill() error {
	n.link.down.Store(true)
	if l := n.server.leader.Load(); l != nil {
		l.cancel(nil)
	}
	return n.stop()
}

// request uploads a binary, and returns a request to run it. A [fakeTaskManager] goes by the arguments.
func (n *node) request(name string, args ...string) *weirpb.SubmitRequest {
	transfer := must(n.OpenTransfer(n.Context(), &weirpb.OpenTransferRequest{Protocol: weirpb.Protocol}))
	binary := must(checkpoint.WriteObject(n.Context(), n.remote, transfer.Folder+"/binary", []byte("code")))
	return &weirpb.SubmitRequest{
		Id: newID(), Name: name, FallbackName: "fallback", CheckpointInterval: durationpb.New(50 * time.Millisecond),
		Program: &weirpb.Program{Binary: binary, Platform: "linux/amd64", Args: args},
	}
}

func (n *node) submit(name string, args ...string) *weirpb.JobStatus {
	return must(n.Submit(n.Context(), n.request(name, args...)))
}

func (n *node) job(name string) *weirpb.JobStatus {
	return must(n.GetJob(n.Context(), &weirpb.JobRequest{Name: name}))
}

func (n *node) awaitJob(name, what string, holds func(*weirpb.JobStatus) bool) (job *weirpb.JobStatus) {
	n.Helper()
	n.await(what, func() bool {
		job = n.job(name)
		return holds(job)
	})
	return job
}

func (n *node) awaitCheckpoints(name string, more uint64) *weirpb.JobStatus {
	n.Helper()
	want := n.job(name).CheckpointsCompleted + more
	return n.awaitJob(name, "checkpoints", func(s *weirpb.JobStatus) bool { return s.CheckpointsCompleted >= want })
}

// awaitState waits for the job named "job".
func (n *node) awaitState(state weirpb.JobState) *weirpb.JobStatus {
	n.Helper()
	return n.awaitJob("job", state.String(), func(s *weirpb.JobStatus) bool {
		awaitsAdoption := s.State == weirpb.JobState_RUNNING && s.WaitingFor != ""
		return s.State == state && !awaitsAdoption
	})
}
