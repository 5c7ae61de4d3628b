package loops

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/weirstream/weir/bench/nexmark/checksum"
	"github.com/weirstream/weir/bench/nexmark/events"
)

func brief(b events.Bid) checksum.Digest {
	return row.Ints(b.Auction, b.Bidder, b.Price).Time(b.Time).Text(b.Extra)
}

func (l *loop) q0() {
	for b := range l.bids() {
		l.emit(brief(b))
	}
}

func (l *loop) q1() {
	for b := range l.bids() {
		b.Price *= 908
		l.emit(brief(b))
	}
}

func (l *loop) q2() {
	for b := range l.bids() {
		if b.Auction%123 == 0 {
			l.emit(row.Ints(b.Auction, b.Price))
		}
	}
}

func (l *loop) q10() {
	for b := range l.bids() {
		l.emit(brief(b).Time(b.Time / minute * minute))
	}
}

func (l *loop) q13() {
	for b := range l.bids() {
		l.emit(row.Ints(b.Auction, b.Bidder, b.Price).Time(b.Time).Text(strconv.FormatInt(b.Auction%events.Labels, 10)))
	}
}

func (l *loop) q14() {
	for b := range l.bids() {
		if price := 908 * b.Price; price > 1e9 && price < 50e9 {
			kind := "nightTime"
			if hour := b.Time.Time().Hour(); hour == 7 || hour == 19 {
				kind = "otherTime"
			} else if hour > 7 && hour < 19 {
				kind = "dayTime"
			}
			l.emit(row.Ints(b.Auction, b.Bidder, price).Text(kind).Time(b.Time).Text(b.Extra).Int(int64(strings.Count(b.Extra, "c"))))
		}
	}
}

func (l *loop) q21() {
	known := map[string]string{"apple": "0", "google": "1", "facebook": "2", "baidu": "3"}
	match := remembered(regexp.MustCompile(`(&|^)channel_id=([^&]*)`).FindStringSubmatch)
	for b := range l.bids() {
		start := row.Ints(b.Auction, b.Bidder, b.Price).Text(b.Channel)
		if id, ok := known[strings.ToLower(b.Channel)]; ok {
			l.emit(start.Text(id))
		} else if groups := match(b.URL); groups != nil {
			l.emit(start.Text(groups[2]))
		}
	}
}

func (l *loop) q22() {
	split := remembered(func(url string) []string { return strings.Split(url, "/") })
	for b := range l.bids() {
		parts := split(b.URL)
		l.emit(row.Ints(b.Auction, b.Bidder, b.Price).Text(b.Channel).Text(parts[3]).Text(parts[4]).Text(parts[5]))
	}
}

// remembered calls f once for each URL, since there are few.
func remembered(f func(url string) []string) func(string) []string {
	results := map[string][]string{}
	return func(url string) []string {
		result, ok := results[url]
		if !ok {
			result = f(url)
			results[url] = result
		}
		return result
	}
}
