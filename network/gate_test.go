package network

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

func anyInlet(Inlet) bool { return true }

// A cut runs senders and a task in a random order. The records of each channel count from zero.
type cut struct {
	*testing.T
	rng     *rand.Rand
	gate    *Gate
	outlets []*Outlet

	sent, handled []uint32
	checkpoint    uint64
	before        map[int]uint32 // for each channel that has sent the barrier, the records before it
}

func (c *cut) send(channel int) {
	o, batch := c.outlets[channel], Batch{Progress: eventtime.Start()}
	for i := c.rng.IntN(4); i > 0 && !o.Spent(); i-- {
		o.Data = binary.BigEndian.AppendUint32(o.Data, c.sent[channel])
		o.Added()
		c.sent[channel]++
	}
	if _, told := c.before[channel]; !told && c.rng.IntN(4) == 0 {
		batch.Barrier, c.before[channel] = &weirpb.Barrier{Checkpoint: c.checkpoint}, c.sent[channel]
	}
	must(0, o.Send(batch))
}

func (c *cut) work() bool {
	d := c.gate.Next(time.Time{}, false, anyInlet)
	if d == nil {
		return false
	}
	if d.Next < d.Records {
		c.expect(c.handled, d, d.Next)
		d.Next++
		c.gate.Observe(1, time.Duration(c.rng.IntN(5e6)))
	} else if barrier := must(c.gate.Release(d, time.Time{})); barrier != nil {
		c.snapshot(barrier, nil)
	}
	return true
}

func (c *cut) expect(counts []uint32, d *Delivery, record int) {
	if got := binary.BigEndian.Uint32(d.Data[4*record:]); got != counts[d.Input] {
		c.Fatalf("channel %d gave record %d in place of %d", d.Input, got, counts[d.Input])
	}
	counts[d.Input]++
}

// snapshot checks that what is handled and what is saved are exactly what was sent before the barrier.
func (c *cut) snapshot(barrier *weirpb.Barrier, overtaken []*Delivery) {
	counts := slices.Clone(c.handled)
	for _, d := range overtaken {
		for record := d.Next; record < d.Records; record++ {
			c.expect(counts, d, record)
			if !d.Keyed {
				c.Fatalf("a record of channel %d was overtaken, and has no key", d.Input)
			}
		}
	}
	for channel, count := range counts {
		if want, told := c.before[channel]; !told || count != want || barrier.Checkpoint != c.checkpoint {
			c.Fatalf("checkpoint %d holds %v records, and the barriers came after %v", barrier.Checkpoint, counts, c.before)
		}
	}
	clear(c.before)
	c.checkpoint++
}

func TestEveryCheckpointIsAConsistentCut(t *testing.T) {
	overtakes := 0
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		inlets := make([]Inlet, 1+rng.IntN(4))
		for i := range inlets {
			inlets[i] = Inlet{Channel: eventtime.Channel{Input: i}, Keyed: rng.IntN(4) > 0}
		}
		c := cut{T: t, rng: rng, sent: make([]uint32, len(inlets)), handled: make([]uint32, len(inlets)), checkpoint: 1, before: map[int]uint32{}}
		c.gate, c.outlets = joined(inlets)
		for step := 0; c.checkpoint <= 20; step++ {
			switch choice := rng.IntN(10); {
			case step > 100_000:
				t.Fatalf("seed %d: checkpoint %d never completes", seed, c.checkpoint)
			case choice < 3:
				c.send(rng.IntN(len(inlets)))
			case choice < 9:
				c.work()
			default:
				if barrier, overtaken, err := c.gate.Overtake(); must(barrier, err) != nil {
					c.snapshot(barrier, overtaken)
					overtakes++
				}
			}
		}
		for c.work() {
			continue
		}
		if !slices.Equal(c.handled, c.sent) || slices.ContainsFunc(c.outlets, (*Outlet).Spent) {
			t.Fatalf("seed %d: handled %v of %v, or an empty channel has no credit", seed, c.handled, c.sent)
		}
	}
	if overtakes < 100 {
		t.Errorf("only %d barriers overtook", overtakes)
	}
}

func TestProgressDoesNotPileUpOnABlockedChannel(t *testing.T) {
	gate, outlets := joined([]Inlet{{Channel: eventtime.Channel{Timed: true}}})
	for watermark := range int64(10_000) {
		batch := Batch{Progress: eventtime.Progress{Watermark: watermark}}
		if watermark == 5000 {
			batch.Barrier = &weirpb.Barrier{Checkpoint: 1}
		}
		must(0, outlets[0].Send(batch))
	}
	var seen []int64
	for d := gate.Next(time.Time{}, false, anyInlet); d != nil; d = gate.Next(time.Time{}, false, anyInlet) {
		must(gate.Release(d, time.Time{}))
		seen = append(seen, gate.Time().Timed().Watermark)
	}
	if !slices.Equal(seen, []int64{0, 4999, 5000, 9999}) {
		t.Errorf("the task saw %d watermarks, from %v on", len(seen), seen[:min(len(seen), 4)])
	}
}

func TestTimestampsTravelWithTheirRecords(t *testing.T) {
	gate, outlets := joined([]Inlet{{Channel: eventtime.Channel{Timed: true}}})
	o := outlets[0]
	for _, at := range []int64{math.MinInt64, 7} {
		o.Data, o.Times = append(o.Data, "abc"...), o.Times.Append(at)
		o.Added()
	}
	must(0, o.Send(Batch{}))
	o.Data = append(o.Data, "reused"...)
	if records, times := gate.Next(time.Time{}, false, anyInlet).Unpack(); string(records) != "abcabc" || times.At(0) != math.MinInt64 || times.At(1) != 7 {
		t.Errorf("got %q at %v", records, times)
	}
	o.Added()
	if o.Send(Batch{}) == nil {
		t.Error("a batch with no room for its timestamp was delivered")
	}
}
