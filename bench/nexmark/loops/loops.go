// Package loops computes the answer of each Nexmark query with a plain loop over the events in order.
// It shares only the events and the checksum with the engines' jobs.
package loops

import (
	"iter"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/nexmark/checksum"
	"github.com/weirstream/weir/bench/nexmark/events"
)

// Answer returns the answer of a query, which must exist, over event(0) to event(count-1).
func Answer(query string, count uint64, event func(uint64) events.Event) expected.Answer {
	l := &loop{count: count, event: event}
	map[string]func(){
		"q0": l.q0, "q1": l.q1, "q2": l.q2, "q3": l.q3, "q4": l.q4, "q5": l.q5, "q7": l.q7, "q8": l.q8,
		"q9": l.q9, "q10": l.q10, "q11": l.q11, "q12": l.q12, "q13": l.q13, "q14": l.q14, "q15": l.q15, "q16": l.q16,
		"q17": l.q17, "q18": l.q18, "q19": l.q19, "q20": l.q20, "q21": l.q21, "q22": l.q22,
	}[query]()
	return l.answer
}

const row = checksum.Row

// Times are in milliseconds.
const (
	second = 1000
	minute = 60 * second
	day    = 24 * 60 * minute
)

type loop struct {
	count  uint64
	event  func(uint64) events.Event
	answer expected.Answer
}

func (l *loop) emit(d checksum.Digest) {
	l.answer.Outputs++
	l.answer.Checksum += uint64(d)
}

func (l *loop) bids() iter.Seq[events.Bid] {
	return func(yield func(events.Bid) bool) {
		for i := range l.count {
			if e := l.event(i); e.IsBid() && !yield(e.Bid) {
				return
			}
		}
	}
}

// byID returns all people and all auctions.
func (l *loop) byID() (map[int64]*events.Person, map[int64]*events.Auction) {
	people, auctions := map[int64]*events.Person{}, map[int64]*events.Auction{}
	for i := range l.count {
		switch e := l.event(i); {
		case e.Person != nil:
			people[e.Person.ID] = e.Person
		case e.Auction != nil:
			auctions[e.Auction.ID] = e.Auction
		}
	}
	return people, auctions
}
