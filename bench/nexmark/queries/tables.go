package queries

import (
	"cmp"
	"time"

	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/stream"
)

// reportDelay is how long a changed total waits for more changes. Flink's mini-batches wait as long.
const reportDelay = 2 * time.Second

// report keeps a total for each key, and emits one that has changed within reportDelay.
// setUp may declare more state, and returns the function that adds a record to a total.
func report[K comparable, T, Acc any](in stream.Keyed[K, T], setUp func(*stream.Scope[K]) func(*Acc, T)) stream.Stream[stream.Total[K, Acc]] {
	return stream.Process(in, "report", func(s *stream.Scope[K], emit func(stream.Total[K, Acc])) func(T) error {
		add, totals := setUp(s), stream.NewValue[Acc](s, "totals")
		due := stream.NewWallTimer(s, "due", func(time.Time) error {
			total, _ := totals.Get()
			emit(stream.Total[K, Acc]{Key: s.Key(), Value: total})
			return nil
		})
		var current T
		addCurrent := func(total *Acc) { add(total, current) }
		return func(record T) error {
			current = record
			totals.Update(addCurrent)
			if _, set := due.Get(); !set {
				due.Set(s.Now().Add(reportDelay))
			}
			return nil
		}
	})
}

// byBand has a count for all prices, and then one each for the low, the middle and the high ones.
type byBand [4]int64

func bandOf(price int64) int {
	switch {
	case price < 10_000:
		return 1
	case price < 1_000_000:
		return 2
	}
	return 3
}

// addDistinct counts an id in a band, and in all, unless it has been counted there. seen has a bit for each band.
func (n *byBand) addDistinct(seen *stream.MapState[int64, uint8], id int64, band int) {
	bands, _ := seen.Get(id)
	if bands == 0 {
		n[0]++
	}
	if bands&(1<<band) == 0 {
		n[band]++
		seen.Set(id, bands|1<<band)
	}
}

// dayOf returns the start of a time's day.
func dayOf(t events.Millis) events.Millis { return t - t%(24*60*60*1000) }

type visit struct {
	Auction, Bidder, Price int64
	Time                   events.Millis
	Channel                string
}

type activity struct {
	Last                    events.Millis
	Bids, Bidders, Auctions byBand
}

func countActivity[K comparable](s *stream.Scope[K]) func(*activity, visit) {
	bidders, auctions := stream.NewMap[int64, uint8](s, "bidders"), stream.NewMap[int64, uint8](s, "auctions")
	return func(a *activity, v visit) {
		band := bandOf(v.Price)
		a.Last = max(a.Last, v.Time)
		a.Bids[0]++
		a.Bids[band]++
		a.Bidders.addDistinct(bidders, v.Bidder, band)
		a.Auctions.addDistinct(auctions, v.Auction, band)
	}
}

// q15 counts each day's bids, and its distinct bidders and auctions, by band of price.
func q15(s site) stream.Stream[stream.Total[events.Millis, activity]] {
	visits := fromBids(s, func(b events.Bid, emit func(visit)) { emit(visit{b.Auction, b.Bidder, b.Price, b.Time, ""}) })
	return report(stream.KeyBy(visits, func(v visit) events.Millis { return dayOf(v.Time) }), countActivity)
}

type channelDay struct {
	Channel string
	Day     events.Millis
}

// q16 is q15 for each channel.
func q16(s site) stream.Stream[stream.Total[channelDay, activity]] {
	visits := fromBids(s, func(b events.Bid, emit func(visit)) { emit(visit{b.Auction, b.Bidder, b.Price, b.Time, b.Channel}) })
	return report(stream.KeyBy(visits, func(v visit) channelDay { return channelDay{v.Channel, dayOf(v.Time)} }), countActivity)
}

type auctionDay struct {
	Auction int64
	Day     events.Millis
}

type priceStats struct {
	Bids                 byBand
	Lowest, Highest, Sum int64
}

func (p *priceStats) add(o timedOffer) {
	if p.Bids[0] == 0 {
		p.Lowest, p.Highest = o.Price, o.Price
	}
	p.Bids[0]++
	p.Bids[bandOf(o.Price)]++
	p.Lowest, p.Highest, p.Sum = min(p.Lowest, o.Price), max(p.Highest, o.Price), p.Sum+o.Price
}

// q17 keeps statistics of the prices of each auction and day.
func q17(s site) stream.Stream[stream.Total[auctionDay, priceStats]] {
	offers := fromBids(s, func(b events.Bid, emit func(timedOffer)) { emit(timedOffer{b.Auction, b.Price, b.Time}) })
	byDay := stream.KeyBy(offers, func(o timedOffer) auctionDay { return auctionDay{o.Auction, dayOf(o.Time)} })
	return report(byDay, func(*stream.Scope[auctionDay]) func(*priceStats, timedOffer) { return (*priceStats).add })
}

func wholeBids(s site) stream.Stream[events.Bid] {
	return fromBids(s, func(b events.Bid, emit func(events.Bid)) { emit(b) })
}

// q18 keeps each bidder's last bid in each auction.
func q18(s site) stream.Stream[stream.Change[events.Bid]] {
	bids := stream.KeyBy(wholeBids(s.timed()), func(b events.Bid) [2]int64 { return [2]int64{b.Bidder, b.Auction} })
	return stream.Latest(bids, "last", stream.KeepForever())
}

// q19 keeps the ten highest bids of each auction.
func q19(s site) stream.Stream[stream.Change[stream.Ranked[int64, events.Bid]]] {
	highestFirst := func(a, b events.Bid) int { return cmp.Compare(b.Price, a.Price) }
	return stream.Top(byAuction(wholeBids(s)), "top", 10, highestFirst, stream.KeepForever())
}
