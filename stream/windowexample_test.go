package stream_test

import (
	"time"

	"github.com/weirstream/weir/stream"
)

type Order struct {
	ID, Shop string
	Cents    int64
	At       time.Time
}

type Payment struct {
	Order string
	At    time.Time
}

// The streams of these examples come from stream.Read and WithEventTime.
var (
	orders   stream.Stream[Order]
	payments stream.Stream[Payment]
)

// Each shop's takings by the hour, and the best hour of any shop on each day.
func ExampleSumWindows() {
	byShop := stream.KeyBy(orders, func(o Order) string { return o.Shop })
	hours := byShop.Window(stream.Tumbling(time.Hour)).DropLate()
	takings := stream.SumWindows(hours, "takings", func(o Order) int64 { return o.Cents })

	days := stream.Whole(takings).Window(stream.Tumbling(24 * time.Hour)).DropLate()
	stream.ReduceWindows(days, "best", func(a, b stream.Window[string, int64]) stream.Window[string, int64] {
		if b.Value > a.Value {
			return b
		}
		return a
	})
}

// Each order with the payments that followed within a quarter of an hour.
func ExampleJoined_Within() {
	placed := stream.KeyBy(orders, func(o Order) string { return o.ID })
	paid := stream.KeyBy(payments, func(p Payment) string { return p.Order })
	stream.Join(placed, paid).DropLate().Within("paid", 0, 15*time.Minute)
}

// The orders that were not paid within a day.
func ExampleCoGroup() {
	placed := stream.KeyBy(orders, func(o Order) string { return o.ID })
	paid := stream.KeyBy(payments, func(p Payment) string { return p.Order })
	stream.CoGroup(stream.Join(placed, paid).DropLate(), "unpaid", stream.Sessions(24*time.Hour),
		func(w stream.Window[string, stream.Sides[Order, Payment]], emit func(Order)) error {
			for range w.Value.Right {
				return nil
			}
			for order := range w.Value.Left {
				emit(order)
			}
			return nil
		})
}

// Orders that a sender repeats within an hour count once.
func ExampleDeduplicate() {
	byID := stream.KeyBy(orders, func(o Order) string { return o.ID })
	stream.Deduplicate(byID, "once", stream.EventTimeTTL(time.Hour))
}
