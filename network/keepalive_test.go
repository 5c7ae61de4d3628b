package network

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

// A cable can be cut, after which it loses what is sent either way and says nothing.
type cable struct {
	net.Conn
	cut    *atomic.Bool
	closed context.Context
	unplug func()
}

func (c cable) Close() error {
	c.unplug()
	return c.Conn.Close()
}

func (c cable) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c cable) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if !c.cut.Load() {
			return n, err
		}
		if err != nil {
			<-c.closed.Done()
			return 0, err
		}
	}
}

// A wire is a link in memory, so that it can run on synctest's clock. Both ends have their real settings.
type wire struct {
	link
	cut atomic.Bool
}

func newWire(t *testing.T, options ...grpc.DialOption) (*wire, error) {
	listener := bufconn.Listen(1 << 20)
	w := &wire{link: link{from: &peer{t: t, faults: make(chan error, 1)}, to: peerOn(t, listener, cluster), outlets: []*Outlet{NewOutlet(func() {})}}}
	w.gate = w.to.gateFrom("sender", 1)
	w.to.connect("run/2")

	conn := must(cluster.Dial("receiver", append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := listener.DialContext(ctx)
		closed, unplug := context.WithCancel(context.Background())
		return cable{conn, &w.cut, closed, unplug}, err
	}))...))
	t.Cleanup(func() { conn.Close() })
	ctx := metadata.AppendToOutgoingContext(t.Context(), attemptHeader, "run/2", senderHeader, "sender")
	stream, err := weirpb.NewExchangeClient(conn).Send(ctx, grpc.ForceCodecV2(newFrameCodec()))
	if err != nil {
		return w, err
	}
	e := &exporter{outlets: map[ChannelID]*Outlet{}, stream: stream}
	e.add(ChannelID{}, w.outlets[0])
	go func() { w.from.faults <- e.readCredit() }()
	return w, nil
}

func TestQuietStreamStaysUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := must(newWire(t))
		time.Sleep(10 * time.Minute)
		w.wantWorking(t)
	})
}

func TestSilentPartitionIsReportedAtBothEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := must(newWire(t))
		w.wantWorking(t)
		synctest.Wait()
		w.cut.Store(true)
		start := time.Now()
		w.to.wantFault("lost the link from")
		receiver := time.Since(start)
		w.from.wantFault("keepalive")
		if sender := time.Since(start); receiver > 7*time.Second || sender > 15*time.Second {
			t.Errorf("the receiver heard after %v, and the sender after %v", receiver, sender)
		}
	})
}

// These clients accept any server, so that only the worker's own check stands in their way.
func TestOnlyTheClustersCertificateIsAdmitted(t *testing.T) {
	own, other := cluster.PEM(), must(credentials.Generate()).PEM()
	for name, certificate := range map[string]tls.Certificate{
		"own": must(tls.X509KeyPair(own, own)), "none": {}, "another cluster's": must(tls.X509KeyPair(other, other)),
	} {
		synctest.Test(t, func(t *testing.T) {
			w, err := newWire(t, grpc.WithTransportCredentials(grpccredentials.NewTLS(&tls.Config{
				InsecureSkipVerify:   true,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
			})))
			synctest.Wait()
			if (err == nil) != (name == "own") || len(w.to.faults) > 0 {
				t.Errorf("with the certificate %s: got %v, and the worker had %d faults", name, err, len(w.to.faults))
			}
		})
	}
}
