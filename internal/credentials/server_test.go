package credentials

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func accepts(c *Credentials, purpose Purpose, token string) bool {
	_, ok := c.Issuer(purpose, token)
	return ok
}

func issue(cluster *Credentials, role Role) *Credentials {
	return must(cluster.Issue("ann", role, time.Now().Add(time.Hour)))
}

// copyOf returns the credentials as another process would hold them, with no roster.
func copyOf(c *Credentials) *Credentials { return must(Parse(c.PEM())) }

func rosterOf(holders ...*Credentials) *weirpb.Roster {
	roster := &weirpb.Roster{}
	for _, holder := range holders {
		roster.Grants = append(roster.Grants, holder.Grant())
	}
	return roster
}

func revokeFirst(holders ...*Credentials) *weirpb.Roster {
	roster := rosterOf(holders...)
	roster.Grants[0].Revoked = timestamppb.Now()
	return roster
}

// A link is a connection in memory to a server of health checks, which every role may call.
type link struct {
	healthpb.HealthClient
	t      *testing.T
	conn   *grpc.ClientConn
	health *health.Server
}

func connect(t *testing.T, from, to *Credentials, serverRole Role) link {
	rules := Rules{healthpb.Health_Check_FullMethodName: {View, Daemon}, healthpb.Health_Watch_FullMethodName: {View, Daemon}}
	listener, server, service := bufconn.Listen(1<<16), to.NewServer(rules), health.NewServer()
	healthpb.RegisterHealthServer(server, service)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn := must(from.dial("server", serverRole, []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	})}))
	t.Cleanup(func() { conn.Close() })
	return link{healthpb.NewHealthClient(conn), t, conn, service}
}

func (l link) check() error {
	_, err := l.Check(l.t.Context(), &healthpb.HealthCheckRequest{})
	return err
}

// watch opens a stream. The function that it returns fails unless the stream still carries a message.
func (l link) watch() (carry func() error) {
	stream := must(l.Watch(l.t.Context(), &healthpb.HealthCheckRequest{}))
	last := must(stream.Recv()).Status
	return func() error {
		last = healthpb.HealthCheckResponse_SERVING + healthpb.HealthCheckResponse_NOT_SERVING - last
		l.health.SetServingStatus("", last)
		_, err := stream.Recv()
		return err
	}
}

func TestWhoConnectsToWhom(t *testing.T) {
	ours, theirs := generate(t), generate(t)
	person, daemon, unlisted := issue(ours, Deploy), issue(ours, Daemon), issue(ours, Deploy)
	madeByAPerson := issue(person, Daemon)
	// The stranger trusts us, so only our own check stands in its way.
	stranger := copyOf(theirs)
	stranger.SetRoster(rosterOf(ours))
	for _, c := range []*Credentials{ours, daemon, person} {
		c.SetRoster(rosterOf(ours, person, daemon))
	}
	for name, c := range map[string]struct {
		from, to   *Credentials
		serverRole Role
		admitted   bool
	}{
		"the cluster's file to itself":         {copyOf(ours), copyOf(ours), Cluster, true},
		"a person to a JobManager":             {copyOf(person), ours, Cluster, true},
		"a daemon to a JobManager":             {copyOf(daemon), ours, Cluster, true},
		"a JobManager to a worker":             {ours, daemon, Daemon, true},
		"a worker to a worker":                 {daemon, daemon, Daemon, true},
		"a stranger to a JobManager":           {stranger, ours, Cluster, false},
		"a JobManager to a stranger":           {ours, stranger, Cluster, false},
		"an unlisted file to a JobManager":     {unlisted, ours, Cluster, false},
		"a file that a person has made":        {madeByAPerson, ours, Cluster, false},
		"a JobManager to a person as a worker": {ours, person, Daemon, false},
		"a daemon to a person as a JobManager": {daemon, person, Cluster, false},
		"a daemon to a daemon as a JobManager": {daemon, daemon, Cluster, false},
		"a JobManager to a daemon's successor": {ours, must(daemon.Successor()), Daemon, false},
		"a daemon to a person's successor":     {daemon, must(person.Successor()), Cluster, false},
	} {
		c.to.SetRoster(cmp.Or(c.to.Roster(), rosterOf(ours, person, daemon)))
		if err := connect(t, c.from, c.to, c.serverRole).check(); (err == nil) != c.admitted {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRevocationAndExpiryEndStreamsAndTokens(t *testing.T) {
	for _, end := range []string{"revoked", "expired"} {
		synctest.Test(t, func(t *testing.T) {
			cluster := generate(t)
			ann := must(cluster.Issue("ann", View, time.Now().Add(time.Minute)))
			cluster.SetRoster(rosterOf(ann, cluster))
			carry := connect(t, ann, cluster, Cluster).watch()
			token := cluster.Token(Caller{ID: ann.ID(), Role: View}, Metrics, time.Time{})
			if err := carry(); err != nil || !accepts(cluster, Metrics, token) {
				t.Fatalf("before they were %s: %v", end, err)
			}
			if end == "revoked" {
				cluster.SetRoster(revokeFirst(ann, cluster))
			} else {
				time.Sleep(time.Minute)
			}
			synctest.Wait()
			if carry() == nil || accepts(cluster, Metrics, token) {
				t.Errorf("a stream or a token has outlived credentials that are %s", end)
			}
			if err := connect(t, ann, cluster, Cluster).check(); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), end) {
				t.Errorf("a new call gives %v, want it to say %s", err, end)
			}
		})
	}
}

func TestRotation(t *testing.T) {
	former := generate(t)
	next, ann := must(former.Successor()), issue(former, View)
	path := filepath.Join(t.TempDir(), "credentials.pem")
	if err := former.WriteNew(path); err != nil {
		t.Fatal(err)
	}
	server, renewed, left := must(Read(path)), must(Read(path)), copyOf(former)
	carryRenewed, carryLeft := connect(t, renewed, server, Cluster).watch(), connect(t, left, server, Cluster).watch()
	token, readToken := former.Token(Caller{}, Metrics, time.Time{}), former.ReadToken(Caller{}, "", time.Time{})

	for what, wrong := range map[string][]byte{"junk": []byte("junk"), "a person's": ann.PEM(), "another cluster's": generate(t).PEM(), "the next": next.PEM()} {
		server.SetRoster(rosterOf(former, ann))
		if err := os.WriteFile(path, wrong, 0o600); err != nil {
			t.Fatal(err)
		}
		if changed, err := server.Reload(Cluster); changed || err == nil {
			t.Fatalf("took up %s file, which the roster does not admit as the cluster's", what)
		}
	}
	if err := os.WriteFile(path, next.PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []*Credentials{server, renewed} {
		c.SetRoster(rosterOf(former, next, ann))
		if !must(c.Reload(Cluster)) {
			t.Fatal("the next file was not taken up")
		}
	}
	if !renewed.InUse()[former.ID()] {
		t.Error("a connection that was not renewed does not count as a use of the former key")
	}
	if err := errors.Join(renewed.Renew(t.Context()), carryLeft()); err != nil || renewed.InUse()[former.ID()] || !accepts(server, Metrics, token) {
		t.Fatalf("while both keys are admitted: %v, with %v in use", err, renewed.InUse())
	}
	if err := must(ReadClientTLS(readToken)).VerifyConnection(tls.ConnectionState{PeerCertificates: server.trust.Load().chain}); err != nil {
		t.Errorf("a read token does not recognize the next key: %v", err)
	}

	server.SetRoster(revokeFirst(former, next, ann))
	if err := errors.Join(carryRenewed(), connect(t, ann, server, Cluster).check()); err != nil {
		t.Errorf("after the former key is revoked: %v", err)
	}
	if carryLeft() == nil || connect(t, left, server, Cluster).check() == nil || accepts(server, Metrics, token) {
		t.Error("the former key, or its token, is still good")
	}
}

func TestRenewalNeedsTheKey(t *testing.T) {
	cluster := generate(t)
	ann := issue(cluster, View)
	cluster.SetRoster(rosterOf(cluster, ann))
	renew := weirpb.NewConnectionClient(connect(t, ann, cluster, Cluster).conn).Renew
	own := cluster.trust.Load()
	request := &weirpb.RenewRequest{Certificates: own.certificate.Certificate}
	otherSession := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "other"}}, own.certificate.PrivateKey))
	_, noProof := renew(t.Context(), request)
	_, otherKey := renew(t.Context(), request, grpc.PerRPCCredentials(proof{ann.trust.Load().file}))
	_, replayed := renew(metadata.AppendToOutgoingContext(t.Context(), proofHeader, string(otherSession)), request)
	for what, err := range map[string]error{"no proof": noProof, "another key's proof": otherKey, "another session's proof": replayed} {
		if status.Code(err) != codes.Unauthenticated {
			t.Errorf("with %s: %v", what, err)
		}
	}
}
