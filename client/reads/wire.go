package reads

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/weirstream/weir/internal/stateread"
)

const (
	connectTimeout = 3 * time.Second
	// maxRefusalBytes limits the text of a refusal to open a wire.
	maxRefusalBytes = 4 << 10
)

// openWire connects to a JobManager, and has it take calls for one job until ctx ends.
func (c *Client) openWire(ctx context.Context, to destination) (stateread.CallerStream, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+to.address+strings.Replace(stateread.Path, "{job}", url.PathEscape(to.job), 1), nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Connection": {"Upgrade"}, "Upgrade": {stateread.WireProtocol}}

	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: c.tls}
	conn, err := dialer.DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(stateread.Silence)) // If it fails, so does the write.
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	reply, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	c.answered.Store(true)
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return stateread.CallerWire{Wire: stateread.Wire{Conn: conn, Reader: reader}}, nil
	}
	text, _ := io.ReadAll(io.LimitReader(reply.Body, maxRefusalBytes)) // The status says enough.
	refused := refusal{codes.Unknown, reply.Status + ": " + strings.TrimSpace(string(text))}
	if reply.StatusCode == http.StatusUnauthorized {
		refused.code = codes.Unauthenticated
	}
	return nil, refused
}
