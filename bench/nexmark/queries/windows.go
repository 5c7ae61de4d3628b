package queries

import (
	"slices"
	"time"

	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/stream"
)

const window = 10 * time.Second

// bidCount is the number of bids in a window, of an auction or a bidder.
type bidCount = stream.Window[int64, int64]

func countBids(s site, key func(events.Bid) int64, windows stream.Windows) stream.Stream[bidCount] {
	keys := fromBids(s, func(b events.Bid, emit func(int64)) { emit(key(b)) })
	return stream.SumWindows(stream.KeyBy(keys, itself).Window(windows).DropLate(), "count", func(int64) int64 { return 1 })
}

type hotItem struct{ Auction, Bids int64 }

// q5 finds the auctions with the most bids in the last 10 seconds, every 2.
func q5(s site) stream.Stream[hotItem] {
	const slide = 2 * time.Second
	counts := countBids(s.timed(), func(b events.Bid) int64 { return b.Auction }, stream.Sliding(window, slide))
	items := stream.Map(counts, func(c bidCount) hotItem { return hotItem{c.Key, c.Value} })
	hottest := stream.AggregateWindows(stream.Whole(items).Window(stream.Tumbling(slide)).DropLate(), "hottest", func(top []hotItem, item hotItem) []hotItem {
		switch {
		case len(top) == 0 || item.Bids > top[0].Bids:
			return []hotItem{item}
		case item.Bids == top[0].Bids:
			return append(top, item)
		}
		return top
	}, nil)
	return stream.FlatMap(hottest, func(w stream.Window[struct{}, []hotItem], emit func(hotItem)) {
		for _, item := range w.Value {
			emit(item)
		}
	})
}

// q7 finds the highest bids of every 10 seconds. As the SQL does, it joins all bids with each window's highest price.
func q7(s site) stream.Stream[stream.Pair[int64, briefBid]] {
	bids := q0(s.timed())
	prices := stream.Whole(stream.Map(bids, func(b briefBid) int64 { return b.Price }))
	windows := stream.ReduceWindows(prices.Window(stream.Tumbling(window)).DropLate(), "highest", func(a, b int64) int64 { return max(a, b) })
	highest := stream.Map(windows, func(w stream.Window[struct{}, int64]) int64 { return w.Value })
	// A window's result has the time of its last microsecond, and the SQL matches bids from its start to its end.
	return stream.Join(stream.KeyBy(highest, itself), stream.KeyBy(bids, func(b briefBid) int64 { return b.Price })).
		DropLate().Within("bids", time.Microsecond-window, time.Microsecond)
}

type member struct {
	ID   int64
	Name string
}

type newSeller struct {
	member
	Since time.Time
}

// q8 finds the people who joined and opened an auction in the same 10 seconds.
func q8(s site) stream.Stream[newSeller] {
	members, sellers := split(s.timed(), func(e events.Event, left func(member), right func(int64)) {
		if e.Person != nil {
			left(member{e.Person.ID, e.Person.Name})
		} else if e.Auction != nil {
			right(e.Auction.Seller)
		}
	})
	both := stream.Join(stream.KeyBy(members, func(m member) int64 { return m.ID }), stream.KeyBy(sellers, itself)).DropLate()
	return stream.CoGroup(both, "new-sellers", stream.Tumbling(window), func(w stream.Window[int64, stream.Sides[member, int64]], emit func(newSeller)) error {
		var distinct []member
		for range w.Value.Right {
			for m := range w.Value.Left {
				if !slices.Contains(distinct, m) {
					distinct = append(distinct, m)
					emit(newSeller{m, w.Start})
				}
			}
			break // One auction is enough.
		}
		return nil
	})
}

func bidderOf(b events.Bid) int64 { return b.Bidder }

// q11 counts each bidder's bids until a pause of more than 10 seconds.
func q11(s site) stream.Stream[bidCount] {
	return countBids(s.timed(), bidderOf, stream.Sessions(window))
}

// q12 counts each bidder's bids in every 10 seconds of the wall clock.
func q12(s site) stream.Stream[bidCount] {
	return countBids(s, bidderOf, stream.Tumbling(window).ByWallClock())
}
