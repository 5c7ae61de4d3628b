package stream_test

import (
	"fmt"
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

func at(hour, minute int) time.Time {
	return time.Date(2026, time.March, 14, hour, minute, 0, 0, time.UTC)
}

func readOrders(job *stream.Job) stream.Stream[Order] {
	orders := from(Order{"a", "north", 500, at(9, 10)}, Order{"b", "north", 250, at(9, 40)}, Order{"c", "north", 100, at(10, 5)})
	return stream.Read(job, "orders", orders).WithEventTime(func(o Order) time.Time { return o.At })
}

func readPayments(job *stream.Job) stream.Stream[Payment] {
	payments := from(Payment{"a", at(9, 12)}, Payment{"b", at(11, 0)})
	return stream.Read(job, "payments", payments).WithEventTime(func(p Payment) time.Time { return p.At })
}

// Each shop's takings by the hour.
func ExampleSumWindows() {
	run(func(job *stream.Job) {
		byShop := stream.KeyBy(readOrders(job), func(o Order) string { return o.Shop })
		hours := byShop.Window(stream.Tumbling(time.Hour)).DropLate()
		takings := stream.SumWindows(hours, "takings", func(o Order) int64 { return o.Cents })
		stream.Map(takings, func(w stream.Window[string, int64]) string {
			return fmt.Sprintf("%s %s %d", w.Key, w.Start.Format("15:04"), w.Value)
		}).Write("out", printed)
	})
	// Output:
	// north 09:00 750
	// north 10:00 100
}

// The orders that were paid within a quarter of an hour.
func ExampleJoined_Within() {
	run(func(job *stream.Job) {
		placed := stream.KeyBy(readOrders(job), func(o Order) string { return o.ID })
		paid := stream.KeyBy(readPayments(job), func(p Payment) string { return p.Order })
		pairs := stream.Join(placed, paid).DropLate().Within("paid", 0, 15*time.Minute)
		stream.Map(pairs, func(p stream.Pair[Order, Payment]) string { return p.Left.ID }).Write("out", printed)
	})
	// Output: a
}

// The orders that were not paid within a day.
func ExampleCoGroup() {
	unpaid := func(w stream.Window[string, stream.Sides[Order, Payment]], emit func(string)) error {
		for range w.Value.Right {
			return nil
		}
		emit(w.Key)
		return nil
	}
	run(func(job *stream.Job) {
		placed := stream.KeyBy(readOrders(job), func(o Order) string { return o.ID })
		paid := stream.KeyBy(readPayments(job), func(p Payment) string { return p.Order })
		stream.CoGroup(stream.Join(placed, paid).DropLate(), "unpaid", stream.Sessions(24*time.Hour), unpaid).Write("out", printed)
	})
	// Output: c
}

// An id that a sender repeats within an hour counts once.
func ExampleDeduplicate() {
	run(func(job *stream.Job) {
		ids := stream.KeyBy(stream.Read(job, "ids", from("a", "b", "a")), func(id string) string { return id })
		stream.Deduplicate(ids, "once", stream.TTL(time.Hour)).Write("out", printed)
	})
	// Output:
	// a
	// b
}
