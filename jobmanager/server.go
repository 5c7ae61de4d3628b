// Package jobmanager is the daemon that runs a cluster's jobs. It holds the I/O
// around package lifecycle, which makes the decisions: the election and the
// records in etcd, the work on storage, the TaskManagers' streams, and the API.
package jobmanager

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

// startTimeout is how long etcd and storage have to answer when a JobManager starts.
const startTimeout = 30 * time.Second

// Config says where a JobManager listens and keeps things.
type Config struct {
	Etcd *clientv3.Client
	// Embedded says that no other process can reach Etcd, so there is no rival to wait for.
	Embedded bool
	// Listener is closed when [Server.Run] returns.
	Listener net.Listener
	// Advertise is the address that others are sent to. Empty means the listener's.
	Advertise   string
	Credentials *credentials.Credentials
	// DashboardURL is where this process serves HTTP, if it does.
	DashboardURL string
	// ServesReads says that this process has a port for read tokens.
	ServesReads bool
	// Storage is the file:// or s3:// URL of the checkpoint storage.
	Storage string
	// ServeStorage makes workers reach that storage through the JobManager.
	ServeStorage bool
	// Scratch is a folder that the JobManager empties and uses, to export
	// savepoints through. Empty means the system's temporary folder.
	Scratch string
	Log     *zap.Logger
}

// A Server is one JobManager: the leader, or a standby.
type Server struct {
	weirpb.UnimplementedJobManagerServer
	weirpb.UnimplementedAccessServer
	config   Config
	log      *zap.Logger
	storage  storage.Storage
	etcd     *etcd
	leader   atomic.Pointer[leader]
	view     atomic.Pointer[view]
	roster   rosterCopy
	receives sync.WaitGroup
	// scheduledExport is held while a scheduled savepoint is written.
	scheduledExport sync.Mutex
	routes          sync.Map // from a routeKey to its *route
}

// New checks a configuration. It touches neither etcd nor storage.
func New(config Config) (*Server, error) {
	config.Storage = strings.TrimRight(config.Storage, "/")
	root, err := storage.Open(config.Storage)
	if err != nil {
		return nil, err
	}
	if config.Scratch == "" {
		config.Scratch = os.TempDir()
	} else if err := errors.Join(os.RemoveAll(config.Scratch), os.MkdirAll(config.Scratch, 0o700)); err != nil {
		return nil, err
	}
	config.Advertise = cmp.Or(config.Advertise, config.Listener.Addr().String())
	s := &Server{
		config: config, log: cmp.Or(config.Log, zap.NewNop()), storage: root,
		etcd: &etcd{client: config.Etcd, instance: rand.Text(), address: config.Advertise, full: make(chan struct{}, 1)},
	}
	s.etcd.log.log = s.log
	s.view.Store(&view{})
	config.Credentials.SetRoster(&weirpb.Roster{})
	return s, nil
}

// Run serves until ctx ends. A leader then resigns, and its jobs run on for the
// next to adopt. Run fails only if this JobManager could never lead: it cannot reach
// etcd at the start, or its storage or its release is not the cluster's.
func (s *Server) Run(ctx context.Context) error {
	server := s.config.Credentials.NewServer(rules, grpc.ChainUnaryInterceptor(s.recordChange), grpc.WaitForHandlers(true), storage.ServerCodec())
	weirpb.RegisterJobManagerServer(server, s)
	weirpb.RegisterAccessServer(server, s)
	storage.Register(server, guardedStorage{checkpoint.GuardDeletions(s.storage)})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	served := make(chan error, 1)
	_ = s.syncRoster(ctx, nil) // If etcd does not answer, issued credentials are refused until it does.
	go func() {
		served <- server.Serve(s.config.Listener)
		cancel()
	}()

	var keeping sync.WaitGroup
	keeping.Go(func() { s.keepRoom(ctx) })
	keeping.Go(func() { s.config.Credentials.Follow(ctx, credentials.Cluster, s.log, func() { _ = s.joinRoster(ctx) }) })

	err := s.takePart(ctx, &keeping)
	cancel()
	keeping.Wait()
	server.Stop()
	s.receives.Wait()
	if serveErr := <-served; !errors.Is(serveErr, grpc.ErrServerStopped) {
		err = errors.Join(err, serveErr)
	}
	return err
}

// takePart alternates between standing by and leading, until ctx ends. It adds its goroutine to keeping.
func (s *Server) takePart(ctx context.Context, keeping *sync.WaitGroup) error {
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if _, err := s.identify(starting); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if !s.config.Embedded {
		keeping.Go(func() { s.followRoster(ctx) }) // Not sooner, or another cluster's JobManager would join the roster.
	}
	defer s.resign(context.WithoutCancel(ctx))
	for first := true; ; first = false {
		term, elected := s.standBy(ctx, first)
		if !elected {
			return nil
		}
		if err := s.lead(ctx, term); err != nil {
			return fmt.Errorf("take over as leader: %w", err)
		}
	}
}

// rival returns the leader's address, if that is another JobManager.
func (s *Server) rival() string {
	if v := s.view.Load(); !s.config.Embedded && v.claim.Instance != s.etcd.instance && time.Since(v.time) < etcdPatience {
		return v.claim.Address
	}
	return ""
}

// leading returns the term under way, or the refusal that sends a caller to the leader.
func (s *Server) leading() (*leader, error) {
	if l := s.leader.Load(); l != nil {
		return l, nil
	}
	return nil, s.notLeader()
}

func (s *Server) notLeader() error {
	refusal := status.Newf(codes.Unavailable, "the JobManager at %s is not the leader", s.config.Advertise)
	if detailed, err := refusal.WithDetails(&weirpb.NotLeader{Leader: s.rival()}); err == nil {
		refusal = detailed
	}
	return refusal.Err()
}

// workerStorage is the URL that workers are given, in a Location.
func (s *Server) workerStorage() string {
	if s.config.ServeStorage {
		return ""
	}
	return s.config.Storage
}
