// Package events makes the events of Nexmark's auction site. Each is a function of its number alone.
//
// The proportions, hot keys and sizes are those of github.com/nexmark/nexmark. In bench/flink/nexmark,
// Events.java makes the same draws in the same order, so change the two together.
package events

import (
	"fmt"
	"time"
)

// Millis is a time in milliseconds since 1970, which is how Flink keeps a TIMESTAMP(3).
type Millis int64

// Time returns the time in UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Person is someone who has joined the site. One has about 200 bytes.
type Person struct {
	ID                             int64
	Name, Email, Card, City, State string
	Time                           Millis
	Extra                          string
}

// Auction is an item that is put up for sale. One has about 500 bytes.
type Auction struct {
	ID                  int64
	Item, Description   string
	InitialBid, Reserve int64
	Time, Expires       Millis
	Seller, Category    int64
	Extra               string
}

// Bid is an offer in an auction. One has about 100 bytes, besides its channel and URL.
type Bid struct {
	Auction, Bidder, Price int64
	Channel, URL           string
	Time                   Millis
	Extra                  string
}

// Event is a bid, unless it has a person or an auction.
type Event struct {
	Person  *Person
	Auction *Auction
	Bid     Bid
}

// IsBid reports whether the event is a bid.
func (e *Event) IsBid() bool { return e.Person == nil && e.Auction == nil }

// Start is the time of the first event. It is two seconds before a midnight, so that even a short run has two days.
const Start Millis = 1_735_689_598_000

// Labels is the number of rows in the side input of q13. Row i has the label that is i in decimal.
const Labels = 10_000

const (
	perMillisecond = 100
	// A round is one person, three auctions and 46 bids.
	roundLength, auctionsInRound = 50, 3

	firstID, firstCategory, categories = 1000, 10, 5
	// Events name one of the newest people and auctions, or one of the next few, which do not exist yet.
	activePeople, openAuctions, lead = 1000, 100, 10
	// Every hundredth person or auction is hot, until the next such one exists.
	hotEvery = 100
	// An auction lasts on average until openAuctions more have begun.
	meanAuctionMillis = openAuctions * roundLength / auctionsInRound / perMillisecond

	hotChannels, otherChannels = 4, 10_000
	// Prices are spread evenly over the logarithms from 100 to 100 million. Each step is priceRatio times the last.
	priceSteps, priceRatio = 1024, 1.013583133
)

var (
	states = [...]string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	cities = [...]string{"Tucson", "Sacramento", "San Diego", "Nampa", "Eugene", "Salem", "Spokane", "Tacoma", "Olympia", "Laramie"}
)

// Generator holds the tables that make an event cheap. Any number of goroutines may use one.
type Generator struct {
	// letters is random text, of which an event's strings are parts. It is small enough for the processor's cache.
	letters  string
	channels [hotChannels + otherChannels]struct{ name, url string }
	prices   [priceSteps + 1]int64
}

// NewGenerator fills the tables, always in the same way.
func NewGenerator() *Generator {
	var d dice
	letters := make([]byte, 128<<10)
	for i := range letters {
		letters[i] = 'a' + byte(d.roll(26))
	}
	g := &Generator{letters: string(letters)}
	for i := range g.channels {
		c := &g.channels[i]
		c.url = "https://www.example.com/" + g.text(&d, 3, 2) + "/" + g.text(&d, 3, 2) + "/" + g.text(&d, 3, 2) + "/item.htm?query=1"
		if i < hotChannels {
			c.name = [hotChannels]string{"Google", "Facebook", "Baidu", "Apple"}[i]
			continue
		}
		c.name = fmt.Sprint("channel-", i-hotChannels)
		if d.roll(10) > 0 {
			c.url += fmt.Sprint("&channel_id=", d.roll(1<<31))
		}
	}
	price := 100.0
	for i := range g.prices {
		g.prices[i] = int64(price)
		price *= priceRatio
	}
	return g
}

// At returns event i. Time never goes back from one event to the next.
func (g *Generator) At(i uint64) (e Event) {
	z := (i + 1) * 0x9E3779B97F4A7C15
	d := dice((z ^ z>>30) * 0xBF58476D1CE4E5B9)
	round, place, now := int64(i/roundLength), int64(i%roundLength), Start+Millis(i/perMillisecond)
	switch {
	case place == 0:
		e.Person = g.person(d, round, now)
	case place <= auctionsInRound:
		e.Auction = g.auction(d, round, auctionsInRound*round+place-1, now)
	default:
		g.fillBid(&e.Bid, d, round, now)
	}
	return e
}

func (g *Generator) person(d dice, round int64, now Millis) *Person {
	return &Person{
		ID: firstID + round, Name: g.text(&d, 8, 7), Email: g.text(&d, 11, 5), Card: g.text(&d, 19, 1),
		City: cities[d.roll(int64(len(cities)))], State: states[d.roll(int64(len(states)))], Time: now, Extra: g.text(&d, 112, 56),
	}
}

func (g *Generator) auction(d dice, round, number int64, now Millis) *Auction {
	a := &Auction{ID: firstID + number, Item: g.text(&d, 3, 17), Description: g.text(&d, 3, 97), InitialBid: g.price(&d), Time: now}
	a.Reserve = a.InitialBid + g.price(&d)
	a.Expires = now + 1 + Millis(d.roll(2*meanAuctionMillis))
	a.Seller = someone(&d, round, 0)
	a.Category = firstCategory + d.roll(categories)
	a.Extra = g.text(&d, 312, 156)
	return a
}

// fillBid gives half of all bids to the hot auction, and half to the hot channels.
func (g *Generator) fillBid(b *Bid, d dice, round int64, now Millis) {
	newest := auctionsInRound*(round+1) - 1
	oldest := max(newest-openAuctions, 0)
	auction, hot := oldest+d.roll(newest-oldest+1+lead), newest/hotEvery*hotEvery
	if d.roll(2) > 0 {
		auction = hot
	}
	b.Auction, b.Bidder, b.Price = firstID+auction, someone(&d, round, 1), g.price(&d)
	drawn := d.roll(2 * otherChannels)
	channel := hotChannels + drawn
	if drawn >= otherChannels {
		channel = drawn % hotChannels
	}
	b.Channel, b.URL, b.Time, b.Extra = g.channels[channel].name, g.channels[channel].url, now, g.text(&d, 54, 28)
}

// someone returns the hot person three times in four. The offset keeps the hot bidder apart from the hot seller.
func someone(d *dice, round, offset int64) int64 {
	active := min(round+1, activePeople)
	person, hot := round+1-active+d.roll(active+lead), round/hotEvery*hotEvery+offset
	if d.roll(4) > 0 {
		person = hot
	}
	return firstID + person
}

func (g *Generator) price(d *dice) int64 {
	step := d.roll(priceSteps)
	return g.prices[step] + d.roll(g.prices[step+1]-g.prices[step])
}

// text returns letters of one of so many lengths, from the shortest up.
func (g *Generator) text(d *dice, shortest, lengths int64) string {
	length := shortest + d.roll(lengths)
	return g.letters[d.roll(int64(len(g.letters))-length):][:length]
}

// dice is a linear congruential generator, with Knuth's constants.
type dice uint64

// roll returns a number from 0 to n-1, for an n of up to 2³².
func (d *dice) roll(n int64) int64 {
	*d = *d*6364136223846793005 + 1442695040888963407
	return int64(uint64(*d>>32) * uint64(n) >> 32)
}
