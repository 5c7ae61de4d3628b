package exchange

import (
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/guard"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	combinerSlots = 1024
	// A combiner judges each sample of so many records. If combining them did not pay, it sends the next pauseRecords as they are.
	sampleRecords = 4096
	pauseRecords  = 1 << 19
)

// Part is the accumulator of some records of one key and pane. Checkpoints store those that are in flight.
type Part[K comparable, Acc any] struct {
	Key   K
	Value Acc
}

// Pane is a stretch of event time whose records share an accumulator. They are on time until the watermark reaches Due.
type Pane struct{ Start, End, Due int64 }

// Combining says how the records of a keyed edge become parts. Acc must have no slices, maps or pointers.
type Combining[K comparable, T, Acc any] struct {
	Key       func(T) K
	KeyCodec  *codec.Key[K]
	PartCodec *codec.Codec[Part[K, Acc]]
	PaneOf    func(t int64) Pane
	First     func(T) Acc
	Add       func(Acc, T) Acc
}

// combiner folds the records of a keyed edge into parts before they are sent, so that a hot key costs its subtask little.
//
// Parts travel on the edge's own channels, in batches that are marked as combined. The receiver sees the same as without them:
//
//   - The records of one key and pane keep their order, since they share one slot.
//   - A record goes as it is unless its pane is sure to be open when the part arrives. So only the receiver finds records late.
//   - A record that a function panics on goes as it is, so that the receiver fails on it and names it.
//   - If the receiver fails on a part, the next attempt has no combiner: see package guard.
//   - No part is kept past a barrier, so a combiner has no state.
type combiner[K comparable, T, Acc any] struct {
	Combining[K, T, Acc]
	op      *task.Operator
	outlets []*network.Outlet
	parts   sender[Part[K, Acc]]
	// sendRecord sends a record as it is.
	sendRecord func(T)

	slots []slot[K, Acc]
	// filled lists the slots that hold a part.
	filled []uint16
	pane   Pane
	// holding says that the task will call release. Until then, panes that are due after watermarkLimit stay open.
	holding        bool
	watermarkLimit int64
	// partsWait says that some outlet may have parts that are not sent.
	partsWait bool

	// pause counts down the records that go as they are.
	pause int
	// sampled counts the records of the current sample, and saved those of them that joined each slot's part.
	sampled int
	saved   [combinerSlots]uint16
}

type slot[K comparable, Acc any] struct {
	Part[K, Acc]
	// time is that of the part's first record.
	time, paneStart int64
	group           uint16
	filled          bool
}

// NewCombiner returns a function that sends records along a keyed edge with event time, and combines them while that pays.
// sendRecord is the edge's plain sender.
func NewCombiner[K comparable, T, Acc any](op *task.Operator, edge *plan.Edge, how Combining[K, T, Acc], sendRecord func(T)) func(T) {
	// Only the receiver can tell the records that the job was told to skip.
	skips := guard.New(op, guard.Config[T]{Kind: guard.Pure, Owner: edge.To.Operator}).Catches()
	outlets := op.Outlets(edge.Number)
	if len(outlets) == 1 || skips || op.Suspects.ForbidCombining(edge.To.Id) {
		return sendRecord
	}
	c := &combiner[K, T, Acc]{
		Combining: how, op: op, outlets: outlets, sendRecord: sendRecord, slots: make([]slot[K, Acc], combinerSlots),
		parts: sender[Part[K, Acc]]{op: op, codec: how.PartCodec, flat: how.PartCodec.Flat(), timed: true},
	}
	return func(record T) {
		if c.pause > 0 {
			c.pause--
			sendRecord(record)
			return
		}
		c.take(record)
	}
}

func (c *combiner[K, T, Acc]) take(record T) {
	if !c.staysOpen(c.op.Clock.Record) {
		c.sendWaitingParts()
		c.sendRecord(record)
	} else if evicted, ok := c.add(record); !ok {
		c.sendAll()
		c.sendRecord(record)
	} else if evicted.filled {
		if outlet := c.put(&evicted); outlet.Overdrawn() {
			c.op.WaitUntil(func() bool { return !outlet.Overdrawn() })
		}
	}
	c.sampled++
	if c.sampled == sampleRecords {
		c.judgeSample()
	}
}

// staysOpen finds the pane of a time, and reports whether it is sure to be open when a part that is made now arrives.
func (c *combiner[K, T, Acc]) staysOpen(t int64) bool {
	if t == eventtime.Unstamped {
		return false
	}
	if !c.holding {
		c.holding, c.watermarkLimit = true, c.op.Hold(c.release)
	}
	if t < c.pane.Start || t >= c.pane.End {
		c.pane = c.PaneOf(t)
	}
	return c.pane.Due > c.watermarkLimit
}

// add puts a record into its slot, and returns the other part that was there. If a function panics, nothing changes.
func (c *combiner[K, T, Acc]) add(record T) (evicted slot[K, Acc], ok bool) {
	defer func() {
		if !ok {
			_ = recover() // The receiver reports the panic.
		}
	}()
	key := c.Key(record)
	group := c.KeyCodec.Group(key)
	i := (group ^ keygroup.OfWord(uint64(c.pane.Start))) % combinerSlots
	s := &c.slots[i]
	if s.filled && s.Key == key && s.paneStart == c.pane.Start {
		s.Value = c.Add(s.Value, record)
		c.saved[i]++
		return evicted, true
	}
	first := c.First(record)
	if !s.filled {
		c.filled = append(c.filled, i)
	}
	evicted, *s = *s, slot[K, Acc]{Part[K, Acc]{key, first}, c.op.Clock.Record, c.pane.Start, group, true}
	return evicted, true
}

// judgeSample starts a pause, unless combining has saved most records, or has met a key with much of a subtask's fair share.
func (c *combiner[K, T, Acc]) judgeSample() {
	all, hottest := 0, 0
	for _, saved := range c.saved {
		all, hottest = all+int(saved), max(hottest, int(saved))
	}
	if all < sampleRecords*3/4 && hottest < sampleRecords/min(2*len(c.outlets), 64) {
		c.sendAll()
		c.pause = pauseRecords
	}
	c.sampled, c.saved = 0, [combinerSlots]uint16{}
}

func (c *combiner[K, T, Acc]) release() {
	c.emptySlots()
	c.holding = false
}

func (c *combiner[K, T, Acc]) emptySlots() {
	for _, i := range c.filled {
		c.put(&c.slots[i])
		c.slots[i] = slot[K, Acc]{}
	}
	c.filled = c.filled[:0]
}

// put adds a part to the batch of its key's owner, and returns that outlet. It never waits.
func (c *combiner[K, T, Acc]) put(s *slot[K, Acc]) *network.Outlet {
	outlet := c.outlets[keygroup.Owner(s.group, len(c.outlets))]
	if !outlet.Combined && outlet.Waiting() > 0 {
		c.op.SendNow(outlet)
	}
	outlet.Combined, c.partsWait = true, true
	outlet.Data, outlet.Times = c.parts.pack(outlet.Data, s.Part), outlet.Times.Append(s.time)
	if outlet.Added() {
		c.op.SendNow(outlet)
	}
	return outlet
}

// sendWaitingParts makes the outlets ready for records.
func (c *combiner[K, T, Acc]) sendWaitingParts() {
	if !c.partsWait {
		return
	}
	for _, outlet := range c.outlets {
		if outlet.Combined {
			c.op.SendNow(outlet)
		}
	}
	c.partsWait = false
}

func (c *combiner[K, T, Acc]) sendAll() {
	c.emptySlots()
	c.sendWaitingParts()
}

// pack appends a record to a batch's data.
func (s *sender[T]) pack(dst []byte, record T) []byte {
	if s.flat {
		return codec.AppendFlat(dst, record)
	}
	return s.encode(dst, record)
}
