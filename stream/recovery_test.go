package stream_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

func lastDigits(n int) string { return strconv.Itoa(n % 97) }

// Two sources, a rebalance, a union and a shuffle give the output of a run with
// no fault, wherever the crashes fall and whatever each attempt's size and backend.
func TestCrashesRescalesAndBackendsLeaveExactOutput(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			left, right, out := newTopic[int](3), newTopic[int](2), &book[tally]{}
			build := func(job *stream.Job) {
				all := stream.Union(stream.Read(job, "left", left.source), stream.Rebalance(stream.Read(job, "right", right.source)))
				keyed := stream.KeyBy(stream.Map(all, identity[int]), lastDigits)
				stream.Process(keyed, "count", count[int]).Write("out", out.sink())
			}
			r := newRig(t, 2*time.Millisecond)
			var input []int
			for range 10 {
				r.backend = weirpb.Backend(1 + random.IntN(2))
				r.start(1+random.IntN(4), build)
				for range 1 + random.IntN(20) {
					records := upTo(random.IntN(500))
					input = append(input, records...)
					if random.IntN(2) == 0 {
						left.add(random.IntN(3), records...)
					} else {
						right.add(random.IntN(2), records...)
					}
				}
				enough := out.len() + random.IntN(len(input)-out.len()+1)
				r.until("some is committed", func() bool { return out.len() >= enough })
				if random.IntN(4) == 0 {
					r.checkpoint(weirpb.Barrier_STOP)
				}
			}
			left.close()
			right.close()
			r.start(2, build)
			r.finish()
			same(t, out.all(), tallies(input, lastDigits))
		})
	}
}
