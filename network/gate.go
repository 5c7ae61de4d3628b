package network

import (
	"errors"
	"slices"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

// Inlet describes one channel of a gate.
type Inlet struct {
	eventtime.Channel
	// Keyed says that the records can be routed again by key, so that a barrier may overtake them.
	Keyed bool
	// Table says that the records update a table, so that a task takes them even while it waits for that table's first load.
	Table bool
}

// Gate is the receiving end of all the channels into one subtask. It has a queue of batches for each channel.
//
// Senders deliver batches from any goroutine. Only the subtask's loop calls the exported methods: it asks for a
// batch with [Gate.Next], handles the records in as many turns as it likes, and then calls [Gate.Release].
// A batch stays at the front of its queue until then. The progress and the barrier that follow its records
// count only on release, so neither can pass a record of its own channel, except by [Gate.Overtake].
//
// A gate keeps these invariants:
//
//   - It takes every batch that is delivered, so a slow channel never blocks another on the same connection.
//     Credit, which the [ledger] renews on release, is what bounds the queues.
//   - The batches of one channel are handled in order. Between channels they take turns.
//   - Once a channel's barrier is released, the channel gives nothing more until every channel's is: see [aligner].
//   - A batch with no records is given out even if the subtask refuses the channel's records, so a barrier can reach a blocked subtask.
type Gate struct {
	wake func()

	mu       sync.Mutex // guards each channel's queue and withBarrier
	channels []channel

	aligner aligner
	ledger  ledger
	time    *eventtime.Inputs
	// turn is the channel to look at first.
	turn int
	// inspected is the channel whose loan was last looked at.
	inspected int
}

type channel struct {
	Inlet
	queue []*Delivery
	// withBarrier is the queued batch that carries a barrier, or nil.
	withBarrier *Delivery
	grant       func(grant)
	// roundTrip is nil for a channel within the worker.
	roundTrip *roundTrip
}

// Delivery is a batch at its gate. It stays there until it is released.
type Delivery struct {
	Batch
	Inlet
	// Next is the first record that the task has not handled.
	Next int

	channel int
}

// Unpack returns the packed records and their timestamps.
func (d *Delivery) Unpack() ([]byte, Times) {
	if !d.Timed {
		return d.Data, nil
	}
	end := len(d.Data) - d.Records*timestampSize
	return d.Data[:end], Times(d.Data[end:])
}

// NewGate returns a gate that calls wake when a batch arrives.
func NewGate(inlets []Inlet, wake func()) *Gate {
	g := &Gate{wake: wake, aligner: newAligner(len(inlets)), ledger: newLedger(len(inlets))}
	var timed []eventtime.Channel
	for _, inlet := range inlets {
		g.channels, timed = append(g.channels, channel{Inlet: inlet}), append(timed, inlet.Channel)
	}
	g.time = eventtime.NewInputs(timed, time.Now())
	return g
}

// Time returns how far the channels have come, as of the batches that were released.
func (g *Gate) Time() *eventtime.Inputs { return g.time }

// Channels returns the number of channels.
func (g *Gate) Channels() int { return len(g.channels) }

// LimitChannels keeps the channels within about so many bytes each. Half of them are
// credit, and the rest is for the batch that passes it and the one being filled.
func (g *Gate) LimitChannels(bytes int64) {
	g.ledger.limitChannels(bytes / 2)
}

func (g *Gate) deliver(index int, batch Batch) error {
	c := &g.channels[index]
	if c.Timed && len(batch.Data) < batch.Records*timestampSize {
		return errors.New("a batch is too short for its timestamps")
	}
	defer g.wake()
	g.mu.Lock()
	defer g.mu.Unlock()
	// Progress needs no credit, so it must not pile up on a blocked channel.
	// The first batch is left alone, because the task may be reading it.
	if n := len(c.queue); batch.Records == 0 && batch.Barrier == nil && n > 1 && c.queue[n-1].Barrier == nil {
		c.queue[n-1].Progress = batch.Progress
		return nil
	}
	d := &Delivery{Batch: batch, Inlet: c.Inlet, channel: index}
	if batch.Combined {
		d.Input++
	}
	c.queue = append(c.queue, d)
	if batch.Barrier != nil {
		c.withBarrier = d
	}
	return nil
}

// Next returns the batch to work on, or nil. It passes over a channel that waits for alignment. It also passes over
// a channel's records if wanted refuses them, or if paced is set and the channel has run ahead in event time.
func (g *Gate) Next(now time.Time, paced bool, wanted func(Inlet) bool) *Delivery {
	g.mu.Lock()
	defer g.mu.Unlock()
	var pace eventtime.Pace
	if paced {
		pace = g.time.Pace(now, func(i int) (taken, hasRecords bool) { return wanted(g.channels[i].Inlet), len(g.channels[i].queue) > 0 })
	}
	for range g.channels {
		c := &g.channels[g.turn]
		if len(c.queue) > 0 && !g.aligner.blocked[g.turn] {
			d := c.queue[0]
			if d.Next == d.Records || wanted(c.Inlet) && g.time.MayGoOn(g.turn, pace) {
				return d
			}
		}
		g.turn = (g.turn + 1) % len(g.channels)
	}
	return nil
}

// Restamp replaces the stale timestamps of the records that are not handled yet: see [eventtime.Inputs.Stale].
func (g *Gate) Restamp(d *Delivery, earliestOnTime, stamp int64) {
	if !d.Timed {
		return
	}
	_, times := d.Unpack()
	stale := g.time.Stale(d.channel, earliestOnTime)
	for i := d.Next; i < d.Records; i++ {
		if stale.Contains(times.At(i)) {
			times.set(i, stamp)
		}
	}
}

// Observe tells the gate how long the task took over some records. Credit follows that speed.
func (g *Gate) Observe(records int, took time.Duration) {
	if records > 0 {
		g.ledger.observe(records, took)
	}
}

// Release removes a batch whose records are all handled. If that completes an
// alignment, it returns the barrier.
func (g *Gate) Release(d *Delivery, now time.Time) (*weirpb.Barrier, error) {
	c := &g.channels[d.channel]
	g.mu.Lock()
	c.queue[0] = nil
	c.queue = c.queue[1:]
	if c.withBarrier == d {
		c.withBarrier = nil
	}
	g.inspected = (g.inspected + 1) % len(g.channels)
	inspectedIsEmpty := len(g.channels[g.inspected].queue) == 0
	g.mu.Unlock()
	g.turn = (d.channel + 1) % len(g.channels)

	g.time.Advance(d.channel, d.Progress, now)
	g.ledger.setRoundTrip(d.channel, c.roundTrip.get())
	if renewed, due := g.ledger.consume(d.channel, d.cost(), now); due {
		c.grant(renewed)
	}
	if inspectedIsEmpty {
		g.reclaim(g.inspected, now)
	}
	recycle(d.Data)

	if d.Barrier == nil {
		return nil, nil
	}
	if aligned, err := g.aligner.pass(d.channel, d.Barrier); !aligned {
		return nil, err
	}
	return d.Barrier, nil
}

func (g *Gate) reclaim(channel int, now time.Time) {
	if lowered, due := g.ledger.reclaim(channel, now); due {
		g.channels[channel].grant(lowered)
	}
}

// Aligning reports whether a barrier has passed on some channels but not on all.
func (g *Gate) Aligning() bool { return g.aligner.passed > 0 }

// Overtake completes an alignment early, if the barrier has arrived on every
// channel and only keyed records stand before it. It returns the barrier and
// those batches, in order. They stay queued: the task saves them with its
// state, and still handles them.
func (g *Gate) Overtake() (*weirpb.Barrier, []*Delivery, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.channels {
		if c := &g.channels[i]; !g.aligner.blocked[i] && (!c.Keyed || c.withBarrier == nil) {
			return nil, nil, nil
		}
	}
	var overtaken []*Delivery
	for i := range g.channels {
		c := &g.channels[i]
		if g.aligner.blocked[i] {
			continue
		}
		overtaken = append(overtaken, c.queue[:slices.Index(c.queue, c.withBarrier)+1]...)
		barrier := c.withBarrier.Barrier
		c.withBarrier.Barrier, c.withBarrier = nil, nil
		if aligned, err := g.aligner.pass(i, barrier); aligned || err != nil {
			return barrier, overtaken, err
		}
	}
	panic("network: every channel is blocked, yet the barrier is not aligned")
}
