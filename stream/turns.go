package stream

import (
	"container/heap"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/network"
)

// Splits that will end take turns. Without event time they are read one by one.
//
// With event time, a split that has given no timestamp yet holds the watermark at the very
// start. If there are more splits than can be open, no window could fire until the last was
// opened. So each one that can be reopened is first read only up to its first timestamp, and then
// parked. A parked split holds the watermark at that time, and the earliest is opened next.
const (
	// maxTimedSplits is how many splits that will end are read at once when they have event time.
	maxTimedSplits = 64
	// extraFirstLooks is how many more may be open, to find their first timestamp.
	extraFirstLooks = 8
)

// errParked is what an [Output] returns to a reader whose split must wait for its turn.
var errParked = errors.New("the split waits for its turn")

// parkedSplits is a heap of splits that are not open, with the earliest timestamp first.
type parkedSplits[T, P any] []*split[T, P]

func (p parkedSplits[T, P]) Len() int           { return len(p) }
func (p parkedSplits[T, P]) Less(i, j int) bool { return p[i].latest < p[j].latest }
func (p parkedSplits[T, P]) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }
func (p *parkedSplits[T, P]) Push(sp any)       { *p = append(*p, sp.(*split[T, P])) }

func (p *parkedSplits[T, P]) Pop() any {
	last := (*p)[len(*p)-1]
	*p = slices.Delete(*p, len(*p)-1, len(*p))
	return last
}

// enqueue gives a split that is not open a turn, unless it has finished.
func (r *reading[T, P]) enqueue(sp *split[T, P]) {
	switch {
	case sp.Finished:
	case r.timed && !sp.Endless && sp.latest != network.NoWatermark:
		heap.Push(&r.parked, sp)
	default:
		r.waiting = append(r.waiting, sp)
	}
}

// dequeueForgotten takes away the turns of splits that the source no longer has.
func (r *reading[T, P]) dequeueForgotten() {
	forgotten := func(sp *split[T, P]) bool { return r.splits[splitID{sp.Name, sp.Index}] != sp }
	r.waiting, r.parked = slices.DeleteFunc(r.waiting, forgotten), slices.DeleteFunc(r.parked, forgotten)
	heap.Init(&r.parked)
}

// openSplits starts as many of the splits that wait as may be read at once.
func (r *reading[T, P]) openSplits(now time.Time) {
	for len(r.waiting) > 0 && r.hasRoomFor(r.waiting[0]) {
		r.openSplit(r.waiting[0], now)
		r.waiting = r.waiting[1:]
	}
	for len(r.waiting) == 0 && len(r.parked) > 0 && r.bounded < maxTimedSplits {
		r.openSplit(heap.Pop(&r.parked).(*split[T, P]), now)
	}
}

func (r *reading[T, P]) hasRoomFor(sp *split[T, P]) bool {
	switch {
	case sp.Endless:
		return true
	case !r.timed:
		return r.bounded == 0
	case sp.Reopenable:
		return r.bounded < maxTimedSplits+extraFirstLooks
	}
	return r.bounded < maxTimedSplits
}

func (r *reading[T, P]) openSplit(sp *split[T, P], now time.Time) {
	r.open, sp.taken, sp.advanced = append(r.open, sp), make(chan struct{}, 1), now
	if !sp.Endless {
		r.bounded++
	}
	r.s.Go(func(ctx context.Context) error { return r.read(ctx, sp) })
}

// closeSplit is called when a split's reader has returned.
func (r *reading[T, P]) closeSplit(sp *split[T, P], parked bool) {
	r.open = slices.DeleteFunc(r.open, func(other *split[T, P]) bool { return other == sp })
	if !sp.Endless {
		r.bounded--
	}
	if parked {
		r.enqueue(sp)
	} else {
		r.finish(sp)
	}
}

// firstLook reports whether a split is being read only to find its first timestamp.
func (r *reading[T, P]) firstLook(sp *split[T, P]) bool {
	return sp.latest == network.NoWatermark && r.timed && sp.Reopenable && !sp.Endless &&
		(len(r.waiting) > 0 || len(r.parked) > 0 || r.bounded > maxTimedSplits)
}

// mustPark reports whether a split whose first look is over must leave its place to another.
func (r *reading[T, P]) mustPark(sp *split[T, P]) bool {
	return sp.latest != network.NoWatermark &&
		(len(r.waiting) > 0 || r.bounded > maxTimedSplits || len(r.parked) > 0 && r.parked[0].latest < sp.latest)
}
