package loops

import "github.com/weirstream/weir/bench/nexmark/events"

func (l *loop) q3() {
	people, auctions := l.byID()
	for _, a := range auctions {
		if p := people[a.Seller]; p != nil && a.Category == 10 && (p.State == "OR" || p.State == "ID" || p.State == "CA") {
			l.emit(row.Text(p.Name).Text(p.City).Text(p.State).Int(a.ID))
		}
	}
}

// winners returns the first of the highest bids that each auction got while it was open.
func (l *loop) winners() map[*events.Auction]events.Bid {
	_, auctions := l.byID()
	best := map[*events.Auction]events.Bid{}
	for b := range l.bids() {
		if a := auctions[b.Auction]; a != nil && a.Time <= b.Time && b.Time <= a.Expires && b.Price > best[a].Price {
			best[a] = b
		}
	}
	return best
}

func (l *loop) q4() {
	sums, counts := map[int64]int64{}, map[int64]int64{}
	for a, b := range l.winners() {
		sums[a.Category] += b.Price
		counts[a.Category]++
	}
	for category, sum := range sums {
		l.emit(row.Ints(category, sum/counts[category]))
	}
}

func (l *loop) q9() {
	for a, b := range l.winners() {
		l.emit(row.Int(a.ID).Auction(a).Ints(b.Auction, b.Price).Time(b.Time))
	}
}

func (l *loop) q20() {
	_, auctions := l.byID()
	for b := range l.bids() {
		if a := auctions[b.Auction]; a != nil && a.Category == 10 {
			l.emit(row.Bid(&b).Auction(a))
		}
	}
}
