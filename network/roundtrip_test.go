package network

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"
)

func TestOnlyTheShortestRoundTripCounts(t *testing.T) {
	var r roundTrip
	now := time.Now()
	for _, c := range []struct{ took, want time.Duration }{{3000, 0}, {40, 40}, {30, 30}, {90, 30}} {
		now = now.Add(time.Minute)
		if !r.probe(now) || r.probe(now.Add(2*probeInterval)) {
			t.Fatal("want exactly one probe until its echo comes")
		}
		r.echo(now.Add(c.took * time.Millisecond))
		if got := r.get(); got != c.want*time.Millisecond {
			t.Errorf("after an echo in %d ms, the round trip is %v", c.took, got)
		}
	}
}

// delayingProxy forwards connections to a loopback address, and delays each direction by half the round trip.
func delayingProxy(t testing.TB, to string, roundTrip time.Duration) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	type piece struct {
		due  time.Time
		data []byte
	}
	forward := func(from, to net.Conn) {
		pieces := make(chan piece, 1<<14)
		running.Go(func() {
			defer close(pieces)
			buffer := make([]byte, socketBuffer)
			for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
				pieces <- piece{time.Now().Add(roundTrip / 2), bytes.Clone(buffer[:n])}
			}
		})
		running.Go(func() {
			defer to.Close()
			for p := range pieces {
				time.Sleep(time.Until(p.due))
				_, _ = to.Write(p.data) // If this fails, so does the read in the other direction.
			}
		})
	}
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			forward(near, far)
			forward(far, near)
		}
	})
	return listener.Addr().String()
}

func newDelayedLink(t testing.TB, channels int, roundTrip time.Duration) link {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	proxy := delayingProxy(t, listener.Addr().String(), roundTrip)
	from, to := newPeer(t, cluster), peerOn(t, listener, cluster)
	to.address = proxy
	l := link{from, to, from.outletsTo(to, channels), to.gateFrom(from.Address(), channels)}
	to.connect("run/2")
	from.connect("run/2")
	return l
}

func TestALinkMeasuresItsRoundTrip(t *testing.T) {
	const delay = 10 * time.Millisecond
	l := newDelayedLink(t, 1, delay)
	for deadline := time.Now().Add(time.Minute); l.gate.channels[0].roundTrip.get() == 0 && time.Now().Before(deadline); {
		must(0, sendRecord(l.outlets[0], []byte("a")))
		l.to.take(l.gate)
	}
	if got := l.gate.channels[0].roundTrip.get(); got < delay {
		t.Errorf("the round trip is %v through a proxy that takes %v", got, delay)
	}
}

// BenchmarkOneBusyChannelOf16 sends to a consumer that takes a microsecond a record. It also reports the
// most work that was queued at the gate, which is what a barrier waits behind.
func BenchmarkOneBusyChannelOf16(b *testing.B) {
	for _, roundTrip := range []time.Duration{0, 30 * time.Millisecond} {
		for _, loans := range []bool{false, true} {
			b.Run(fmt.Sprintf("trip=%v/loans=%v", roundTrip, loans), func(b *testing.B) {
				l := newDelayedLink(b, 16, roundTrip)
				if !loans {
					l.gate.channels[0].roundTrip = nil
				}
				var sending sync.WaitGroup
				defer sending.Wait()
				defer l.from.stop()
				sending.Go(l.flood)
				l.consume(300_000)
				var records, mostQueued int
				for b.Loop() {
					handled, queued := l.consume(10_000)
					records, mostQueued = records+handled, max(mostQueued, queued)
				}
				b.ReportMetric(float64(records)/b.Elapsed().Seconds(), "records/s")
				b.ReportMetric(float64(mostQueued)/1000, "ms-queued")
			})
		}
	}
}

// flood sends on the first channel as fast as its credit allows, until the sender stops.
func (l link) flood() {
	for o := l.outlets[0]; l.from.ctx.Err() == nil; {
		for !o.Spent() {
			o.Data = append(o.Data, "sixteen bytes..."...)
			if o.Added() && o.Send(Batch{}) != nil {
				return
			}
		}
		select {
		case <-l.from.woken:
		case <-l.from.ctx.Done():
		}
	}
}

// consume handles at least so many records, for a microsecond each. It returns their number, and the most that were queued.
func (l link) consume(records int) (handled, mostQueued int) {
	for handled < records {
		start := time.Now()
		d := l.gate.Next(start, false, anyInlet)
		if d == nil {
			await(l.to.t, l.to.woken, "a batch")
			continue
		}
		var took time.Duration
		for took < time.Duration(d.Records)*time.Microsecond {
			took = time.Since(start)
		}
		l.gate.mu.Lock()
		queued := 0
		for _, waiting := range l.gate.channels[0].queue {
			queued += waiting.Records
		}
		l.gate.mu.Unlock()
		l.gate.Observe(d.Records, took)
		must(l.gate.Release(d, start))
		handled, mostQueued = handled+d.Records, max(mostQueued, queued)
	}
	return handled, mostQueued
}
