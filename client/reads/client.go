// Package reads lets a service read the keyed state of running jobs.
//
// It needs the --reads address of a JobManager, and a token from `weir state token`. Each key is read by the
// subtask that owns it, between two records. A read waits through a recovery, a rescale or a change of leader.
package reads

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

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
	// A JobManager that is silent for pingAfter gets a ping, and is given up if it is silent for as long again.
	pingAfter = 3 * time.Second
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

var errorsByStatus = map[int]error{
	http.StatusTooManyRequests: ErrBusy, http.StatusRequestEntityTooLarge: ErrTooLarge,
	http.StatusUnauthorized: ErrDenied, http.StatusNotFound: ErrNotFound,
}

// refusal is an answer other than 200.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func (r refusal) Unwrap() error { return errorsByStatus[r.status] }

// Client is a connection to a cluster's ports for reads. It is safe for concurrent use.
type Client struct {
	addresses     []string
	authorization string
	transport     *http.Transport
	// current is the index of the address that last answered, and answered whether any has.
	current  atomic.Int32
	answered atomic.Bool
}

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
	return &Client{addresses: slices.Clone(addresses), authorization: "Bearer " + token, transport: &http.Transport{
		DialContext:     (&net.Dialer{Timeout: pingAfter}).DialContext,
		TLSClientConfig: config, TLSHandshakeTimeout: pingAfter, DisableCompression: true,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
	}}, nil
}

// Close ends the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// read tries one JobManager after another until one answers or refuses. A client that has never had an answer
// tries each only once, since its addresses may be wrong.
func (c *Client) read(ctx context.Context, request *weirpb.ReadStateRequest) (*weirpb.ReadStateResponse, error) {
	body, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	var lost time.Time
	for first, tries := int(c.current.Load()), 1; ; tries++ {
		i := (first + tries - 1) % len(c.addresses)
		response, err := c.post(ctx, c.addresses[i], request.Job, body)
		refused, isRefusal := errors.AsType[refusal](err)
		if err == nil || isRefusal && refused.status != http.StatusServiceUnavailable {
			c.current.Store(int32(i))
			return response, err
		}
		if lost.IsZero() {
			lost = time.Now()
		}
		if tries%len(c.addresses) > 0 {
			continue
		}
		if ctx.Err() == nil && (!c.answered.Load() || time.Since(lost) > failoverPatience) {
			return nil, fmt.Errorf("reach the JobManager's --reads port at %s: %w", c.addresses[i], err)
		}
		if err := retry.Sleep(ctx, searchPause); err != nil {
			return nil, err
		}
	}
}

func (c *Client) post(ctx context.Context, address, job string, body []byte) (*weirpb.ReadStateResponse, error) {
	target := "https://" + address + strings.Replace(stateread.Path, "{job}", url.PathEscape(job), 1)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.authorization)
	request.Header.Set("Content-Type", stateread.ProtobufType)
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	c.answered.Store(true)
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		return nil, refusal{reply.StatusCode, strings.TrimSpace(string(data))}
	}
	response := &weirpb.ReadStateResponse{}
	return response, proto.Unmarshal(data, response)
}
