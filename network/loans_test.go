package network

import (
	"testing"
	"time"
)

// A delayedGate is a ledger whose channels have a round trip, on a simulated clock. Its busy senders are always ahead.
type delayedGate struct {
	ledger
	roundTrip, perRecord time.Duration
	recordSize           int64

	now     time.Time
	senders []delayedSender
	// batches holds what was sent and is not consumed yet, and grants what has not reached its sender. Both are in order of arrival.
	batches []delayedBatch
	grants  []delayedGrant
	turn    int
}

type delayedSender struct {
	busy bool
	sent amount
	grant
}

type delayedBatch struct {
	arrives time.Time
	channel int
	cost    amount
}

type delayedGrant struct {
	arrives time.Time
	channel int
	grant
}

// measures is what a delayedGate did in a while.
type measures struct {
	// busy is the share of the time that the consumer worked.
	busy float64
	// wait is the longest that a batch, or a barrier in its place, was in the queue.
	wait time.Duration
	// bytes is the most that was sent and not consumed.
	bytes int64
}

// newDelayedGate returns a gate with 16 channels, of which the first few are busy.
func newDelayedGate(busy int, roundTrip time.Duration) *delayedGate {
	const channels = 16
	g := &delayedGate{ledger: newLedger(channels), roundTrip: roundTrip, perRecord: time.Microsecond, recordSize: 16}
	for i := range channels {
		g.senders = append(g.senders, delayedSender{busy: i < busy, grant: firstGrant})
		g.setRoundTrip(i, roundTrip)
	}
	return g
}

func (g *delayedGate) send(channel int, at time.Time) {
	for s := &g.senders[channel]; s.busy && !s.sent.reaches(s.limit); {
		records := min(int64(s.batch), maxBatchBytes/g.recordSize+1)
		cost := amount{records, records*g.recordSize + batchOverhead}
		s.sent, g.batches = s.sent.plus(cost), append(g.batches, delayedBatch{at.Add(g.roundTrip / 2), channel, cost})
	}
}

func (g *delayedGate) post(channel int, renewed grant, due bool) {
	if due {
		g.grants = append(g.grants, delayedGrant{g.now.Add(g.roundTrip / 2), channel, renewed})
	}
}

func (g *delayedGate) run(d time.Duration) (m measures) {
	for channel := range g.senders {
		g.send(channel, g.now)
	}
	start, worked := g.now, time.Duration(0)
	for g.now.Sub(start) < d {
		for len(g.grants) > 0 && (len(g.batches) == 0 || !g.grants[0].arrives.After(g.now)) {
			next := g.grants[0]
			g.senders[next.channel].grant, g.grants = next.grant, g.grants[1:]
			g.send(next.channel, next.arrives)
		}
		var bytes int64
		queued := make([]bool, len(g.senders))
		for _, b := range g.batches {
			bytes, queued[b.channel] = bytes+b.cost.bytes, queued[b.channel] || !b.arrives.After(g.now)
		}
		b := g.batches[0]
		m.bytes, m.wait = max(m.bytes, bytes), max(m.wait, g.now.Sub(b.arrives))
		took := time.Duration(b.cost.records) * g.perRecord
		g.batches, g.now, worked = g.batches[1:], g.now.Add(max(b.arrives.Sub(g.now), 0)+took), worked+took

		g.observe(int(b.cost.records), took)
		renewed, due := g.consume(b.channel, b.cost, g.now)
		g.post(b.channel, renewed, due)
		g.turn = (g.turn + 1) % len(g.senders)
		if !queued[g.turn] {
			lowered, due := g.reclaim(g.turn, g.now)
			g.post(g.turn, lowered, due)
		}
	}
	m.busy = float64(worked) / float64(g.now.Sub(start))
	return m
}

// settled returns the measures of a second, after credit has had time to grow.
func (g *delayedGate) settled() measures {
	g.run(time.Second + 40*g.roundTrip)
	return g.run(time.Second)
}

func TestALongLinkCostsNeitherSpeedNorABarriersTime(t *testing.T) {
	for _, busy := range []int{1, 4, 16} {
		near := newDelayedGate(busy, 0).settled()
		for _, roundTrip := range []time.Duration{time.Millisecond, 30 * time.Millisecond, 100 * time.Millisecond} {
			far := newDelayedGate(busy, roundTrip).settled()
			t.Logf("%d busy at %v: %+v, and with no delay %+v", busy, roundTrip, far, near)
			if far.busy < 0.95 || far.wait > near.wait*6/5 {
				t.Errorf("%d busy channels at %v have %+v, and with no delay %+v", busy, roundTrip, far, near)
			}
		}
	}
}

func TestBusyChannelsOfASlowConsumerShareTheGatesTime(t *testing.T) {
	g := newDelayedGate(16, 0)
	g.perRecord = 10 * time.Millisecond
	if m := g.settled(); m.wait > 16*minChannelWork*3/2 {
		t.Errorf("a barrier waits for %v", m.wait)
	}
}

func TestWithoutLoansALongLinkIsSlow(t *testing.T) {
	g := newDelayedGate(1, 30*time.Millisecond)
	g.setRoundTrip(0, 0)
	if m := g.settled(); m.busy > 0.35 {
		t.Errorf("the consumer is busy for %.2f of the time, so the simulated delay does not work", m.busy)
	}
}

func TestLoansStayWithinTheirBytes(t *testing.T) {
	const channels = 16
	for _, limit := range []int64{256 << 10, maxChannelBytes + 100<<10, 1 << 30} {
		g := newDelayedGate(channels, 200*time.Millisecond)
		g.recordSize = 1 << 10
		g.limitChannels(limit)
		most := min(channels*limit, gateBytes+gateLoanBytes)
		if got := g.run(8 * time.Second).bytes; got < most*3/4 || got > most+channels*bufferSize {
			t.Errorf("with %d bytes for each channel, %d are on their way or queued, want about %d", limit, got, most)
		}
	}
}

func TestLoansShrinkOnceTheConsumerSlows(t *testing.T) {
	g := newDelayedGate(1, 30*time.Millisecond)
	g.settled()
	g.perRecord *= 100
	g.run(6 * time.Second)
	if m := g.run(time.Second); m.busy < 0.95 || m.wait > 2*minChannelWork {
		t.Errorf("got %+v", m)
	}
}

func TestALoanMovesOnWhenItsChannelFallsQuiet(t *testing.T) {
	g := newDelayedGate(0, 30*time.Millisecond)
	for channel := range 6 {
		g.senders[channel].busy = true
		if m := g.settled(); m.busy < 0.95 {
			t.Errorf("channel %d has %+v", channel, m)
		}
		g.senders[channel].busy = false
	}
	if perTrip := int64(g.roundTrip / g.perRecord); g.lender.lent.records > perTrip {
		t.Errorf("%d records are lent, though one channel carries only %d in a round trip", g.lender.lent.records, perTrip)
	}
}
