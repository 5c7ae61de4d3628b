package eventtime

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

const (
	// maxTimedSplits is how many splits that will end are read at once when they have event time.
	maxTimedSplits = 64
	// extraFirstLooks is how many more may be open, only to find their first timestamp.
	extraFirstLooks = 8
)

// turns decides which splits are open. Endless splits always are. Those that will end take
// turns: one at a time without event time, and up to maxTimedSplits at a time with it.
//
// A split that has given no timestamp yet holds the watermark at the very start. If there are more splits than
// can be open, no window could fire until the last was opened. So each split that can be reopened first gets a
// first look: it is read up to its first timestamp, and then parked. A parked split holds the watermark only
// at that timestamp, and the earliest one is opened next.
type turns struct {
	timed bool
	// waiting holds the splits to open next, in order. The parked ones come after them.
	waiting []*Split
	parked  parkedSplits
	open    []*Split
	// bounded counts the open splits that are not endless.
	bounded int
}

// enqueue gives a turn to a split that is not open, unless it has finished.
func (t *turns) enqueue(sp *Split) {
	switch {
	case sp.Finished:
	case t.timed && !sp.Endless && sp.Latest != NoWatermark:
		heap.Push(&t.parked, sp)
	default:
		t.waiting = append(t.waiting, sp)
	}
}

// dequeue takes away the turns of the splits that gone is true of.
func (t *turns) dequeue(gone func(*Split) bool) {
	t.waiting, t.parked = slices.DeleteFunc(t.waiting, gone), slices.DeleteFunc(t.parked, gone)
	heap.Init(&t.parked)
}

// putEndlessFirst keeps an endless split from waiting behind one that has no room.
func (t *turns) putEndlessFirst() {
	rank := func(sp *Split) int {
		if sp.Endless {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(t.waiting, func(a, b *Split) int { return cmp.Compare(rank(a), rank(b)) })
}

// queued returns the number of splits that are waiting or parked.
func (t *turns) queued() int { return len(t.waiting) + len(t.parked) }

func (t *turns) hasRoomFor(sp *Split) bool {
	switch {
	case sp.Endless:
		return true
	case !t.timed:
		return t.bounded == 0
	case sp.Reopenable:
		return t.bounded < maxTimedSplits+extraFirstLooks
	}
	return t.bounded < maxTimedSplits
}

// Unfinished returns the number of splits that are open, and of those that wait for a turn.
func (s *Source) Unfinished() (open, queued int) { return len(s.turns.open), s.turns.queued() }

// OpenNext returns a split that is open from now on, and whose reader must be started. It returns nil if none has a turn.
func (s *Source) OpenNext(now time.Time) *Split {
	var sp *Split
	switch t := &s.turns; {
	case len(t.waiting) > 0 && t.hasRoomFor(t.waiting[0]):
		sp, t.waiting = t.waiting[0], t.waiting[1:]
	case len(t.waiting) == 0 && len(t.parked) > 0 && t.bounded < maxTimedSplits:
		sp = heap.Pop(&t.parked).(*Split)
	default:
		return nil
	}
	s.turns.open, sp.advancedAt = append(s.turns.open, sp), now
	if !sp.Endless {
		s.turns.bounded++
	}
	return sp
}

// Closed notes that a split's reader has returned: at the split's end, or because it was told to park.
func (s *Source) Closed(sp *Split, parked bool) {
	s.turns.open = slices.DeleteFunc(s.turns.open, func(other *Split) bool { return other == sp })
	if !sp.Endless {
		s.turns.bounded--
	}
	if parked {
		s.turns.enqueue(sp)
	} else {
		s.finish(sp)
	}
}

// StepAside lets an open split stay open without using up a turn.
func (s *Source) StepAside(sp *Split) {
	if !sp.Endless {
		sp.Endless = true
		s.turns.bounded--
	}
}

// OnFirstLook reports whether a split is being read only to find its first timestamp.
func (s *Source) OnFirstLook(sp *Split) bool {
	return sp.Latest == NoWatermark && s.timed && sp.Reopenable && !sp.Endless && (s.turns.queued() > 0 || s.turns.bounded > maxTimedSplits)
}

// MustPark reports whether a split's first look is over, and it must leave its place to another.
func (s *Source) MustPark(sp *Split) bool {
	t := &s.turns
	return sp.Latest != NoWatermark && (len(t.waiting) > 0 || t.bounded > maxTimedSplits || len(t.parked) > 0 && t.parked[0].Latest < sp.Latest)
}

// parkedSplits is a heap with the earliest timestamp first.
type parkedSplits []*Split

func (p parkedSplits) Len() int           { return len(p) }
func (p parkedSplits) Less(i, j int) bool { return p[i].Latest < p[j].Latest }
func (p parkedSplits) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }
func (p *parkedSplits) Push(sp any)       { *p = append(*p, sp.(*Split)) }

func (p *parkedSplits) Pop() any {
	last := (*p)[len(*p)-1]
	*p = slices.Delete(*p, len(*p)-1, len(*p))
	return last
}
