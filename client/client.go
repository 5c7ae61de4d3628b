// Package client drives a Weir cluster: it builds and submits jobs, watches
// them, and moves savepoints between the cluster and the caller's machine.
//
// Every call finds the leading JobManager by itself, and is repeated at the next
// leader if that one is lost. A repeated request takes effect once.
package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

const (
	// A client that has never had an answer gives up after startPatience, which is enough for a JobManager
	// that is just starting. After an answer it waits for failoverPatience, which is enough for an election.
	startPatience    = time.Second
	failoverPatience = 30 * time.Second
	searchPause      = 50 * time.Millisecond
	probeTimeout     = 5 * time.Second
	maxMessageSize   = 64 << 20
)

// ErrNotFound matches the error of a call about a job that does not exist.
var ErrNotFound = errors.New("no such job")

// Client is a connection to a cluster. It is safe for concurrent use.
type Client struct {
	credentials *credentials.Credentials

	mu        sync.Mutex
	addresses []string
	conns     map[string]*grpc.ClientConn
	answered  bool
}

// New returns a client of the cluster that has a JobManager at one of the
// addresses, each a host and port. It connects on first use.
func New(addresses []string, credentialsFile string) (*Client, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no JobManager address is given")
	}
	c, err := credentials.Read(credentialsFile)
	if err != nil {
		return nil, err
	}
	return Sharing(addresses, c), nil
}

// Sharing is [New] for a JobManager's own use. The client follows the JobManager's credentials through a rotation.
func Sharing(addresses []string, c *credentials.Credentials) *Client {
	return &Client{credentials: c, addresses: slices.Clone(addresses), conns: make(map[string]*grpc.ClientConn)}
}

// Close ends the client's connections.
func (c *Client) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

// leader is a JobManager that has just shown that it leads.
type leader struct {
	weirpb.JobManagerClient
	access  weirpb.AccessClient
	storage storage.Storage
	cluster *weirpb.ClusterStatus
}

// refusal is a JobManager's final answer.
type refusal struct{ status *status.Status }

func (r refusal) Error() string { return r.status.Message() }

func (r refusal) Is(target error) bool {
	return target == ErrNotFound && r.status.Code() == codes.NotFound
}

// call runs try at the leader, and again for as long as it fails with UNAVAILABLE.
func call[T any](ctx context.Context, c *Client, try func(*leader) (T, error)) (result T, err error) {
	for lost := time.Now(); ; {
		l, err := c.find(ctx)
		if _, refused := StatusOf(err); refused {
			return result, err
		}
		if err == nil {
			began := time.Now()
			result, err = try(l)
			if err == nil {
				return result, nil
			}
			s, fromServer := status.FromError(err)
			switch {
			case ctx.Err() != nil:
				return result, context.Cause(ctx)
			case !fromServer:
				return result, err
			case s.Code() != codes.Unavailable:
				return result, refusal{s}
			case time.Since(began) > startPatience:
				lost = time.Now()
			}
			err = fmt.Errorf("lost the JobManager at %s: %s", l.cluster.Leader, explain(s))
		}
		if ctx.Err() == nil && time.Since(lost) > c.patience() {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, context.Cause(ctx)
		case <-time.After(searchPause):
		}
	}
}

func (c *Client) patience() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answered {
		return failoverPatience
	}
	return startPatience
}

// find asks every known JobManager at once, so that a frozen one delays nothing.
func (c *Client) find(ctx context.Context) (*leader, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c.mu.Lock()
	addresses := slices.Clone(c.addresses)
	c.mu.Unlock()

	leaders, errs := make([]*leader, len(addresses)), make([]error, len(addresses))
	var probes sync.WaitGroup
	for i, address := range addresses {
		probes.Go(func() {
			leaders[i], errs[i] = c.probe(ctx, address)
			if errs[i] == nil {
				cancel()
			}
		})
	}
	probes.Wait()
	reasons := make([]string, len(addresses))
	for i, err := range errs {
		if err == nil {
			return leaders[i], nil
		}
		reasons[i] = fmt.Sprintf("%s (%s)", addresses[i], explain(status.Convert(err)))
	}
	if i := slices.IndexFunc(errs, refusesCredentials); i >= 0 {
		return nil, refusal{status.Convert(errs[i])}
	}
	return nil, fmt.Errorf("cannot reach a leading JobManager at %s: start one with `weir jobmanager start`, or name it with --jobmanager",
		strings.Join(reasons, " or "))
}

func refusesCredentials(err error) bool {
	return status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied
}

func (c *Client) probe(ctx context.Context, address string) (*leader, error) {
	conn, err := c.conn(address)
	if err != nil {
		return nil, err
	}
	api := weirpb.NewJobManagerClient(conn)
	cluster, err := api.GetCluster(ctx, &weirpb.GetClusterRequest{})
	if err == nil {
		c.learn(cluster.Standbys...)
		return &leader{api, weirpb.NewAccessClient(conn), storage.Remote(conn), cluster}, nil
	}
	for _, detail := range status.Convert(err).Details() {
		if standby, ok := detail.(*weirpb.NotLeader); ok {
			c.learn(standby.Leader)
		}
	}
	return nil, err
}

func (c *Client) conn(address string) (conn *grpc.ClientConn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn = c.conns[address]
	if conn == nil {
		conn, err = c.credentials.Dial(address, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageSize)))
		if err == nil {
			c.conns[address] = conn
		}
	}
	return conn, err
}

// learn notes that a JobManager has answered, and the others that it named.
func (c *Client) learn(addresses ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered = true
	for _, address := range addresses {
		if address != "" && !slices.Contains(c.addresses, address) {
			c.addresses = append(c.addresses, address)
		}
	}
}

// explain shortens gRPC's account of a failed connection, for a person to read. gRPC passes on the cause
// only as text, so explain has to search that text. Nothing but the wording depends on it.
func explain(s *status.Status) string {
	message := s.Message()
	switch {
	case s.Code() == codes.DeadlineExceeded:
		return fmt.Sprintf("no answer in %v", probeTimeout)
	case strings.Contains(message, "another cluster's credentials"):
		return "it has another cluster's credentials than those in --credentials"
	case strings.Contains(message, "tls: bad certificate"):
		return "it does not list the credentials in --credentials, which may need to be issued again"
	case strings.HasPrefix(message, "connection error"):
		return strings.Trim(message[strings.LastIndex(message, ": ")+1:], `" `)
	}
	return message
}
