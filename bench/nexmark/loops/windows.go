package loops

import (
	"maps"
	"slices"

	"github.com/weirstream/weir/bench/nexmark/events"
)

const window = 10 * second

func (l *loop) q5() {
	const slide = 2 * second
	slides := map[events.Millis]map[int64]int64{}
	for b := range l.bids() {
		start := b.Time / slide * slide
		if slides[start] == nil {
			slides[start] = map[int64]int64{}
		}
		slides[start][b.Auction]++
	}
	windows := map[events.Millis]map[int64]int64{}
	for start, counts := range slides {
		for end := start + slide; end <= start+window; end += slide {
			if windows[end] == nil {
				windows[end] = map[int64]int64{}
			}
			for auction, n := range counts {
				windows[end][auction] += n
			}
		}
	}
	for _, counts := range windows {
		most := slices.Max(slices.Collect(maps.Values(counts)))
		for auction, n := range counts {
			if n == most {
				l.emit(row.Ints(auction, n))
			}
		}
	}
}

// q7 also matches a bid with the window that ends at the bid's very time, as the SQL does.
func (l *loop) q7() {
	highest := map[events.Millis]int64{}
	for b := range l.bids() {
		start := b.Time / window * window
		highest[start] = max(highest[start], b.Price)
	}
	for b := range l.bids() {
		for start := b.Time / window * window; start+window >= b.Time; start -= window {
			if b.Price == highest[start] {
				l.emit(brief(b))
			}
		}
	}
}

func (l *loop) q8() {
	people, auctions := l.byID()
	for _, a := range auctions {
		if p := people[a.Seller]; p != nil && p.Time/window == a.Time/window {
			l.emit(row.Int(p.ID).Text(p.Name).Time(p.Time / window * window))
			delete(people, p.ID)
		}
	}
}

func (l *loop) q11() {
	type session struct {
		bids       int64
		start, end events.Millis
	}
	open := map[int64]*session{}
	emit := func(bidder int64, s *session) { l.emit(row.Ints(bidder, s.bids).Time(s.start).Time(s.end)) }
	for b := range l.bids() {
		s := open[b.Bidder]
		if s != nil && b.Time > s.end {
			emit(b.Bidder, s)
			s = nil
		}
		if s == nil {
			s = &session{start: b.Time}
			open[b.Bidder] = s
		}
		s.bids, s.end = s.bids+1, b.Time+window
	}
	for bidder, s := range open {
		emit(bidder, s)
	}
}

// q12's windows depend on the wall clock. What can be checked is that each bid is counted once, for its bidder.
func (l *loop) q12() {
	for b := range l.bids() {
		l.emit(row.Int(b.Bidder))
	}
}
