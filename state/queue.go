package state

import (
	"math"
	"math/bits"
)

// A reminder says that a row's timer is not due before a time.
type reminder struct {
	at  int64
	row uint32
}

const reminderBytes = 24 // with a share of the stale ones

// A queue is a priority queue of reminders that sorts them only as their time comes near. The reminders up to a
// time called the bound are in a small heap. The later ones lie unsorted in buckets, chosen by the highest
// hexadecimal digit in which their time differs from the bound. When the heap is empty, the bound rises, and
// the lowest bucket is emptied into the heap or into lower buckets. So most of the work is appending to a
// bucket, whereas one large heap would miss the processor's cache at each step.
type queue struct {
	soon    heap // none is after bound
	bound   uint64
	buckets [64 / digitBits * digits]*chunk // none is before bound
	waiting int                             // in the buckets
	spares  []*chunk
}

// A chunk is a piece of a bucket. A bucket is a linked list of chunks, so it grows with no copying. No chunk in
// a bucket is empty.
type chunk struct {
	next      *chunk
	len       int
	reminders [MaxRun - 2]reminder // so that a chunk is allocated as 4 KiB
}

const (
	digitBits  = 4
	digits     = 1 << digitBits
	keptChunks = 16
)

// rank maps times to unsigned numbers in the same order.
func (r reminder) rank() uint64 { return uint64(r.at) ^ 1<<63 }

func (q *queue) len() int { return len(q.soon) + q.waiting }

func (q *queue) push(r reminder) {
	if r.rank() < q.bound {
		q.soon.push(r)
		if len(q.soon) > max(4*MaxRun, q.waiting) {
			q.lowerBound()
		}
		return
	}
	b := &q.buckets[q.bucketOf(r.rank())]
	c := *b
	if c == nil || c.len == len(c.reminders) {
		c = q.newChunk()
		c.next, *b = *b, c
	}
	c.reminders[c.len] = r
	c.len++
	q.waiting++
}

// bucketOf returns the bucket for a time. Buckets are numbered in order of time: by the place of the differing
// digit, and then by its value. Each bucket of the lowest place holds a single time.
func (q *queue) bucketOf(rank uint64) uint {
	place := uint(bits.Len64(rank^q.bound|1)-1) / digitBits
	return place*digits + uint(rank>>(place*digitBits)%digits)
}

func (q *queue) newChunk() (c *chunk) {
	last := len(q.spares) - 1
	if last < 0 {
		return new(chunk)
	}
	c, q.spares = q.spares[last], q.spares[:last]
	return c
}

// release takes a chunk's reminders off the count, and returns the next chunk.
func (q *queue) release(c *chunk) (next *chunk) {
	q.waiting -= c.len
	next, c.next, c.len = c.next, nil, 0
	if len(q.spares) < keptChunks {
		q.spares = append(q.spares, c)
	}
	return next
}

// lowerBound rebuilds the queue with the bound at its earliest reminder. A few far-off times can raise the
// bound so high that all nearer ones would go to the heap.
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
		switch c := q.buckets[i]; {
		case c == nil:
			i++
		case i >= digits && c.next != nil:
			q.spread(i)
			i = 0
		default:
			for _, r := range c.reminders[:c.len] {
				q.bound, batch = max(q.bound, r.rank()), append(batch, r)
			}
			q.buckets[i] = q.release(c)
			return batch
		}
	}
}

// spread raises the bound to the earliest time in the lowest bucket, i, and so empties it into lower ones.
func (q *queue) spread(i int) {
	first := q.buckets[i]
	least, greatest := uint64(math.MaxUint64), uint64(0)
	for c := first; c != nil; c = c.next {
		for _, r := range c.reminders[:c.len] {
			least, greatest = min(least, r.rank()), max(greatest, r.rank())
		}
	}
	q.buckets[i], q.bound = nil, least
	if least == greatest {
		q.buckets[q.bucketOf(least)] = first
		return
	}
	for c := first; c != nil; c = q.release(c) {
		for _, r := range c.reminders[:c.len] {
			q.push(r)
		}
	}
}

// all yields the reminders in no order.
func (q *queue) all(yield func(reminder) bool) {
	for _, r := range q.soon {
		if !yield(r) {
			return
		}
	}
	for _, c := range q.buckets {
		for ; c != nil; c = c.next {
			for _, r := range c.reminders[:c.len] {
				if !yield(r) {
					return
				}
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
	h, *q = h[:len(h)-1], h[:len(h)-1]
	if len(h) == 0 {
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
