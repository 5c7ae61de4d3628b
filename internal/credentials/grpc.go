package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
)

const (
	// A server pings a quiet peer, and drops one that leaves a ping unanswered.
	serverPing  = 2 * time.Second
	pingTimeout = 4 * time.Second
	// gRPC lets a client ping no more often than this.
	clientPing = 10 * time.Second

	handshakeTimeout = 5 * time.Second
)

// NewServer returns a gRPC server that admits only members of the cluster, and
// drops a peer that has been silent for about six seconds.
func (c *Credentials) NewServer(opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.Creds(grpccredentials.NewTLS(&tls.Config{
			MinVersion:   tls.VersionTLS13,
			Certificates: []tls.Certificate{c.certificate},
			ClientAuth:   tls.RequireAndVerifyClientCert,
			ClientCAs:    c.authorities,
		})),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: serverPing, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: clientPing / 2, PermitWithoutStream: true}),
	}, opts...)...)
}

// Dial returns a connection to the member of the cluster at addr, a host and
// port. It connects on first use, and never through a proxy.
func (c *Credentials) Dial(addr string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(gatheringTLS{grpccredentials.NewTLS(&tls.Config{
			MinVersion:   tls.VersionTLS13,
			Certificates: []tls.Certificate{c.certificate},
			// verifyServer takes the place of the standard check, which also wants the host's name.
			InsecureSkipVerify: true,
			VerifyConnection:   c.verifyServer,
		})}),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: clientPing, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: handshakeTimeout,
		}),
	}, opts...)...)
}

func (c *Credentials) verifyServer(state tls.ConnectionState) error {
	if err := c.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth); err != nil {
		return fmt.Errorf("the server has another cluster's credentials: %w", err)
	}
	return nil
}
