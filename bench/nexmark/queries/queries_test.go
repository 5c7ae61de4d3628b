//go:build operations

package queries_test

import (
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/bench/nexmark/loops"
	"github.com/weirstream/weir/bench/nexmark/queries"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

var generated = events.NewGenerator()

// stretched makes time pass 500 times as fast, so that few events fill many windows and sessions, and several minutes.
func stretched(i uint64) events.Event {
	stretch := func(times ...*events.Millis) {
		for _, t := range times {
			*t = events.Start + (*t-events.Start)*500
		}
	}
	e := generated.At(i)
	switch {
	case e.Person != nil:
		stretch(&e.Person.Time)
	case e.Auction != nil:
		stretch(&e.Auction.Time, &e.Auction.Expires)
	default:
		stretch(&e.Bid.Time)
	}
	return e
}

func TestQueriesAgreeWithPlainLoops(t *testing.T) {
	const count = 20_000
	for _, name := range queries.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			graph, err := jobtest.Compile(name, func(job *stream.Job) { queries.Add(job, name, count, stretched, out) })
			must(t, err)
			run := local.NewRun(local.Options{Dir: t.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: time.Hour, Now: time.Now, Log: zap.NewNop()})
			must(t, run.Start(graph, 2, weirpb.Backend_HEAP).Wait())
			got, err := loops.Written(name, out)
			must(t, err)
			if want := loops.Answer(name, count, stretched); got != want || want.Outputs == 0 {
				t.Errorf("got %v, want %v and more than none", got, want)
			}
		})
	}
}

func TestEventsHaveTheBenchmarksProportionsSizesAndHotKeys(t *testing.T) {
	const count = 500_000
	var people, auctions, bids, personBytes, auctionBytes, bidBytes, hotSellers, hotBidders, hotAuctions, lowPrices int
	tally := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	for i := range uint64(count) {
		e := generated.At(i)
		if p := e.Person; p != nil {
			people++
			personBytes += 8 + len(p.Name+p.Email+p.Card+p.City+p.State+p.Extra)
		} else if a := e.Auction; a != nil {
			auctions++
			auctionBytes += 48 + len(a.Item) + len(a.Description) + len(a.Extra)
			tally(&hotSellers, a.Seller%100 == 0)
		} else {
			bids++
			bidBytes += 32 + len(e.Bid.Extra)
			tally(&hotBidders, e.Bid.Bidder%100 == 1)
			tally(&hotAuctions, e.Bid.Auction%100 == 0)
			tally(&lowPrices, e.Bid.Price < 10_000)
		}
	}
	near := func(what string, part, whole int, want float64) {
		if got := float64(part) / float64(whole); got < 0.98*want || got > 1.02*want {
			t.Errorf("%s: got %.3f, want %.3f", what, got, want)
		}
	}
	near("the share of people", people, count, 0.02)
	near("the share of auctions", auctions, count, 0.06)
	near("the bytes of a person", personBytes, people, 200)
	near("the bytes of an auction", auctionBytes, auctions, 500)
	near("the bytes of a bid", bidBytes, bids, 100)
	near("the share of hot sellers", hotSellers, auctions, 0.75)
	near("the share of hot bidders", hotBidders, bids, 0.75)
	near("the share of hot auctions", hotAuctions, bids, 0.5)
	near("the share of low prices", lowPrices, bids, 1.0/3)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
