package credentials

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"path"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// A server pings a quiet peer, and drops one that leaves a ping unanswered.
	serverPing  = 2 * time.Second
	pingTimeout = 4 * time.Second

	handshakeTimeout = 5 * time.Second

	// behalfHeader has the id of the credentials that made a dashboard's link or a read token.
	behalfHeader = "weir-on-behalf-of"
)

// NewServer returns a gRPC server that refuses every call unless the rules give it to the caller's role. A handler
// finds its caller with [CallerOf]. The server drops a peer that has been silent for about six seconds.
func (c *Credentials) NewServer(rules Rules, opts ...grpc.ServerOption) *grpc.Server {
	transport := grpccredentials.NewTLS(&tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: c.serverCertificate,
		// verifyClient takes the place of the standard check, which knows no roster.
		ClientAuth:       tls.RequireAnyClientCert,
		VerifyConnection: c.verifyClient,
	})
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.Creds(acceptingTLS{transport, c}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: serverPing, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: clientPing / 2, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			ctx, err := c.authorize(ctx, rules, info.FullMethod)
			if err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			ctx, err := c.authorize(stream.Context(), rules, info.FullMethod)
			if err != nil {
				return err
			}
			return handle(service, callersStream{stream, ctx})
		}),
	}, opts...)...)
	weirpb.RegisterConnectionServer(server, renewer{credentials: c})
	return server
}

func (c *Credentials) serverCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return &c.trust.Load().certificate, nil
}

// verifyClient refuses strangers. It lets in those whose credentials have lapsed, so that each of their calls can tell them so.
func (c *Credentials) verifyClient(state tls.ConnectionState) error {
	if _, err := c.trust.Load().identify(state.PeerCertificates); errors.Is(err, errStranger) {
		return err
	}
	return nil
}

// authorize returns a call's context with its caller, or its refusal.
func (c *Credentials) authorize(ctx context.Context, rules Rules, method string) (context.Context, error) {
	if method == weirpb.Connection_Renew_FullMethodName {
		return ctx, nil // The call brings its own proof.
	}
	v := connectionOf(ctx).verdict.Load()
	caller, err := v.caller, v.refusal
	if ids := metadata.ValueFromIncomingContext(ctx, behalfHeader); len(ids) > 0 && caller.Role == Cluster {
		// The JobManager that took the token has checked its role, but a standby's roster may be out of date.
		caller, err = c.trust.Load().issuer(ids[0])
		caller.Role, caller.ByLink = Cluster, true
	}
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	return WithCaller(ctx, caller), caller.May("the call "+path.Base(method), rules[method]...)
}

// OnBehalfOf returns a context whose calls, if they are made with the cluster's own credentials, are put down to the
// bearer of a token. The calls keep the cluster's role, so whoever takes the token must check the bearer's.
func OnBehalfOf(ctx context.Context, bearer Caller) context.Context {
	return metadata.AppendToOutgoingContext(WithCaller(ctx, bearer), behalfHeader, bearer.ID)
}

type callersStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s callersStream) Context() context.Context { return s.ctx }

// acceptingTLS is TLS that keeps track of a server's connections.
type acceptingTLS struct {
	grpccredentials.TransportCredentials
	credentials *Credentials
}

func (t acceptingTLS) ServerHandshake(socket net.Conn) (net.Conn, grpccredentials.AuthInfo, error) {
	encrypted, info, err := t.TransportCredentials.ServerHandshake(socket)
	if err != nil {
		return nil, nil, err
	}
	c, session := t.credentials, info.(grpccredentials.TLSInfo)
	a := &accepted{Conn: encrypted, TLSInfo: session, credentials: c, socket: socket, chain: session.State.PeerCertificates}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accepted[a] = struct{}{}
	c.judge(a)
	return a, a, nil
}

func (t acceptingTLS) Clone() grpccredentials.TransportCredentials {
	return acceptingTLS{t.TransportCredentials.Clone(), t.credentials}
}

// accepted is the server's end of a connection. It is also the AuthInfo that gRPC gives to the connection's calls.
type accepted struct {
	net.Conn
	grpccredentials.TLSInfo
	credentials *Credentials
	socket      net.Conn
	verdict     atomic.Pointer[verdict]

	// The credentials' lock guards these. chain is the one whose key the client has proved last.
	chain  []*x509.Certificate
	expiry *time.Timer
}

// A verdict says who a client is, or why it is refused.
type verdict struct {
	caller  Caller
	refusal error
}

func connectionOf(ctx context.Context) *accepted {
	client, _ := peer.FromContext(ctx)
	return client.AuthInfo.(*accepted)
}

func (a *accepted) Close() error {
	c := a.credentials
	c.mu.Lock()
	delete(c.accepted, a)
	a.cancelExpiry()
	c.mu.Unlock()
	return a.Conn.Close()
}

func (a *accepted) cancelExpiry() {
	if a.expiry != nil {
		a.expiry.Stop()
	}
}

// judge decides who a connection's client is. If the client was admitted and no longer is, judge closes the
// connection, which ends all its streams. It needs the lock.
func (c *Credentials) judge(a *accepted) {
	if _, open := c.accepted[a]; !open {
		return
	}
	caller, refusal := c.trust.Load().identify(a.chain)
	before := a.verdict.Swap(&verdict{caller, refusal})
	a.cancelExpiry()
	if refusal != nil && before != nil && before.refusal == nil {
		_ = a.socket.Close() // Closing the TLS session could wait for the client.
	} else if !caller.Expires.IsZero() {
		a.expiry = time.AfterFunc(time.Until(caller.Expires), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.judge(a)
		})
	}
}
