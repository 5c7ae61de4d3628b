package stream_test

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/pattern"
)

func shopOf(o Order) string { return o.Shop }

func placedAndPaid(job *stream.Job) stream.Joined[string, Order, Payment] {
	placed := stream.KeyBy(readOrders(job), func(o Order) string { return o.ID })
	paid := stream.KeyBy(readPayments(job), func(p Payment) string { return p.Order })
	return stream.Join(placed, paid)
}

// The orders that were paid, however much later, within the month for which each side is kept.
func ExampleJoined_Inner() {
	run(func(job *stream.Job) {
		pairs := placedAndPaid(job).Inner("paid", stream.TTL(30*24*time.Hour))
		stream.Map(pairs, func(p stream.Pair[Order, Payment]) string { return p.Left.ID }).Write("out", printed)
	})
	// Unordered output:
	// a
	// b
}

// A table of all orders, with their payments. An order that comes before its payment is first put with none.
func ExampleJoined_Left() {
	type row = stream.Change[stream.Pair[Order, *Payment]]
	run(func(job *stream.Job) {
		rows := placedAndPaid(job).Left("paid", stream.KeepForever())
		paid := stream.Filter(rows, func(r row) bool { return r.Row.Right != nil })
		stream.Map(paid, func(r row) string { return r.Row.Left.ID }).Write("out", printed)
	})
	// Unordered output:
	// a
	// b
}

// Whether each order was paid within a quarter of an hour.
func ExampleJoined_LeftWithin() {
	run(func(job *stream.Job) {
		pairs := placedAndPaid(job).DropLate().LeftWithin("paid", 0, 15*time.Minute)
		stream.Map(pairs, func(p stream.Pair[Order, *Payment]) string { return fmt.Sprint(p.Left.ID, " ", p.Right != nil) }).Write("out", printed)
	})
	// Unordered output:
	// a true
	// b false
	// c false
}

type Manager struct {
	Shop, Name string
	Since      time.Time
}

func readManagers(job *stream.Job) stream.Stream[stream.Change[Manager]] {
	return stream.Read(job, "managers", from(
		stream.Change[Manager]{Row: Manager{"north", "first", at(0, 0)}},
		stream.Change[Manager]{Row: Manager{"north", "second", at(9, 30)}},
	))
}

func managedShop(c stream.Change[Manager]) string { return c.Row.Shop }

func orderAndManager(p stream.Pair[Order, *Manager]) string { return p.Left.ID + " " + p.Right.Name }

// Who managed the shop when each order was placed.
func ExampleAsOf() {
	run(func(job *stream.Job) {
		managers := readManagers(job).WithEventTime(func(c stream.Change[Manager]) time.Time { return c.Row.Since })
		sides := stream.Join(stream.KeyBy(readOrders(job), shopOf), stream.KeyBy(managers, managedShop))
		stream.Map(stream.AsOf(sides.DropLate(), "managed", stream.KeepForever()), orderAndManager).Write("out", printed)
	})
	// Output:
	// a first
	// b second
	// c second
}

// Who manages each order's shop now. The orders wait until the table is loaded.
func ExampleLookup() {
	run(func(job *stream.Job) {
		sides := stream.Join(stream.KeyBy(readOrders(job), shopOf), stream.KeyBy(readManagers(job), managedShop))
		stream.Map(stream.Lookup(sides, "managed", stream.KeepForever()), orderAndManager).Write("out", printed)
	})
	// Output:
	// a second
	// b second
	// c second
}

func cheapestFirst(a, b Order) int { return cmp.Compare(a.Cents, b.Cents) }

// The two cheapest orders of each shop so far.
func ExampleTop() {
	run(func(job *stream.Job) {
		rows := stream.Top(stream.KeyBy(readOrders(job), shopOf), "cheapest", 2, cheapestFirst, stream.KeepForever())
		stream.Map(rows, func(c stream.Change[stream.Ranked[string, Order]]) string {
			return fmt.Sprint(c.Row.Rank, " ", c.Row.Value.ID)
		}).Write("out", printed)
	})
	// Output:
	// 1 a
	// 1 b
	// 2 a
	// 1 c
	// 2 b
}

// The two cheapest orders of each shop and day, in the shop's time zone.
func ExampleTopWindows() {
	run(func(job *stream.Job) {
		days := stream.KeyBy(readOrders(job), shopOf).Window(stream.Days("Europe/Berlin")).DropLate()
		stream.Map(stream.TopWindows(days, "cheapest", 2, cheapestFirst), func(w stream.Window[string, []Order]) string {
			return fmt.Sprint(w.Start, " ", w.Value[0].ID, " ", w.Value[1].ID)
		}).Write("out", printed)
	})
	// Output: 2026-03-13 23:00:00 +0000 UTC c b
}

func readDisorderedOrders(job *stream.Job) stream.Keyed[string, Order] {
	orders := stream.Read(job, "orders", from(Order{"b", "north", 250, at(9, 40)}, Order{"a", "north", 250, at(9, 10)}, Order{"c", "north", 100, at(10, 5)}))
	return stream.KeyBy(orders.WithEventTime(func(o Order) time.Time { return o.At }, stream.MaxDisorder(time.Hour)), shopOf)
}

// Each shop's latest order. One that comes after a later one changes nothing.
func ExampleLatest() {
	run(func(job *stream.Job) {
		rows := stream.Latest(readDisorderedOrders(job), "latest", stream.KeepForever())
		stream.Map(rows, func(c stream.Change[Order]) string { return c.Row.ID }).Write("out", printed)
	})
	// Output:
	// b
	// c
}

// Each shop's orders, in the order in which they were placed.
func ExampleSort() {
	run(func(job *stream.Job) {
		sorted := stream.Sort(readDisorderedOrders(job).InOrder().DropLate(), "sorted")
		stream.Map(sorted, func(o Order) string { return o.ID }).Write("out", printed)
	})
	// Output:
	// a
	// b
	// c
}

func centsOf(o Order) int64 { return o.Cents }

// How many different amounts each shop has seen.
func ExampleCountDistinct() {
	run(func(job *stream.Job) {
		stream.CountDistinct(readDisorderedOrders(job), "amounts", centsOf, stream.TTL(24*time.Hour)).Write("out", printed)
	})
	// Output:
	// {north 1}
	// {north 2}
}

func printValues(windows stream.Stream[stream.Window[string, int64]]) {
	stream.Map(windows, func(w stream.Window[string, int64]) int64 { return w.Value }).Write("out", printed)
}

// How many different amounts each shop has seen in a month.
func ExampleCountDistinctWindows() {
	run(func(job *stream.Job) {
		months := readDisorderedOrders(job).Window(stream.Months("America/New_York")).DropLate()
		printValues(stream.CountDistinctWindows(months, "amounts", centsOf))
	})
	// Output: 2
}

// The sum of every two orders of a shop. An order waits at most an hour for the next.
func ExampleCounted() {
	run(func(job *stream.Job) {
		twos := stream.KeyBy(readOrders(job), shopOf).Window(stream.Counted(2, time.Hour))
		printValues(stream.SumWindows(twos, "takings", centsOf))
	})
	// Output:
	// 750
	// 100
}

// The sum of the orders that come with no pause of an hour, whenever they were placed.
func ExampleWindows_ByWallClock() {
	run(func(job *stream.Job) {
		bursts := stream.KeyBy(readOrders(job), shopOf).Window(stream.Sessions(time.Hour).ByWallClock())
		printValues(stream.SumWindows(bursts, "takings", centsOf))
	})
	// Output: 850
}

// Each day's takings, and every ten minutes those of the day so far. This job ends before the first ten are over.
func ExampleWindowed_EarlyTo() {
	run(func(job *stream.Job) {
		soFar := stream.NewSide[stream.Window[string, int64]](job)
		days := stream.KeyBy(readOrders(job), shopOf).Window(stream.Days("UTC")).DropLate().EarlyTo(soFar, 10*time.Minute)
		printValues(stream.SumWindows(days, "takings", centsOf))
		soFar.Stream().Write("so-far", printed)
	})
	// Output: 850
}

// Two orders of a shop within an hour, the second for less than the first.
func ExampleMatch() {
	anyOrder := func(Order) bool { return true }
	falling := pattern.Begin(anyOrder).
		Then(anyOrder).Where(func(steps [][]Order, o Order) bool { return o.Cents < steps[0][0].Cents }).
		Within(time.Hour)
	run(func(job *stream.Job) {
		matches := stream.Match(stream.KeyBy(readOrders(job), shopOf).InOrder().DropLate(), "falling", falling, nil)
		stream.Map(matches, func(m stream.Matched[string, Order]) string { return m.Steps[0][0].ID + " " + m.Steps[1][0].ID }).Write("out", printed)
	})
	// Output:
	// a b
	// b c
}
