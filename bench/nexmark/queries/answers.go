package queries

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/bench/nexmark/checksum"
	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// A query adds its operators to the site's job, and has it write its answer to a folder.
type query func(s site, output string)

type digest = checksum.Digest

const row = checksum.Row

// queries gives each query the digest of its rows, with the columns in the order of the SQL.
// Where rows can tie, in q9, q18 and q19, the columns that depend on the order of arrival are left out.
var queries = map[string]query{
	"q0": appends(q0, briefDigest),
	"q1": appends(q1, briefDigest),
	"q2": appends(q2, func(o offer) digest { return row.Int(o.Auction).Int(o.Price) }),
	"q3": appends(q3, func(p stream.Pair[sale, resident]) digest {
		return row.Text(p.Right.Name).Text(p.Right.City).Text(p.Right.State).Int(p.Left.Auction)
	}),
	"q4": puts(q4, func(a average) (key, whole digest) { return row.Int(a.Category), row.Ints(a.Category, a.Sum/a.Count) }),
	"q5": appends(q5, func(item hotItem) digest { return row.Ints(item.Auction, item.Bids) }),
	"q7": appends(q7, func(p stream.Pair[int64, briefBid]) digest { return briefDigest(p.Right) }),
	"q8": appends(q8, func(s newSeller) digest { return row.Int(s.ID).Text(s.Name).Int(s.Since.UnixMilli()) }),
	"q9": puts(q9, func(c stream.Change[stream.Ranked[int64, auctionBid]]) (key, whole digest) {
		key, b := row.Int(c.Row.Key), &c.Row.Value.Right
		return key, key.Auction(&c.Row.Value.Left).Int(b.Auction).Int(b.Price).Time(b.Time)
	}),
	"q10": q10,
	"q11": appends(q11, func(c bidCount) digest { return row.Ints(c.Key, c.Value, c.Start.UnixMilli(), c.End.UnixMilli()) }),
	// The windows of q12 differ from run to run, so each counts as that many bids of its bidder.
	"q12": summed(q12, func(t *totals, c bidCount) { t.add(row.Int(c.Key), c.Value) }),
	"q13": appends(q13, func(b labelledBid) digest {
		return row.Int(b.Auction).Int(b.Bidder).Int(b.Price).Time(b.Time).Text(b.Label)
	}),
	"q14": appends(q14, func(b describedBid) digest {
		return row.Int(b.Auction).Int(b.Bidder).Int(b.Price).Text(b.TimeOfDay).Time(b.Time).Text(b.Extra).Int(b.Cs)
	}),
	"q15": puts(q15, func(t stream.Total[events.Millis, activity]) (key, whole digest) {
		key = row.Text(date(t.Key))
		return key, t.Value.after(key)
	}),
	"q16": puts(q16, func(t stream.Total[channelDay, activity]) (key, whole digest) {
		key = row.Text(t.Key.Channel).Text(date(t.Key.Day))
		return key, t.Value.after(key.Text(t.Value.Last.Time().Format("15:04")))
	}),
	"q17": puts(q17, func(t stream.Total[auctionDay, priceStats]) (key, whole digest) {
		key, p := row.Int(t.Key.Auction).Text(date(t.Key.Day)), t.Value
		return key, key.Ints(p.Bids[:]...).Ints(p.Lowest, p.Highest, p.Sum/p.Bids[0], p.Sum)
	}),
	"q18": puts(q18, func(c stream.Change[events.Bid]) (key, whole digest) {
		key = row.Int(c.Row.Auction).Int(c.Row.Bidder)
		return key, key.Time(c.Row.Time)
	}),
	"q19": puts(q19, func(c stream.Change[stream.Ranked[int64, events.Bid]]) (key, whole digest) {
		auction, rank := row.Int(c.Row.Key), int64(c.Row.Rank)
		return auction.Int(rank), auction.Int(c.Row.Value.Price).Int(rank)
	}),
	"q20": appends(q20, func(p stream.Pair[events.Bid, events.Auction]) digest { return row.Bid(&p.Left).Auction(&p.Right) }),
	"q21": appends(q21, func(b channelBid) digest {
		return row.Int(b.Auction).Int(b.Bidder).Int(b.Price).Text(b.Channel).Text(b.ChannelID)
	}),
	"q22": appends(q22, func(b pathBid) digest {
		return row.Int(b.Auction).Int(b.Bidder).Int(b.Price).Text(b.Channel).Text(b.Folders[0]).Text(b.Folders[1]).Text(b.Folders[2])
	}),
}

func briefDigest(b briefBid) digest {
	return row.Int(b.Auction).Int(b.Bidder).Int(b.Price).Time(b.Time).Text(b.Extra)
}

func date(t events.Millis) string { return t.Time().Format(time.DateOnly) }

func (a activity) after(d digest) digest {
	return d.Ints(a.Bids[:]...).Ints(a.Bidders[:]...).Ints(a.Auctions[:]...)
}

// appends checks a query whose rows never change.
func appends[T any](rows func(site) stream.Stream[T], digestOf func(T) digest) query {
	return summed(rows, func(t *totals, record T) { t.add(digestOf(record), 1) })
}

// puts checks the final table of a query in which a row replaces the earlier one of its key.
func puts[T any](rows func(site) stream.Stream[T], digestsOf func(T) (key, whole digest)) query {
	return summed(rows, func(t *totals, record T) {
		key, whole := digestsOf(record)
		t.table[key] = whole
	})
}

// totals are one subtask's part of the answer. Like those of Flink's sink they are in no checkpoint, so a run that restarts fails its check.
type totals struct {
	outputs, sum uint64
	table        map[digest]digest
}

func (t *totals) add(d digest, times int64) {
	t.outputs += uint64(times)
	t.sum += uint64(times) * uint64(d)
}

func summed[T any](rows func(site) stream.Stream[T], take func(*totals, T)) query {
	return func(s site, output string) {
		stream.ProcessUnkeyed(rows(s), "checksum", func(sub *stream.Subtask, emit func(string)) func(T) error {
			t := &totals{table: map[digest]digest{}}
			sub.OnEnd(func() error {
				for _, d := range t.table {
					t.add(d, 1)
				}
				emit(fmt.Sprintf(`{"outputs": %d, "checksum": "%016x"}`, t.outputs, t.sum))
				return nil
			})
			return func(record T) error {
				take(t, record)
				return nil
			}
		}).Write("out", file.LineSink(output))
	}
}
