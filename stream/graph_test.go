package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/stream"
)

func TestEachReaderOfAStreamGetsItsOwnRecords(t *testing.T) {
	outs := []*book[int]{{}, {}, {}}
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		boxed := stream.Map(stream.Read(job, "in", closedTopic(2, upTo(100)...).source), func(n int) []int { return []int{n} })
		for i, in := range []stream.Stream[[]int]{boxed, boxed, stream.Rebalance(boxed)} {
			stream.Map(in, func(box []int) int {
				defer clear(box)
				return box[0]
			}).Write(fmt.Sprint("out", i), outs[i].sink())
		}
	})
	r.finish()
	for _, out := range outs {
		same(t, out.all(), upTo(100))
	}
}

func TestRebalanceReachesEverySubtask(t *testing.T) {
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(3, func(job *stream.Job) {
		spread := stream.Rebalance(stream.Read(job, "in", closedTopic(1, upTo(6)...).source))
		stream.ProcessUnkeyed(spread, "where", func(s *stream.Subtask, emit func(int)) func(int) error {
			return func(int) error { emit(s.Index()); return nil }
		}).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), []int{0, 0, 1, 1, 2, 2})
}

func TestInputsShareStateAndSidesGoTheirOwnWay(t *testing.T) {
	main, side := &book[tally]{}, &book[string]{}
	words := []string{"1", "2", "2", "x"}
	r := newRig(t, time.Hour)
	r.start(3, func(job *stream.Job) {
		numbers := stream.KeyBy(stream.Read(job, "numbers", closedTopic(2, upTo(3)...).source), lastDigits)
		texts := stream.KeyBy(stream.Read(job, "texts", closedTopic(2, words...).source), identity[string])
		echo := stream.NewSide[string](job)
		stream.Process(numbers, "count", func(s *stream.Scope[string], emit func(tally)) func(int) error {
			handle, emitEcho := count[int](s, emit), echo.Emitter(s)
			stream.Input(s, texts, func(text string) error {
				emitEcho(text)
				return handle(0)
			})
			return handle
		}).Write("main", main.sink())
		echo.Stream().Write("side", side.sink())
	})
	r.finish()
	same(t, main.all(), tallies(append([]string{"0", "1", "2"}, words...), identity[string]))
	same(t, side.all(), words)
}

func TestARecordLargerThanAllCreditArrives(t *testing.T) {
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		large := stream.Map(stream.Read(job, "in", closedTopic(1, 1, 9<<20, 2).source), func(n int) string { return strings.Repeat("x", n) })
		stream.Map(stream.Rebalance(large), func(s string) int { return len(s) }).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), []int{1, 9 << 20, 2})
}

// One source ends early. Crashes come before, during and after the final checkpoint.
func TestCheckpointsGoOnAfterOneSourceEnds(t *testing.T) {
	short, long, out := closedTopic(1, 1, 2), newTopic[int](1), &book[int]{}
	build := func(job *stream.Job) {
		all := stream.Union(stream.Read(job, "short", short.source), stream.Read(job, "long", long.source))
		stream.ProcessUnkeyed(all, "last", func(s *stream.Subtask, emit func(int)) func(int) error {
			s.OnEnd(func() error { emit(-1); return nil })
			return func(n int) error { emit(n); return nil }
		}).Write("out", out.sink())
	}
	r := newRig(t, time.Hour)
	r.start(1, build)
	r.until("the short one is read", short.drained)
	long.add(0, 3)
	r.until("the long one is read", long.drained)
	r.checkpoint(weirpb.Barrier_PERIODIC)
	same(t, out.all(), []int{1, 2, 3})

	r.crash()
	long.close()
	out.after = failOnce()
	r.start(1, build)
	mentions(t, r.attempt.Wait(), "crash")
	r.start(1, build)
	r.finish()
	r.start(1, build)
	r.finish()
	same(t, out.all(), []int{1, 2, 3, -1})
}

func TestARecordOverTheLimitFailsTheJob(t *testing.T) {
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		huge := stream.Map(stream.Read(job, "in", closedTopic(1, network.MaxRecordBytes+1).source), func(n int) []byte { return make([]byte, n) })
		stream.Rebalance(huge).Write("out", discard[[]byte])
	})
	mentions(t, r.attempt.Wait(), "over the limit of 256 MiB")
}
