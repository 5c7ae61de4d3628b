package stream_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

// A savepoint's barrier waits behind all that is queued, and the slow step sets the pace of every queue before it.
func TestAQuickTaskBeforeASlowOneQueuesLittle(t *testing.T) {
	t.Parallel()
	const aSecond = 1000 // records, at the slow step's best
	var read, written atomic.Int64
	r := newRig(t, time.Hour)
	r.start(1, func(job *stream.Job) {
		in := stream.Map(stream.Read(job, "in", closedTopic(1, upTo(1000*aSecond)...).source), func(n int) int { read.Add(1); return n })
		stream.Rebalance(stream.Map(stream.Rebalance(in), identity[int])).Write("slow", func(*stream.Subtask) func(int) error {
			return func(int) error {
				time.Sleep(time.Second / aSecond)
				written.Add(1)
				return nil
			}
		})
	})
	r.until("the queues have settled at under a second's work", func() bool {
		return written.Load() > aSecond && read.Load()-written.Load() < aSecond
	})
}
