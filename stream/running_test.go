package stream_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

func lastDigit(n int) int { return n % 10 }

func TestRunningTotals(t *testing.T) {
	type total = stream.Total[int, []int]
	build := func(job *stream.Job) {
		keyed := stream.KeyBy(stream.Read(job, "in", newTopic[int](1).source), lastDigit)
		stream.Reduce(keyed, "max", func(a, b int) int { return max(a, b) }, stream.TTL(time.Hour)).Write("maxima", discard[int])
		stream.Aggregate(keyed, "all", func(all []int, n int) []int { return append(all, n) }).Write("lists", discard[total])
	}
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		in, maxima, lists := streamtest.Input[int](job, "in"), streamtest.Output[int](job, "maxima"), streamtest.Output[total](job, "lists")
		in.Send(21, 2, 11)
		job.AdvanceClock(time.Hour)
		in.Send(1)
		maxima.Expect(21, 2, 21, 1)
		lists.Expect(total{1, []int{21}}, total{2, []int{2}}, total{1, []int{21, 11}}, total{1, []int{21, 11, 1}})
	})
}

func TestDeduplicateRemembersForAWhile(t *testing.T) {
	build := func(job *stream.Job) {
		numbers := stream.Read(job, "in", newTopic[int](1).source).WithEventTime(second)
		stream.Deduplicate(stream.KeyBy(numbers, lastDigit), "once", stream.EventTimeTTL(15*time.Second)).Write("out", discard[int])
	}
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		in, out := streamtest.Input[int](job, "in"), streamtest.Output[int](job, "out")
		in.Send(1, 1, 11, 16, 21)
		out.Expect(1, 16, 21)
		job.AdvanceWatermark(second(36))
		job.ExpectNoState()
		if n := job.Counter("once", "duplicates"); n != 2 {
			t.Errorf("counted %d duplicates", n)
		}
	})
}

func TestTryMapSendsFailuresAside(t *testing.T) {
	parse := func(text string) (int, error) {
		if text == "down" {
			return 0, stream.Retryable(errors.New("the service is down"))
		}
		return strconv.Atoi(text)
	}
	build := func(job *stream.Job) {
		bad := stream.NewSide[stream.Failed[string]](job)
		stream.TryMap(stream.Read(job, "in", newTopic[string](1).source), parse, bad).Write("out", discard[int])
		bad.Stream().Write("bad", discard[stream.Failed[string]])
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		in, out, bad := streamtest.Input[string](job, "in"), streamtest.Output[int](job, "out"), streamtest.Output[stream.Failed[string]](job, "bad")
		in.Send("1", "x", "2")
		mentions(t, in.TrySend("down"), "the service is down")
		out.Expect(1, 2)
		bad.Expect(stream.Failed[string]{Record: "x", Reason: `strconv.Atoi: parsing "x": invalid syntax`})
	})
}

func TestEachPairOfAJoinHasItsOwnRecords(t *testing.T) {
	type pair = stream.Pair[[]int, int]
	spoil := func(p pair) int {
		p.Left[0] += 100
		return p.Left[0]
	}
	build := func(job *stream.Job) {
		lists := stream.Read(job, "left", newTopic[[]int](1).source).WithEventTime(func(l []int) time.Time { return second(l[0]) })
		numbers := stream.Read(job, "right", newTopic[int](1).source).WithEventTime(second)
		sides := stream.Join(stream.Whole(lists), stream.Whole(numbers)).DropLate()
		windowed := stream.Map(sides.InWindows("window", tenSeconds), func(w stream.Window[struct{}, pair]) int { return spoil(w.Value) })
		stream.Union(windowed, stream.Map(sides.Within("interval", 0, time.Minute), spoil)).Write("out", discard[int])
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		left, right, out := streamtest.Input[[]int](job, "left"), streamtest.Input[int](job, "right"), streamtest.Output[int](job, "out")
		right.Send(2, 3)
		left.Send([]int{1})
		right.Send(4)
		job.End()
		out.Expect(101, 101, 101, 101, 101, 101)
	})
}
