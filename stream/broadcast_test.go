package stream_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// setRow makes a table of the numbers that it is sent, where a negative one deletes.
func setRow(n int, table stream.TableWriter[int, []int]) error {
	if n < 0 {
		table.Delete(-n)
	} else {
		table.Set(n, []int{n})
	}
	return nil
}

func sumOf(table *stream.Table[int, []int]) (sum int) {
	for _, row := range table.All() {
		sum += row[0]
		clear(row) // It is a copy.
	}
	return sum
}

func TestLoadFirstHoldsTheMainInputAndPassesBarriers(t *testing.T) {
	rules, main, out := newTopic[int](1), newTopic[int](3), &book[int]{}
	release := make(chan struct{})
	rules.add(0, 1, 2, 3, -2)
	for n := range 3 {
		main.add(n, upTo(100)...)
	}
	build := func(job *stream.Job) {
		slow := stream.MapAsync(stream.Read(job, "rules", rules.source), "slow", waitFor[int](release))
		spread := stream.Rebalance(stream.Map(stream.Rebalance(stream.Read(job, "main", main.source)), identity[int]))
		stream.ProcessUnkeyed(spread, "apply", func(s *stream.Subtask, emit func(int)) func(int) error {
			table := stream.NewTable(s, "rules", stream.Broadcast(slow).LoadFirst(), setRow)
			return func(int) error { emit(sumOf(table)); return nil }
		}).Write("out", out.sink())
	}
	r := newRig(t, 5*time.Millisecond)
	for _, parallelism := range []int{2, 3} {
		r.start(parallelism, build)
		r.until("the rules are read", rules.drained)
		r.checkpoint(weirpb.Barrier_ALIGNED)
		if out.len() > 0 {
			t.Fatal("records passed before the table was loaded")
		}
	}
	close(release)
	r.until("all is out", func() bool { return out.len() == 300 })
	for _, sum := range out.all() {
		if sum != 4 {
			t.Fatalf("a record saw the sum %d, want 4", sum)
		}
	}
}

// A checkpoint begins when an update is applied on subtask 0 and in flight to subtask 1.
func TestEveryCopyOfATableIsEqualAfterARestore(t *testing.T) {
	updates, out := newTopic[int](1), &book[string]{}
	var applied atomic.Int64
	release := make(chan struct{})
	build := func(job *stream.Job) {
		rules := stream.Broadcast(stream.Read(job, "rules", updates.source))
		keyed := stream.KeyBy(stream.Read(job, "main", newTopic[int](1).source), lastDigits)
		stream.Process(keyed, "apply", func(s *stream.Scope[string], emit func(string)) func(int) error {
			table := stream.NewTable(s, "rules", rules, func(n int, table stream.TableWriter[int, []int]) error {
				if s.Index() == 1 {
					<-release
				}
				applied.Add(1)
				return setRow(n, table)
			})
			s.OnEnd(func() error { emit(fmt.Sprint(table.Len(), " rows, sum ", sumOf(table))); return nil })
			return discard[int](s.Subtask)
		}).Write("out", out.sink())
	}
	r := newRig(t, time.Hour)
	r.start(2, build)
	r.checkpoint(weirpb.Barrier_PERIODIC)
	updates.add(0, 5)
	r.until("subtask 0 has applied it", func() bool { return applied.Load() == 1 })
	time.AfterFunc(1200*time.Millisecond, func() { close(release) }) // late enough for the barrier to try to overtake
	r.checkpoint(weirpb.Barrier_PERIODIC)

	r.start(3, build)
	r.checkpoint(weirpb.Barrier_FINAL)
	same(t, out.all(), []string{"1 rows, sum 5", "1 rows, sum 5", "1 rows, sum 5"})
}
