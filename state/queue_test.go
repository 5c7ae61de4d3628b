package state

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weirstream/weir/internal/keygroup"
)

// The timers are many enough to fill buckets, and move often enough to leave stale reminders.
func TestManyTimersFireInOrder(t *testing.T) {
	// With few times that lie far apart, as the ends of windows do, a whole bucket has the same.
	for _, times := range []struct{ spread, step int64 }{{3, 1}, {3, 1e6}, {1000, 1}, {math.MaxInt64, 1}} {
		spread := times.spread
		random := rand.New(rand.NewPCG(5, uint64(spread)))
		table := NewTable(keygroup.RangeOf(0, 1), new(Clock), func(err error) { t.Fatal(err) })
		timer, set := NewTimer(table, "t", false), map[uint32]int64{}
		for range 8 {
			for range 20_000 {
				key := random.IntN(3000)
				table.row = table.rows.of([]byte{byte(key), byte(key >> 8)})
				if random.IntN(3) == 0 {
					timer.Clear()
				}
				set[table.row] = (random.Int64N(spread) - random.Int64N(spread)) * times.step
				timer.Set(set[table.row])
			}
			if timer.queue.len() > 3*len(set) {
				t.Fatalf("%d timers have %d reminders", len(set), timer.queue.len())
			}
			last := int64(math.MinInt64)
			for left := random.IntN(2) * random.IntN(len(set)); len(set) > left; delete(set, table.row) {
				at, ok := timer.Fire(math.MaxInt64)
				if want, isSet := set[table.row]; !ok || !isSet || at != want || at < last {
					t.Fatalf("after %d, fired %d, %v for a key set to %d, %v", last, at, ok, want, isSet)
				}
				last = at
			}
			for _, at := range set {
				if at < last {
					t.Fatalf("%d fired before %d", last, at)
				}
			}
		}
	}
}
