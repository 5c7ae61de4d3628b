package state

import (
	"bytes"

	"github.com/weirstream/weir/internal/codec"
)

// A packed is a value that is not flat, in a cell or in a map's entry. It is encoded, unless it is open.
type packed struct {
	bytes []byte
	open  *openValue
}

// An openValue is a value that Update has left decoded, so that the next Update can change it in place. An image
// encodes it on its own goroutine. So while an image may share it, Update opens a copy.
type openValue struct {
	content interface {
		encode(dst []byte) ([]byte, error)
	}
	// serial tells the value from all others that its opener has opened.
	serial uint64
	// epoch is that of the last change.
	epoch stamp
	// weight is the estimate of its memory that the table counts.
	weight int
	// size is the length of its encoding when that was last seen, and updates counts the changes since then.
	size, updates int
	// spills is the table's count of spills when the value joined the queue, or -1 before that.
	spills int
}

// decoded is an open value with its content.
type decoded[T any] struct {
	openValue
	codec *codec.Codec[T]
	value T
}

func (d *decoded[T]) encode(dst []byte) ([]byte, error) { return d.codec.Append(dst, &d.value) }

var packedForm = form[packed]{
	encode: func(dst []byte, p *packed) ([]byte, error) {
		if p.open != nil {
			return p.open.content.encode(dst)
		}
		return append(dst, p.bytes...), nil
	},
	decode: func(src []byte, p *packed) error {
		*p = packed{bytes: bytes.Clone(src)}
		return nil
	},
	outside: func(p *packed) int {
		if p.open != nil {
			return p.open.weight
		}
		return cap(p.bytes)
	},
	touchOutside: func(p *packed) uint64 {
		if p.open != nil {
			return uint64(p.open.weight)
		}
		return touchBytes(p.bytes)
	},
}

const (
	// A decoded value is taken to be decodedFactor times as large as its encoding.
	decodedFactor = 3
	// heapOpenSpan is how much intake a value stays open for on the heap backend. In a cache it is the budget
	// divided by cacheOpenDivisor.
	heapOpenSpan     = 64 << 20
	cacheOpenDivisor = 4
	// Each update counts as updateIntake bytes, so that values close although no records come.
	updateIntake = 16
	// At most one update in leastSampleGap is followed by an encoding, to see how fast the values grow.
	leastSampleGap = 61
)

// Received tells the table that a batch of so many bytes has come. A string in an open value keeps its whole batch
// in memory.
func (t *Table) Received(bytes int) { t.intake += int64(bytes) }

// An opener updates the values of a handle in place.
//
// Nothing counts the memory that an open value gains, or the batches that it keeps. But both stay below the table's
// intake since the value was opened. So the opener closes each value, which encodes it again, after a fixed span
// of intake.
type opener[T any] struct {
	coder[T]
	// inPlace is false for a type that must be encoded after each change, and on the task's goroutine.
	inPlace bool
	// locate returns the value at a place, ready for a write that is no change, or nil if there is none.
	locate func(row uint32, k mapKey) *packed

	// queue holds the open values, oldest first. Its rows are valid while the table's count of spills is spills.
	queue       []opening
	spills      int
	untilSample int
	opened      uint64
}

// An opening names its value by serial number, so that the queue keeps no value alive that has been replaced.
type opening struct {
	serial uint64
	row    uint32
	key    mapKey
	intake int64
}

func newOpener[T any](c *codec.Codec[T], d *declaration, locate func(uint32, mapKey) *packed) opener[T] {
	return opener[T]{coder: coder[T]{codec: c, state: d}, inPlace: c.Transparent(), locate: locate}
}

// copyOf returns a copy of an open value that shares no mutable memory with it.
func (o *opener[T]) copyOf(open *openValue) T {
	value := &open.content.(*decoded[T]).value
	if o.codec.Plain() {
		return *value
	}
	return o.decodeImmutable(o.encode(*value))
}

// update changes old, which is zero if there is no value. The caller must store the result, and then call stored.
func (o *opener[T]) update(old packed, change func(*T)) packed {
	t, open := o.state.t, old.open
	if open == nil || open.epoch != t.epoch && t.shared() {
		open = o.openCopy(old)
	}
	open.epoch = t.epoch
	change(&open.content.(*decoded[T]).value)
	open.updates++
	t.intake += updateIntake
	o.untilSample--
	if o.untilSample < 0 {
		o.sampleGrowth(open)
	}
	return packed{open: open}
}

func (o *opener[T]) openCopy(old packed) *openValue {
	o.opened++
	d := &decoded[T]{openValue: openValue{serial: o.opened}, codec: o.codec}
	switch {
	case old.open != nil:
		d.value, d.size = o.copyOf(old.open), old.open.size
	case old.bytes != nil:
		d.value, d.size = o.decode(old.bytes), len(old.bytes)
	}
	d.content, d.weight, d.spills = d, sizeOf[decoded[T]]()+sizeOf[opening]()+decodedFactor*d.size, -1
	return &d.openValue
}

// sampleGrowth adds to the intake what the coming updates will add to the values, if they are like those of open.
// The gap to the next sample grows with the value, so that sampling costs little for each update.
func (o *opener[T]) sampleGrowth(open *openValue) {
	size := len(o.encode(open.content.(*decoded[T]).value))
	o.untilSample = max(leastSampleGap, min(size/64, open.updates))
	o.state.t.intake += int64(max(size-open.size, 0)/open.updates) * int64(o.untilSample)
	open.size, open.updates = size, 0
}

// stored notes that the current key has an open value under k, and closes the values whose span is over.
func (o *opener[T]) stored(open *openValue, k mapKey) {
	t := o.state.t
	if o.spills != t.spills {
		o.queue, o.spills = nil, t.spills
	}
	if open.spills != t.spills {
		open.spills = t.spills
		o.queue = append(o.queue, opening{open.serial, t.row, k.clone(), t.intake})
	}
	span := int64(heapOpenSpan)
	if t.store != nil {
		span = int64(t.budget / cacheOpenDivisor)
	}
	for len(o.queue) > 0 && t.intake-o.queue[0].intake > span {
		o.close(o.queue[0])
		o.queue[0] = opening{}
		o.queue = o.queue[1:]
	}
}

// close encodes a value, unless it has been replaced or removed.
func (o *opener[T]) close(at opening) {
	if p := o.locate(at.row, at.key); p != nil && p.open != nil && p.open.serial == at.serial {
		open := p.open
		*p = packed{bytes: o.encode(open.content.(*decoded[T]).value)}
		o.state.t.bytes += cap(p.bytes) - open.weight
	}
}
