package queries

import (
	"cmp"

	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/stream"
)

// The SQL of these joins puts no bound on how late a match may come, so both engines keep both sides for ever.

type sale struct{ Auction, Seller int64 }

type resident struct {
	ID                int64
	Name, City, State string
}

// q3 finds who sells in category 10 from Oregon, Idaho or California.
func q3(s site) stream.Stream[stream.Pair[sale, resident]] {
	sales, residents := split(s, func(e events.Event, left func(sale), right func(resident)) {
		if a := e.Auction; a != nil && a.Category == 10 {
			left(sale{a.ID, a.Seller})
		}
		if p := e.Person; p != nil && (p.State == "OR" || p.State == "ID" || p.State == "CA") {
			right(resident{p.ID, p.Name, p.City, p.State})
		}
	})
	bySeller := stream.KeyBy(sales, func(s sale) int64 { return s.Seller })
	return stream.Join(bySeller, stream.KeyBy(residents, func(r resident) int64 { return r.ID })).Inner("sellers", stream.KeepForever())
}

type lot struct{ ID, Category int64 }

type openLot struct {
	Lot           lot
	Time, Expires events.Millis
}

type timedOffer struct {
	Auction, Price int64
	Time           events.Millis
}

type lotPrice struct {
	Lot   lot
	Price int64
}

// average is a sum of prices and how many they are, or a change to those.
type average struct{ Category, Sum, Count int64 }

// q4 keeps the average of the winning prices in each category.
func q4(s site) stream.Stream[average] {
	lots, offers := split(s, func(e events.Event, left func(openLot), right func(timedOffer)) {
		if a := e.Auction; a != nil {
			left(openLot{lot{a.ID, a.Category}, a.Time, a.Expires})
		} else if e.IsBid() {
			right(timedOffer{e.Bid.Auction, e.Bid.Price, e.Bid.Time})
		}
	})
	pairs := stream.Join(
		stream.KeyBy(lots, func(l openLot) int64 { return l.Lot.ID }),
		stream.KeyBy(offers, func(o timedOffer) int64 { return o.Auction }),
	).Inner("offers", stream.KeepForever())
	prices := stream.FlatMap(pairs, func(p stream.Pair[openLot, timedOffer], emit func(lotPrice)) {
		if p.Left.Time <= p.Right.Time && p.Right.Time <= p.Left.Expires {
			emit(lotPrice{p.Left.Lot, p.Right.Price})
		}
	})
	rises := stream.Process(stream.KeyBy(prices, func(p lotPrice) lot { return p.Lot }), "highest", riseOfHighest)
	return stream.Reduce(stream.KeyBy(rises, func(a average) int64 { return a.Category }), "average", func(a, rise average) average {
		return average{a.Category, a.Sum + rise.Sum, a.Count + rise.Count}
	})
}

// riseOfHighest emits what each new highest price of a lot adds to its category's average.
func riseOfHighest(s *stream.Scope[lot], emit func(average)) func(lotPrice) error {
	highest := stream.NewValue[int64](s, "highest")
	return func(p lotPrice) error {
		switch old, ok := highest.Get(); {
		case !ok:
			emit(average{p.Lot.Category, p.Price, 1})
		case p.Price > old:
			emit(average{p.Lot.Category, p.Price - old, 0})
		default:
			return nil
		}
		highest.Set(p.Price)
		return nil
	}
}

type auctionBid = stream.Pair[events.Auction, briefBid]

// q9 keeps the winning bid of each auction: the first of the highest that came while it was open.
func q9(s site) stream.Stream[stream.Change[stream.Ranked[int64, auctionBid]]] {
	auctions, bids := split(s, func(e events.Event, left func(events.Auction), right func(briefBid)) {
		if e.Auction != nil {
			left(*e.Auction)
		} else if e.IsBid() {
			right(brief(e.Bid))
		}
	})
	pairs := stream.Join(byID(auctions), stream.KeyBy(bids, func(b briefBid) int64 { return b.Auction })).Inner("bids", stream.KeepForever())
	valid := stream.Filter(pairs, func(p auctionBid) bool { return p.Left.Time <= p.Right.Time && p.Right.Time <= p.Left.Expires })
	return stream.Top(stream.KeyBy(valid, func(p auctionBid) int64 { return p.Left.ID }), "winner", 1, func(a, b auctionBid) int {
		return cmp.Or(cmp.Compare(b.Right.Price, a.Right.Price), cmp.Compare(a.Right.Time, b.Right.Time))
	}, stream.KeepForever())
}

// q20 adds its auction to each bid in category 10.
func q20(s site) stream.Stream[stream.Pair[events.Bid, events.Auction]] {
	bids, auctions := split(s, func(e events.Event, left func(events.Bid), right func(events.Auction)) {
		if e.IsBid() {
			left(e.Bid)
		} else if e.Auction != nil && e.Auction.Category == 10 {
			right(*e.Auction)
		}
	})
	return stream.Join(byAuction(bids), byID(auctions)).Inner("auctions", stream.KeepForever())
}

func byID(auctions stream.Stream[events.Auction]) stream.Keyed[int64, events.Auction] {
	return stream.KeyBy(auctions, func(a events.Auction) int64 { return a.ID })
}

func byAuction(bids stream.Stream[events.Bid]) stream.Keyed[int64, events.Bid] {
	return stream.KeyBy(bids, func(b events.Bid) int64 { return b.Auction })
}
