package loops

import (
	"slices"
	"time"

	"github.com/weirstream/weir/bench/nexmark/checksum"
	"github.com/weirstream/weir/bench/nexmark/events"
)

// counts has a total, and then one for each band of prices.
type counts [4]int64

func band(price int64) int {
	switch {
	case price < 10_000:
		return 1
	case price < 1_000_000:
		return 2
	}
	return 3
}

func date(t events.Millis) string { return t.Time().Format(time.DateOnly) }

// report is a row of q15 or q16.
type report struct {
	last events.Millis
	bids counts
	// bidders and auctions say, for each id, which of the counts it belongs in.
	bidders, auctions map[int64][4]bool
}

type channelDay struct {
	channel string
	day     events.Millis
}

func (l *loop) reports(channel func(events.Bid) string) map[channelDay]*report {
	all := map[channelDay]*report{}
	for b := range l.bids() {
		key := channelDay{channel(b), b.Time / day}
		if all[key] == nil {
			all[key] = &report{bidders: map[int64][4]bool{}, auctions: map[int64][4]bool{}}
		}
		r := all[key]
		bidder, auction := r.bidders[b.Bidder], r.auctions[b.Auction]
		for _, i := range []int{0, band(b.Price)} {
			r.bids[i]++
			bidder[i], auction[i] = true, true
		}
		r.last, r.bidders[b.Bidder], r.auctions[b.Auction] = b.Time, bidder, auction
	}
	return all
}

func (r *report) after(d checksum.Digest) checksum.Digest {
	return d.Ints(r.bids[:]...).Ints(distinct(r.bidders)...).Ints(distinct(r.auctions)...)
}

func distinct(ids map[int64][4]bool) []int64 {
	var n counts
	for _, belongs := range ids {
		for i := range n {
			if belongs[i] {
				n[i]++
			}
		}
	}
	return n[:]
}

func (l *loop) q15() {
	for _, r := range l.reports(func(events.Bid) string { return "" }) {
		l.emit(r.after(row.Text(date(r.last))))
	}
}

func (l *loop) q16() {
	for key, r := range l.reports(func(b events.Bid) string { return b.Channel }) {
		l.emit(r.after(row.Text(key.channel).Text(date(r.last)).Text(r.last.Time().Format("15:04"))))
	}
}

func (l *loop) q17() {
	type auctionDay struct {
		auction int64
		day     events.Millis
	}
	prices := map[auctionDay][]int64{}
	for b := range l.bids() {
		key := auctionDay{b.Auction, b.Time / day * day}
		prices[key] = append(prices[key], b.Price)
	}
	for key, all := range prices {
		bids, sum := counts{int64(len(all))}, int64(0)
		for _, price := range all {
			bids[band(price)]++
			sum += price
		}
		l.emit(row.Int(key.auction).Text(date(key.day)).Ints(bids[:]...).Ints(slices.Min(all), slices.Max(all), sum/bids[0], sum))
	}
}

func (l *loop) q18() {
	last := map[[2]int64]events.Millis{}
	for b := range l.bids() {
		last[[2]int64{b.Auction, b.Bidder}] = b.Time
	}
	for key, t := range last {
		l.emit(row.Ints(key[0], key[1]).Time(t))
	}
}

func (l *loop) q19() {
	prices := map[int64][]int64{}
	for b := range l.bids() {
		prices[b.Auction] = append(prices[b.Auction], b.Price)
	}
	for auction, all := range prices {
		slices.Sort(all)
		slices.Reverse(all)
		for i, price := range all[:min(10, len(all))] {
			l.emit(row.Ints(auction, price, int64(i+1)))
		}
	}
}
