package queries

import (
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// briefBid is a bid without its channel and URL.
type briefBid struct {
	Auction, Bidder, Price int64
	Time                   events.Millis
	Extra                  string
}

func brief(b events.Bid) briefBid { return briefBid{b.Auction, b.Bidder, b.Price, b.Time, b.Extra} }

// q0 passes the bids through.
func q0(s site) stream.Stream[briefBid] {
	return fromBids(s, func(b events.Bid, emit func(briefBid)) { emit(brief(b)) })
}

// milliEuros is what a dollar is worth, in thousandths of a euro.
const milliEuros = 908

// q1 converts each price to thousandths of a euro.
func q1(s site) stream.Stream[briefBid] {
	return fromBids(s, func(b events.Bid, emit func(briefBid)) {
		b.Price *= milliEuros
		emit(brief(b))
	})
}

type offer struct{ Auction, Price int64 }

// q2 selects the bids of every 123rd auction.
func q2(s site) stream.Stream[offer] {
	return fromBids(s, func(b events.Bid, emit func(offer)) {
		if b.Auction%123 == 0 {
			emit(offer{b.Auction, b.Price})
		}
	})
}

type loggedBid struct {
	Auction, Bidder, Price int64
	Time                   time.Time
	Extra                  string
}

// q10 logs the bids as CSV, in a folder for each minute.
func q10(s site, output string) {
	bids := fromBids(s, func(b events.Bid, emit func(loggedBid)) {
		emit(loggedBid{b.Auction, b.Bidder, b.Price, b.Time.Time(), b.Extra})
	})
	minute := func(b loggedBid) string { return b.Time.Format("dt=2006-01-02/hm=15:04") }
	bids.Write("log", file.CSVSink(output, file.ByFolder(minute)))
}

type label struct {
	ID   int64
	Text string
}

type labelledBid struct {
	Auction, Bidder, Price int64
	Time                   events.Millis
	Label                  string
}

// q13 joins each bid with a small table, which is loaded first.
func q13(s site) stream.Stream[labelledBid] {
	rows := stream.Read(s.job, "labels", generator.New(events.Labels, func(i uint64) label { return label{int64(i), strconv.FormatUint(i, 10)} }))
	return stream.ProcessUnkeyed(q0(s), "label", func(sub *stream.Subtask, emit func(labelledBid)) func(briefBid) error {
		labels := stream.NewTable(sub, "labels", stream.Broadcast(rows).LoadFirst(), func(l label, table stream.TableWriter[int64, string]) error {
			table.Set(l.ID, l.Text)
			return nil
		})
		return func(b briefBid) error {
			if text, ok := labels.Get(b.Auction % events.Labels); ok {
				emit(labelledBid{b.Auction, b.Bidder, b.Price, b.Time, text})
			}
			return nil
		}
	})
}

type describedBid struct {
	briefBid
	TimeOfDay string
	Cs        int64
}

// q14 describes the bids of between 1 and 50 million euros.
func q14(s site) stream.Stream[describedBid] {
	return fromBids(s, func(b events.Bid, emit func(describedBid)) {
		b.Price *= milliEuros
		if b.Price > 1e9 && b.Price < 50e9 {
			emit(describedBid{brief(b), timeOfDay(b.Time.Time().Hour()), int64(strings.Count(b.Extra, "c"))})
		}
	})
}

func timeOfDay(hour int) string {
	switch {
	case hour >= 8 && hour <= 18:
		return "dayTime"
	case hour <= 6 || hour >= 20:
		return "nightTime"
	}
	return "otherTime"
}

type channelBid struct {
	Auction, Bidder, Price int64
	Channel, ChannelID     string
}

// q21 finds the id of each bid's channel, from its name or else from the URL.
func q21(s site) stream.Stream[channelBid] {
	return fromBids(s, func(b events.Bid, emit func(channelBid)) {
		if id, ok := channelID(b.Channel, b.URL); ok {
			emit(channelBid{b.Auction, b.Bidder, b.Price, b.Channel, id})
		}
	})
}

func channelID(channel, url string) (id string, ok bool) {
	for i, known := range []string{"apple", "google", "facebook", "baidu"} {
		if strings.EqualFold(channel, known) {
			return strconv.Itoa(i), true
		}
	}
	for parameter := range strings.SplitSeq(url, "&") {
		if id, ok := strings.CutPrefix(parameter, "channel_id="); ok {
			return id, true
		}
	}
	return "", false
}

type pathBid struct {
	Auction, Bidder, Price int64
	Channel                string
	Folders                [3]string
}

// q22 takes the first three folders from each bid's URL.
func q22(s site) stream.Stream[pathBid] {
	return fromBids(s, func(b events.Bid, emit func(pathBid)) {
		var parts [6]string
		for i := range parts {
			parts[i], b.URL, _ = strings.Cut(b.URL, "/")
		}
		emit(pathBid{b.Auction, b.Bidder, b.Price, b.Channel, [3]string(parts[3:])})
	})
}
