package credentials

import (
	"crypto/tls"
	"maps"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
)

// gRPC lets a client ping no more often than this.
const clientPing = 10 * time.Second

// Dial returns a connection to the JobManager at addr, a host and port. It connects on first use, and never through a proxy.
func (c *Credentials) Dial(addr string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return c.dial(addr, Cluster, opts)
}

// DialWorker is [Credentials.Dial] for a worker, which may have a daemon's credentials.
func (c *Credentials) DialWorker(addr string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return c.dial(addr, Daemon, opts)
}

func (c *Credentials) dial(addr string, server Role, opts []grpc.DialOption) (*grpc.ClientConn, error) {
	conn, err := grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(gatheringTLS{grpccredentials.NewTLS(&tls.Config{
			MinVersion:           tls.VersionTLS13,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.trust.Load().certificate, nil },
			// verifyServer takes the place of the standard check, which also wants the host's name.
			InsecureSkipVerify: true,
			VerifyConnection: func(state tls.ConnectionState) error {
				return c.trust.Load().verifyServer(state.PeerCertificates, server)
			},
		})}),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: clientPing, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: handshakeTimeout,
		}),
	}, opts...)...)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.dialed, func(conn *grpc.ClientConn, _ string) bool { return conn.GetState() == connectivity.Shutdown })
	c.dialed[conn] = c.ID()
	return conn, nil
}

// ServerID returns the id of the credentials that a call's server has presented, or "" if the call reached none.
func ServerID(server *peer.Peer) string {
	if session, ok := server.AuthInfo.(grpccredentials.TLSInfo); ok {
		return idOf(session.State.PeerCertificates[0])
	}
	return ""
}
