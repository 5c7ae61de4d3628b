package network

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var cluster = must(credentials.Generate())

// await receives, with a limit that only a hang reaches.
func await[T any](t testing.TB, c <-chan T, what string) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(time.Minute):
		t.Fatal("gave up waiting for " + what)
	}
	return v
}

// A peer is a worker with one task.
type peer struct {
	*Mesh
	t      testing.TB
	ctx    context.Context
	woken  chan struct{}
	faults chan error
	stop   func()
}

func newPeer(t testing.TB, creds *credentials.Credentials) *peer {
	return peerOn(t, must(net.Listen("tcp", "127.0.0.1:0")), creds)
}

func peerOn(t testing.TB, listener net.Listener, creds *credentials.Credentials) *peer {
	ctx, cancel := context.WithCancel(t.Context())
	p := &peer{Mesh: Listen(listener, listener.Addr().String(), creds), t: t, ctx: ctx, woken: make(chan struct{}, 1), faults: make(chan error, 8)}
	p.stop = sync.OnceFunc(func() {
		cancel()
		p.Close()
	})
	t.Cleanup(p.stop)
	return p
}

func (p *peer) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *peer) connect(attempt string) {
	p.Connect(p.ctx, attempt, func(err *LinkError) { p.faults <- err })
}

func (p *peer) gateFrom(address string, channels int) *Gate {
	inlets := make([]Inlet, channels)
	for i := range inlets {
		inlets[i].Input = i
	}
	gate := NewGate(inlets, p.wake)
	for i := range channels {
		p.Import(address, ChannelID{From: i}, gate, i)
	}
	return gate
}

func (p *peer) outletsTo(to *peer, channels int) (outlets []*Outlet) {
	for i := range channels {
		outlets = append(outlets, NewOutlet(p.wake))
		p.Export(to.Address(), ChannelID{From: i}, outlets[i])
	}
	return outlets
}

// take waits for a batch and releases it. It returns a copy of the data, and any barrier that is now aligned.
func (p *peer) take(gate *Gate) (channel int, data []byte, barrier *weirpb.Barrier) {
	p.t.Helper()
	for {
		if d := gate.Next(time.Now(), false, anyInlet); d != nil {
			data = bytes.Clone(d.Data)
			gate.Observe(d.Records, time.Microsecond)
			return d.Input, data, must(gate.Release(d, time.Now()))
		}
		await(p.t, p.woken, "a batch")
	}
}

func (p *peer) wantFault(parts ...string) {
	p.t.Helper()
	err := await(p.t, p.faults, "a broken link")
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			p.t.Errorf("got the fault %q, want one with %q", err, part)
		}
	}
}

func sendRecord(o *Outlet, record []byte) error {
	o.Data = append(o.Data, record...)
	o.Added()
	return o.Send(Batch{})
}

// A link is two connected workers.
type link struct {
	from, to *peer
	outlets  []*Outlet
	gate     *Gate
}

func declareLink(t *testing.T, channels int) link {
	from, to := newPeer(t, cluster), newPeer(t, cluster)
	return link{from, to, from.outletsTo(to, channels), to.gateFrom(from.Address(), channels)}
}

func newLink(t *testing.T, channels int) link {
	l := declareLink(t, channels)
	l.to.connect("run/2")
	l.from.connect("run/2")
	return l
}

func (l link) wantWorking(t *testing.T) {
	t.Helper()
	must(0, sendRecord(l.outlets[0], []byte("genuine")))
	if _, data, _ := l.to.take(l.gate); string(data) != "genuine" || len(l.to.faults)+len(l.from.faults) > 0 {
		t.Errorf("got %q, after %d and %d faults", data, len(l.from.faults), len(l.to.faults))
	}
}

func TestRecordsCrossInOrderUnderCredit(t *testing.T) {
	const channels, each = 3, 200_000
	l := newLink(t, channels)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer l.from.stop()
	sender.Go(func() {
		for n := range uint64(channels * each) {
			o := l.outlets[n%channels]
			for o.Spent() {
				select {
				case <-l.from.woken:
				case <-l.from.ctx.Done():
					return
				}
			}
			o.Data = binary.BigEndian.AppendUint64(o.Data, n/channels)
			if (o.Added() || n/channels == each-1) && o.Send(Batch{}) != nil {
				return
			}
		}
	})
	for next := [channels]uint64{}; next != [channels]uint64{each, each, each}; {
		channel, data, _ := l.to.take(l.gate)
		for ; len(data) > 0; data, next[channel] = data[8:], next[channel]+1 {
			if got := binary.BigEndian.Uint64(data); got != next[channel] {
				t.Fatalf("channel %d gave record %d in place of %d", channel, got, next[channel])
			}
		}
	}
}

func TestBlockedChannelDoesNotHoldUpABarrierOnItsConnection(t *testing.T) {
	l, barrier := newLink(t, 2), &weirpb.Barrier{Checkpoint: 1}
	must(0, l.outlets[0].Send(Batch{Barrier: barrier}))
	l.to.take(l.gate)
	// More than gRPC's window now waits on the blocked channel, and neither channel has credit.
	must(0, sendRecord(l.outlets[0], make([]byte, streamWindow+1<<20)))
	must(0, sendRecord(l.outlets[1], []byte("before")))
	must(0, l.outlets[1].Send(Batch{Barrier: barrier}))

	if channel, data, aligned := l.to.take(l.gate); channel != 1 || aligned != nil {
		t.Fatalf("channel %d gave %d bytes during the alignment", channel, len(data))
	}
	if _, _, aligned := l.to.take(l.gate); aligned.GetCheckpoint() != 1 {
		t.Fatalf("got the barrier %v", aligned)
	}
	if channel, data, _ := l.to.take(l.gate); channel != 0 || len(data) != streamWindow+1<<20 {
		t.Errorf("channel %d gave %d bytes after the alignment", channel, len(data))
	}
}

func TestRecordLargerThanAllCreditArrives(t *testing.T) {
	l, record := newLink(t, 1), noise(9<<20)
	must(0, sendRecord(l.outlets[0], record))
	if !l.outlets[0].Spent() {
		t.Error("the record used no credit")
	}
	if _, data, _ := l.to.take(l.gate); !bytes.Equal(data, record) {
		t.Fatalf("got %d other bytes", len(data))
	}
	for l.outlets[0].Spent() {
		await(t, l.from.woken, "credit")
	}
	l.wantWorking(t)
}

func TestSenderMayBeDeployedFirst(t *testing.T) {
	l := declareLink(t, 1)
	l.from.connect("run/2")
	must(0, sendRecord(l.outlets[0], []byte("early")))
	l.to.connect("run/2")
	if _, data, _ := l.to.take(l.gate); string(data) != "early" {
		t.Errorf("got %q", data)
	}
}

func TestBrokenLinkIsReportedAtTheOtherEnd(t *testing.T) {
	l := newLink(t, 1)
	l.wantWorking(t)
	l.from.stop()
	l.to.wantFault("lost the link from", l.from.Address())

	l = newLink(t, 1)
	l.wantWorking(t)
	l.to.stop()
	l.from.wantFault("lost the link to", l.to.Address())
	if err := sendRecord(l.outlets[0], nil); !errors.Is(err, ErrLinkBroken) {
		t.Errorf("a send on the broken link gave %v", err)
	}
}

func TestPeerThatHangsUpIsReported(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var hangingUp sync.WaitGroup
	defer hangingUp.Wait()
	defer listener.Close()
	hangingUp.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	})
	from := newPeer(t, cluster)
	outlet := NewOutlet(from.wake)
	from.Export(listener.Addr().String(), ChannelID{}, outlet)
	from.connect("run/2")
	from.wantFault("lost the link to", listener.Addr().String())
	if err := sendRecord(outlet, nil); !errors.Is(err, ErrLinkBroken) {
		t.Errorf("a send with no link gave %v", err)
	}
}

func TestStrangersAreRefusedWithNoEffect(t *testing.T) {
	for name, c := range map[string]struct {
		creds          *credentials.Credentials
		attempt, fault string
		sameAddress    bool
	}{
		"an old attempt":      {cluster, "run/1", "another attempt", true},
		"another cluster":     {must(credentials.Generate()), "run/2", "another cluster's credentials", true},
		"an unplanned worker": {cluster, "run/2", "no such stream", false},
	} {
		t.Run(name, func(t *testing.T) {
			l, stranger := declareLink(t, 1), newPeer(t, c.creds)
			if c.sameAddress {
				stranger.address = l.from.Address()
			}
			outlets := stranger.outletsTo(l.to, 1)
			l.to.connect("run/2")
			stranger.connect(c.attempt)
			_ = sendRecord(outlets[0], []byte("stale")) // It may not have heard yet.
			stranger.wantFault(c.fault)
			l.from.connect("run/2")
			l.wantWorking(t)
		})
	}
}

func TestStreamCannotBeOpenedTwice(t *testing.T) {
	l, twin := newLink(t, 1), newPeer(t, cluster)
	l.wantWorking(t)
	twin.address = l.from.Address()
	twin.outletsTo(l.to, 1)
	twin.connect("run/2")
	twin.wantFault("no such stream")
	l.wantWorking(t)
}

func TestJunkOnThePortHasNoEffect(t *testing.T) {
	l := newLink(t, 1)
	for _, junk := range [][]byte{noise(1000), []byte("GET / HTTP/1.1\r\n\r\n"), []byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")} {
		conn := must(net.Dial("tcp", l.to.Address()))
		must(conn.Write(junk))
		must(0, conn.SetDeadline(time.Now().Add(time.Minute)))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the connection stays open after %q", junk[:8])
		}
		conn.Close()
	}
	l.wantWorking(t)
}

func TestFrameForAnUnknownChannelEndsTheAttempt(t *testing.T) {
	l := declareLink(t, 1)
	stray := NewOutlet(l.from.wake)
	l.from.Export(l.to.Address(), ChannelID{Edge: 9}, stray)
	l.to.connect("run/2")
	l.from.connect("run/2")
	must(0, sendRecord(stray, nil))
	l.to.wantFault("unknown channel")
	l.from.wantFault("unknown channel")
}
