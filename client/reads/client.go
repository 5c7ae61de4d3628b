// Package reads lets a service read the keyed state of running jobs.
//
// It needs the --reads address of a JobManager, and a token from `weir state token`. Each key is read by the
// subtask that owns it, between two records. A read waits through a recovery, a rescale or a change of leader.
package reads

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/stateread"
)

const (
	// failoverPatience is how long a read goes on trying JobManagers, which is enough for an election.
	failoverPatience = 30 * time.Second
	searchPause      = 50 * time.Millisecond
)

// These match the errors of a read, with [errors.Is].
var (
	// ErrBusy is a refusal that protects the job from its readers. Try again later.
	ErrBusy = errors.New("too many reads")
	// ErrTooLarge is a request or an answer past its limit. Ask for fewer keys.
	ErrTooLarge = errors.New("too large a read")
	// ErrDenied is a token that is wrong, has expired, or is for another job.
	ErrDenied = errors.New("the token was refused")
	// ErrNotFound is a job or a state that does not exist. A key that holds nothing is no error.
	ErrNotFound = errors.New("no such job or state")
)

var errorsByCode = map[codes.Code]error{
	codes.ResourceExhausted: ErrBusy, codes.OutOfRange: ErrTooLarge, codes.Unauthenticated: ErrDenied, codes.NotFound: ErrNotFound,
}

// refusal is a JobManager's answer to a read that it does not make.
type refusal struct {
	code    codes.Code
	message string
}

func (r refusal) Error() string { return r.message }

func (r refusal) Unwrap() error { return errorsByCode[r.code] }

// Client reads from a cluster's ports for reads. All its reads of one job share a connection. It is safe for concurrent use.
type Client struct {
	addresses []string
	token     string
	tls       *tls.Config
	// current is the index of the address that last answered, and answered whether any has.
	current  atomic.Int32
	answered atomic.Bool

	mu      sync.Mutex
	callers map[destination]*stateread.Caller
}

type destination struct{ address, job string }

// New returns a client of the JobManagers whose --reads ports are at the addresses, each a host and port.
// It connects on first use, over TLS, and only to the cluster that issued the token.
func New(addresses []string, token string) (*Client, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no JobManager address is given")
	}
	for _, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil || strings.Contains(address, "/") {
			return nil, fmt.Errorf("the address %q is not HOST:PORT", address)
		}
	}
	token = strings.TrimSpace(token)
	config, err := credentials.ReadClientTLS(token)
	if err != nil {
		return nil, err
	}
	return &Client{addresses: slices.Clone(addresses), token: token, tls: config, callers: map[destination]*stateread.Caller{}}, nil
}

// Close ends the client's connections. Call it when no read is under way, since a read opens one again.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, caller := range c.callers {
		caller.Close()
	}
	clear(c.callers)
}

// read tries one JobManager after another until one answers or refuses. A client that has never had an answer
// tries each only once, since its addresses may be wrong.
func (c *Client) read(ctx context.Context, request *weirpb.ReadStateRequest) (*weirpb.ReadReply, error) {
	if proto.Size(request) > stateread.MaxRequestBytes {
		return nil, asRefusal(stateread.ErrRequestTooLarge)
	}
	if !utf8.ValidString(request.Job) || !utf8.ValidString(request.State) {
		return nil, ErrNotFound
	}
	var lost time.Time
	for first, tries := int(c.current.Load()), 1; ; tries++ {
		i := (first + tries - 1) % len(c.addresses)
		response, err := c.call(ctx, c.addresses[i], request)
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		refused, isRefusal := errors.AsType[refusal](err)
		if err == nil || isRefusal && refused.code != codes.Unavailable {
			c.current.Store(int32(i))
			return response, err
		}
		if lost.IsZero() {
			lost = time.Now()
		}
		if tries%len(c.addresses) > 0 {
			continue
		}
		if !c.answered.Load() || time.Since(lost) > failoverPatience {
			return nil, fmt.Errorf("reach the JobManager's --reads port at %s: %w", c.addresses[i], err)
		}
		if err := retry.Sleep(ctx, searchPause); err != nil {
			return nil, err
		}
	}
}

func (c *Client) call(ctx context.Context, address string, request *weirpb.ReadStateRequest) (*weirpb.ReadReply, error) {
	call, err := c.callerOf(destination{address, request.Job}).Start(ctx, &weirpb.ReadCall{Request: &weirpb.ReadCall_State{State: request}})
	if err != nil {
		return nil, asRefusal(err)
	}
	reply, err := call.Wait(ctx)
	return reply, asRefusal(err)
}

func (c *Client) callerOf(to destination) *stateread.Caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.callers[to] == nil {
		c.callers[to] = stateread.NewCaller(func(ctx context.Context) (stateread.CallerStream, error) { return c.openWire(ctx, to) })
	}
	return c.callers[to]
}

// asRefusal turns an error that has a gRPC code into a refusal. It leaves others, and nil, as they are.
func asRefusal(err error) error {
	if failure, hasCode := status.FromError(err); err != nil && hasCode {
		return refusal{failure.Code(), failure.Message()}
	}
	return err
}
