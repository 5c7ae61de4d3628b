package network

import (
	"math/rand/v2"
	"testing"
	"time"
)

// A pipe is one channel whose sender is always ahead, with a consumer of a stated speed.
type pipe struct {
	gate   *Gate
	outlet *Outlet
	record []byte
}

func newPipe(channels, recordSize int) *pipe {
	gate, outlets := joined(make([]Inlet, channels))
	return &pipe{gate, outlets[0], make([]byte, recordSize)}
}

// fill sends until the credit is spent, and returns what is then queued.
func (p *pipe) fill() (queued amount) {
	for o := p.outlet; !o.Spent(); {
		o.Data = append(o.Data, p.record...)
		if o.Added() {
			must(0, o.Send(Batch{}))
		}
	}
	for _, d := range p.gate.channels[0].queue {
		queued = queued.plus(d.cost())
	}
	return queued
}

// run consumes batches, and returns what is queued after the last.
func (p *pipe) run(batches int, perRecord time.Duration) amount {
	for range batches {
		p.fill()
		d := p.gate.Next(time.Time{}, false, anyInlet)
		p.gate.Observe(d.Records, time.Duration(d.Records)*perRecord)
		must(p.gate.Release(d, time.Time{}))
	}
	return p.fill()
}

func TestCreditFollowsTheConsumersSpeed(t *testing.T) {
	for _, c := range []struct {
		channels  int
		perRecord time.Duration
		want      int64
	}{
		{1, time.Second, 1},
		{1, time.Millisecond, 100},
		{1, 10 * time.Microsecond, 10_000},
		{4, 10 * time.Microsecond, 2500},
		{100, 10 * time.Microsecond, 1000},
		// The other channels are quiet, so this one gets the whole gate's time, up to a few records.
		{16, 10 * time.Millisecond, 10},
		{16, 2 * time.Millisecond, spreadRecords},
	} {
		if got := newPipe(c.channels, 8).run(100, c.perRecord).records; got < c.want*3/4 || got > c.want*5/4 {
			t.Errorf("%+v: the channel holds %d records", c, got)
		}
	}
}

func TestCreditStartsAtOneRecordAndGrowsQuickly(t *testing.T) {
	p := newPipe(1, 8)
	if got := p.fill().records; got != 1 {
		t.Errorf("%d records went to a consumer of unknown speed", got)
	}
	p.run(150, 10*time.Nanosecond)
	if p.outlet.full != maxBatchRecords {
		t.Errorf("a fast consumer gets batches of %d", p.outlet.full)
	}
}

func TestCreditShrinksOnceTheConsumerSlows(t *testing.T) {
	p := newPipe(1, 8)
	p.run(100, 100*time.Microsecond)
	// The first few batches are those that were already on their way.
	if got := p.run(2*batchesPerWindow, time.Second).records; got != 1 {
		t.Errorf("the channel still holds %d records", got)
	}
}

func TestCreditBoundsBytes(t *testing.T) {
	for channels, limit := range map[int]int64{1: maxChannelBytes, 32: gateBytes / 32, 1000: minChannelBytes} {
		if got := newPipe(channels, 10<<10).run(100, time.Nanosecond).bytes; got < limit/2 || got > limit+bufferSize {
			t.Errorf("one of %d channels holds %d bytes, want about %d", channels, got, limit)
		}
	}
}

func TestAnEmptyChannelAlwaysHasCredit(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		l, granted := newLedger(1+rng.IntN(200)), firstGrant
		l.setRoundTrip(0, time.Duration(rng.IntN(3))*30*time.Millisecond)
		var consumed amount
		var now time.Time
		for range 1000 {
			cost := amount{1 + rng.Int64N(1<<rng.IntN(14)), batchOverhead + rng.Int64N(1<<rng.IntN(24))}
			if rng.IntN(4) > 0 {
				l.observe(int(cost.records), time.Duration(rng.Int64N(1<<rng.IntN(36))))
			}
			if renewed, due := l.consume(0, cost, now); due {
				granted = renewed
			}
			now = now.Add(time.Duration(rng.Int64N(1 << rng.IntN(32))))
			if lowered, due := l.reclaim(0, now); due {
				granted = lowered
			}
			consumed = consumed.plus(cost)
			if consumed.reaches(granted.limit) || granted.batch < 1 || granted.batch > maxBatchRecords {
				t.Fatalf("seed %d: after %v, the grant is %v", seed, consumed, granted)
			}
		}
	}
}

func TestOverdraftIsBounded(t *testing.T) {
	p := newPipe(1, 8)
	p.fill()
	var extra int64
	for ; !p.outlet.Overdrawn(); extra++ {
		p.outlet.Added()
		must(0, p.outlet.Send(Batch{}))
	}
	if extra != overdraft.records {
		t.Errorf("%d records went without credit", extra)
	}
}
