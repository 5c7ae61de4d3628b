package state

import "math/bits"

// A reminder says that a row's timer is not due before a time.
type reminder struct {
	at  int64
	row uint32
}

const reminderBytes = 24 // with the room that a growing slice leaves

// A queue orders reminders only as they come near. The earliest few are in a
// heap. The others lie in buckets, by the highest bit in which their time differs
// from the bound between the two, and move to lower buckets as the bound rises.
// So most of the work is appending, where one large heap would miss the cache.
type queue struct {
	soon    heap // none is after bound
	bound   uint64
	buckets [65][]reminder // none is before bound
	waiting int            // in the buckets
}

// keptBucket limits the capacity that an emptied bucket keeps.
const keptBucket = 16 << 10

// rank maps times to unsigned numbers in the same order.
func (r reminder) rank() uint64 { return uint64(r.at) ^ 1<<63 }

func (q *queue) len() int { return len(q.soon) + q.waiting }

func (q *queue) push(r reminder) {
	if r.rank() < q.bound {
		if q.soon.push(r); len(q.soon) > max(4*MaxRun, q.waiting) {
			q.lowerBound()
		}
		return
	}
	b := &q.buckets[bits.Len64(r.rank()^q.bound)]
	*b = append(*b, r)
	q.waiting++
}

// lowerBound undoes the work of a few far-off times, which would leave all nearer ones to the heap.
func (q *queue) lowerBound() {
	old := *q
	*q = queue{bound: old.soon[0].rank()}
	for r := range old.all {
		q.push(r)
	}
}

// take moves up to MaxRun of the earliest reminders out of the buckets, and raises the bound to the latest of them.
func (q *queue) take(batch []reminder) []reminder {
	for i := 0; ; {
		switch b := q.buckets[i]; {
		case len(b) == 0:
			i++
		case i > 0 && len(b) > MaxRun:
			q.spread(i)
			i = 0
		default:
			rest := max(len(b)-MaxRun, 0)
			for _, r := range b[rest:] {
				q.bound = max(q.bound, r.rank())
			}
			q.shorten(i, rest)
			return append(batch, b[rest:]...)
		}
	}
}

// spread raises the bound to the earliest time in the lowest bucket, i, and so empties it into lower ones.
func (q *queue) spread(i int) {
	b := q.buckets[i]
	q.shorten(i, 0)
	q.bound = b[0].rank()
	for _, r := range b {
		q.bound = min(q.bound, r.rank())
	}
	for _, r := range b {
		q.push(r)
	}
}

func (q *queue) shorten(i, n int) {
	b := &q.buckets[i]
	q.waiting -= len(*b) - n
	if *b = (*b)[:n]; n == 0 && cap(*b) > keptBucket {
		*b = nil
	}
}

// all yields the reminders in no order.
func (q *queue) all(yield func(reminder) bool) {
	for _, b := range append(q.buckets[:], q.soon) {
		for _, r := range b {
			if !yield(r) {
				return
			}
		}
	}
}

// heap has the earliest reminder first. Four children share a cache line.
type heap []reminder

func (q *heap) push(r reminder) {
	h := append(*q, r)
	i := len(h) - 1
	for ; i > 0 && r.at < h[(i-1)/4].at; i = (i - 1) / 4 {
		h[i] = h[(i-1)/4]
	}
	h[i], *q = r, h
}

func (q *heap) pop() {
	h := *q
	r, i := h[len(h)-1], 0
	if h, *q = h[:len(h)-1], h[:len(h)-1]; len(h) == 0 {
		return
	}
	for first := 1; first < len(h); first = 4*i + 1 {
		least, at := first, h[first].at
		for j := first + 1; j < min(first+4, len(h)); j++ {
			if h[j].at < at {
				least, at = j, h[j].at
			}
		}
		if at >= r.at {
			break
		}
		h[i], i = h[least], least
	}
	h[i] = r
}
