package credentials

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
)

const (
	proofHeader = "weir-proof-bin"
	// followInterval is how often a daemon reads its file.
	followInterval = 500 * time.Millisecond
	// A daemon warns of its credentials' expiry for this long before, once an hour.
	expiryNotice = 14 * 24 * time.Hour
)

// Follow keeps a daemon's credentials and connections up to date with its file, until ctx ends. The file must have
// the role. Follow calls reloaded whenever it has taken up a new file.
func (c *Credentials) Follow(ctx context.Context, role Role, log *zap.Logger, reloaded func()) {
	var logged string
	var warned time.Time
	for retry.Sleep(ctx, followInterval) == nil {
		changed, err := c.Reload(role)
		if changed {
			log.Info("took up new credentials", zap.String("id", c.ID()))
			reloaded()
		}
		if err != nil && err.Error() != logged {
			logged = err.Error()
			log.Warn("going on with the credentials that were read before; a restart would use the file as it is now", zap.Error(err))
		}
		if expires := c.trust.Load().chain[0].NotAfter; time.Until(expires) < expiryNotice && time.Since(warned) > time.Hour {
			warned = time.Now()
			log.Warn("this daemon stops working when its credentials expire: put new ones in place of its file", zap.Time("expires", expires))
		}
		_ = c.Renew(ctx) // The next round tries again.
	}
}

// Renew proves the present key on each open connection that was made with a former one. The server then keeps the
// connection when the former key is revoked or expires. That matters most between workers, whose streams cannot be opened again.
func (c *Credentials) Renew(ctx context.Context) (err error) {
	c.mu.Lock()
	f, dialed := c.trust.Load().file, maps.Clone(c.dialed)
	c.mu.Unlock()
	for conn, id := range dialed {
		if id == f.id {
			continue
		}
		if failure := f.prove(ctx, conn); failure != nil {
			err = errors.Join(err, fmt.Errorf("renew the connection to %s: %w", conn.Target(), failure))
			continue
		}
		c.mu.Lock()
		c.dialed[conn] = f.id
		c.mu.Unlock()
	}
	return err
}

// InUse returns the ids of the present key, and of the former ones that connections may still belong to.
func (c *Credentials) InUse() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := map[string]bool{c.ID(): true}
	for conn, id := range c.dialed {
		if conn.GetState() != connectivity.Shutdown {
			ids[id] = true
		}
	}
	return ids
}

func (f *file) prove(ctx context.Context, conn *grpc.ClientConn) error {
	if state := conn.GetState(); state != connectivity.Ready && state != connectivity.Connecting {
		return nil // Its next handshake presents the present key.
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	request := &weirpb.RenewRequest{Certificates: f.certificate.Certificate}
	_, err := weirpb.NewConnectionClient(conn).Renew(ctx, request, grpc.PerRPCCredentials(proof{f}))
	if status.Code(err) == codes.Unimplemented {
		return nil // A server of the first release never closes a connection for its key.
	}
	return err
}

// proof signs the name of the TLS session that carries a call. So the signature is worthless on any other connection.
type proof struct{ *file }

func (proof) RequireTransportSecurity() bool { return true }

func (p proof) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	call, _ := grpccredentials.RequestInfoFromContext(ctx)
	name, err := sessionName(call.AuthInfo.(grpccredentials.TLSInfo).State)
	if err != nil {
		return nil, err
	}
	signed, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}, p.certificate.PrivateKey)
	return map[string]string{proofHeader: string(signed)}, err
}

// sessionName is the same at both ends of a TLS session, and differs from that of every other session.
func sessionName(state tls.ConnectionState) (string, error) {
	secret, err := state.ExportKeyingMaterial("EXPORTER-weir-renew", nil, 32)
	return hex.EncodeToString(secret), err
}

// renewer implements the Connection service.
type renewer struct {
	weirpb.UnimplementedConnectionServer
	credentials *Credentials
}

func (r renewer) Renew(ctx context.Context, request *weirpb.RenewRequest) (*weirpb.RenewResponse, error) {
	c, a := r.credentials, connectionOf(ctx)
	chain, err := parseChain(request.Certificates)
	proofs := metadata.ValueFromIncomingContext(ctx, proofHeader)
	if err != nil || len(chain) == 0 || len(proofs) != 1 || !proves([]byte(proofs[0]), chain[0], a.State) {
		return nil, status.Error(codes.Unauthenticated, "the call does not prove the key of its certificate")
	}
	if _, err := c.trust.Load().identify(chain); err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a.chain = chain
	c.judge(a)
	return &weirpb.RenewResponse{}, nil
}

func proves(signed []byte, certificate *x509.Certificate, session tls.ConnectionState) bool {
	request, err1 := x509.ParseCertificateRequest(signed)
	name, err2 := sessionName(session)
	return err1 == nil && err2 == nil && request.CheckSignature() == nil && request.Subject.CommonName == name &&
		bytes.Equal(request.RawSubjectPublicKeyInfo, certificate.RawSubjectPublicKeyInfo)
}
