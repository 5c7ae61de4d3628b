package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

var errShort = errors.New("the data ends too soon")

// A reader takes stored values apart. It keeps its first error, and after that reads zeros.
type reader struct {
	src   []byte
	pos   int
	err   error
	depth int

	// unclaimed is how many bytes of src are not yet owed to the elements of a
	// slice, map or pointer. Elements are claimed before they are allocated, so
	// nested lengths cannot each lay claim to the same input.
	unclaimed int

	exact bool // whether JSON that is rendered from src must parse back to the same bytes

	batch  bool
	shared string // a copy of src, made for the first string
	spare  []byte // where the next byte slices go
	slabs  []slab // where the next other slices go
}

// smallValue is the most bytes of a single value whose strings share one allocation.
const smallValue = 2 << 10

func newReader(src []byte) reader { return reader{src: src, unclaimed: len(src)} }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = fmt.Errorf("at byte %d of %d: %w", r.pos, len(r.src), err)
	}
	r.pos, r.unclaimed = len(r.src), 0
}

func (r *reader) left() int { return len(r.src) - r.pos }

// finish returns the first error, or one for input that was not read.
func (r *reader) finish() error {
	if r.pos < len(r.src) {
		r.fail(errors.New("the data goes on after the value"))
	}
	return r.err
}

// take returns the next n bytes without copying them, or nil.
func (r *reader) take(n uint64) []byte {
	if n > uint64(r.left()) {
		r.fail(errShort)
		return nil
	}
	start := r.pos
	r.pos += int(n)
	return r.src[start:r.pos:r.pos]
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// upTo reads a byte that is no greater than limit.
func (r *reader) upTo(limit byte) byte {
	b := r.byte()
	if b > limit {
		r.fail(fmt.Errorf("found %d where at most %d belongs", b, limit))
		return 0
	}
	return b
}

func (r *reader) bool() bool { return r.upTo(1) == 1 }

func (r *reader) uvarint() uint64 {
	if b := r.src[r.pos:]; len(b) >= 2 {
		if b[0] < 0x80 {
			r.pos++
			return uint64(b[0])
		} else if b[1] < 0x80 {
			r.pos += 2
			return uint64(b[0]&0x7f) | uint64(b[1])<<7
		}
	}
	u, n := binary.Uvarint(r.src[r.pos:])
	switch {
	case n == 0:
		r.fail(errShort)
	case n < 0:
		r.fail(errors.New("a number is longer than 64 bits"))
	default:
		r.pos += n
	}
	return u
}

func (r *reader) varint() int64 {
	u := r.uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

func (r *reader) int(k kind) int64 { return r.fitInt(r.varint(), k) }

func (r *reader) uint(k kind) uint64 {
	if k == kindUint8 {
		return uint64(r.byte())
	}
	return r.fitUint(r.uvarint(), k)
}

func (r *reader) fitInt(i int64, k kind) int64 {
	if spare := 64 - k.bits(); i<<spare>>spare != i {
		r.fail(fmt.Errorf("%d does not fit in %s", i, k))
		return 0
	}
	return i
}

func (r *reader) fitUint(u uint64, k kind) uint64 {
	if u>>k.bits() != 0 {
		r.fail(fmt.Errorf("%d does not fit in %s", u, k))
		return 0
	}
	return u
}

func (r *reader) float32() float32 {
	if b := r.take(4); b != nil {
		return math.Float32frombits(binary.LittleEndian.Uint32(b))
	}
	return 0
}

func (r *reader) float64() float64 {
	b := r.src[r.pos:]
	if len(b) < 8 {
		r.fail(errShort)
		return 0
	}
	r.pos += 8
	return math.Float64frombits(binary.LittleEndian.Uint64(b))
}

// counted reads a length and that many bytes, without copying them.
func (r *reader) counted() []byte { return r.take(r.uvarint()) }

// optional reads a length plus one and that many bytes, without copying them, or a zero for none.
func (r *reader) optional() (data []byte, present bool) {
	if n := r.uvarint(); n > 0 {
		data = r.take(n - 1)
	}
	return data, data != nil
}

// keep copies bytes of src. In a batch, small copies share an allocation, and none has room to grow into the next.
func (r *reader) keep(b []byte) []byte {
	if len(b) > len(r.spare) {
		size := len(b)
		if r.batch && size < 1<<10 {
			size = min(size+r.left(), 16<<10)
		}
		r.spare = make([]byte, size)
	}
	kept := r.spare[:len(b):len(b)]
	r.spare = r.spare[copy(kept, b):]
	return kept
}

func (r *reader) string() string {
	if all, pos := r.shared, r.pos; pos < len(all) && all[pos] < 0x80 {
		if end := pos + 1 + int(all[pos]); end <= len(all) {
			r.pos = end
			return all[pos+1 : end]
		}
	}
	b := r.counted()
	if len(b) == 0 || !r.batch && len(r.src) > smallValue {
		return string(b)
	}
	if r.shared == "" {
		r.shared = string(r.src)
	}
	return r.shared[r.pos-len(b) : r.pos]
}

// strings reads a batch of shared strings, with a short cut for lengths of one byte.
func (r *reader) strings(into []string) {
	r.shared = string(r.src)
	all, pos := r.shared, r.pos
	for i := range into {
		if pos < len(all) && all[pos] < 0x80 {
			if end := pos + 1 + int(all[pos]); end <= len(all) {
				into[i], pos = all[pos+1:end], end
				continue
			}
		}
		r.pos = pos
		into[i] = r.string()
		pos = r.pos
	}
	r.pos = pos
}

// enter reads the head of a pointer, slice or map: how many elements follow, or that it is nil.
// Unless it is nil, the caller reads the elements and calls leave.
func (r *reader) enter(s *shape) (n int, present bool) {
	var head uint64
	if s.Kind == kindPointer {
		head = 2 * uint64(r.upTo(1))
	} else {
		head = r.uvarint()
	}
	if head == 0 {
		return 0, false
	}
	each := s.Elem.least
	if s.Kind == kindMap {
		each += s.Key.least
	}
	switch {
	case head-1 > uint64(min(r.unclaimed, r.left())/each):
		r.fail(errShort)
	case r.depth == maxDepth:
		r.fail(errTooDeep)
	default:
		n = int(head - 1)
		r.unclaimed -= n * each
		r.depth++
		return n, true
	}
	return 0, false
}

func (r *reader) leave() { r.depth-- }
