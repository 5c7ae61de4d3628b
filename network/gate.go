package network

import (
	"errors"
	"slices"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Inlet describes one channel of a gate.
type Inlet struct {
	// Input is the operator's input that the channel feeds.
	Input int
	// Timed says that the records have timestamps. Only then does the watermark count.
	Timed bool
	// Keyed says that the records can be routed again by key, so that a barrier may overtake them.
	Keyed bool
	// Broadcast says that the records update a broadcast table.
	Broadcast bool
}

// Gate is the receiving end of all the channels into one subtask. Batches are
// delivered from any goroutine; only the subtask's own calls the exported methods.
type Gate struct {
	wake func()

	mu       sync.Mutex // guards each channel's queue and arrived
	channels []channel

	aligner aligner
	ledger  ledger
	turn    int
	// origins is where Progress adds up the channels of each origin.
	origins []origin
}

type channel struct {
	Inlet
	Lineage
	queue   []*Delivery
	arrived *Delivery // the queued batch that carries a barrier
	grant   func(grant)

	progress Progress
	advanced time.Time // when the watermark last moved
	closing  bool      // whether it has ever been Closing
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
	g := &Gate{wake: wake, aligner: newAligner(len(inlets)), ledger: newLedger(len(inlets)), origins: make([]origin, 1)}
	for _, inlet := range inlets {
		g.channels = append(g.channels, channel{Inlet: inlet, progress: Start(), advanced: time.Now()})
	}
	return g
}

// Channels returns the number of channels.
func (g *Gate) Channels() int { return len(g.channels) }

// LimitChannels keeps each channel within about so many bytes. Half of them are
// credit, and the rest is for the batch that passes it and the one being filled.
func (g *Gate) LimitChannels(bytes int64) {
	g.ledger.bytes = min(g.ledger.bytes, max(bytes/2, scarceChannelBytes))
}

// SetLineages gives each channel its lineage, in order. Without it, none follows another.
func (g *Gate) SetLineages(lineages []Lineage) {
	count := 1
	for i := range g.channels {
		g.channels[i].Lineage, count = lineages[i], max(count, lineages[i].Origin+1)
	}
	g.origins = make([]origin, count)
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
	c.queue = append(c.queue, d)
	if batch.Barrier != nil {
		c.arrived = d
	}
	return nil
}

// Next returns the batch to work on, or nil. Channels take turns, but one is
// passed over while it waits for alignment, or if it has records and wanted
// refuses them, or if paced is set and it has run ahead in event time.
func (g *Gate) Next(now time.Time, paced bool, wanted func(Inlet) bool) *Delivery {
	g.mu.Lock()
	defer g.mu.Unlock()
	var pace Pace
	for i := range g.channels {
		if c := &g.channels[i]; paced && c.Timed && wanted(c.Inlet) {
			pace.Show(c.progress, len(c.queue) > 0, now.Sub(c.advanced))
		}
	}
	for range g.channels {
		c := &g.channels[g.turn]
		if len(c.queue) > 0 && !g.aligner.blocked[g.turn] {
			d := c.queue[0]
			if d.Next == d.Records || wanted(c.Inlet) && (!c.Timed || pace.Allows(c.progress.Watermark) || Live(c.progress.Watermark, now)) {
				return d
			}
		}
		g.turn = (g.turn + 1) % len(g.channels)
	}
	return nil
}

// Restamp gives a stamp to the records whose sender could not know how far time has gone on
// without it: those that are [Unstamped], and those of a closing channel from before earliest.
// A record that is behind the sender's own watermark was stamped so on purpose, and stays.
func (g *Gate) Restamp(d *Delivery, earliest, stamp int64) {
	c := &g.channels[d.channel]
	if !c.Timed {
		return
	}
	_, times := d.Unpack()
	for i := d.Next; i < d.Records; i++ {
		if at := times.At(i); at == Unstamped || c.closing && c.progress.Watermark <= at && at < earliest {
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
	if c.arrived == d {
		c.arrived = nil
	}
	g.mu.Unlock()
	g.turn = (d.channel + 1) % len(g.channels)

	if d.Progress.Watermark > c.progress.Watermark {
		c.advanced = now
	}
	c.progress, c.closing = d.Progress, c.closing || d.Progress.Activity == Closing
	if renewed, due := g.ledger.consume(d.channel, d.cost()); due {
		c.grant(renewed)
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

// Timed reports whether any channel has event time.
func (g *Gate) Timed() bool {
	for i := range g.channels {
		if g.channels[i].Timed {
			return true
		}
	}
	return false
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
		if c := &g.channels[i]; !g.aligner.blocked[i] && (!c.Keyed || c.arrived == nil) {
			return nil, nil, nil
		}
	}
	var overtaken []*Delivery
	for i := range g.channels {
		c := &g.channels[i]
		if g.aligner.blocked[i] {
			continue
		}
		overtaken = append(overtaken, c.queue[:slices.Index(c.queue, c.arrived)+1]...)
		barrier := c.arrived.Barrier
		c.arrived.Barrier, c.arrived = nil, nil
		if aligned, err := g.aligner.pass(i, barrier); aligned || err != nil {
			return barrier, overtaken, err
		}
	}
	panic("network: every channel is blocked, yet the barrier is not aligned")
}

// Progress returns how far the chosen channels have come together.
func (g *Gate) Progress(chosen func(Inlet) bool) Progress {
	for i := range g.origins {
		g.origins[i] = origin{Nothing(), Nothing()}
	}
	for i := range g.channels {
		if c := &g.channels[i]; chosen(c.Inlet) {
			g.origins[c.Origin].add(c.progress, c.Follows)
		}
	}
	merged := Nothing()
	for _, o := range g.origins {
		merged = merged.Merge(o.progress())
	}
	return merged
}
