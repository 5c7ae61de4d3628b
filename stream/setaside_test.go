package stream_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/stream"
)

// replay waits for a failure that the job must restart from by itself, and starts the next attempt.
func (r *rig) replay(parallelism int, build func(*stream.Job)) {
	r.Helper()
	if err := r.attempt.Wait(); !r.run.Restarts(err, nil) {
		r.Fatalf("the job does not restart after %v", err)
	}
	r.start(parallelism, build)
}

func TestARecordIsFoundAgainAcrossCheckpointsCrashesAndRescales(t *testing.T) {
	in, out, failed := newTopic[int](1), &book[tally]{}, &book[stream.Failed[int]]{}
	var alwaysFails atomic.Bool
	build := func(job *stream.Job) {
		side := stream.NewSide[stream.Failed[int]](job)
		stream.Process(stream.KeyBy(stream.Read(job, "in", in.source), lastDigits), "op", func(s *stream.Scope[string], emit func(tally)) func(int) error {
			seen := stream.NewValue[int64](s, "seen")
			return func(n int) error {
				before, _ := seen.Get()
				seen.Set(before + 1)
				emit(tally{s.Key(), before + 1})
				if alwaysFails.Swap(false) || n == 7 && before == 2 {
					return errors.New("unlucky")
				}
				return nil
			}
		}, stream.FailuresTo(side)).Write("out", out.sink())
		side.Stream().Write("failed", failed.sink())
	}
	r := newRig(t, time.Hour)
	alwaysFails.Store(true)
	in.add(0, 7)
	r.start(1, build)
	r.replay(2, build)

	// The record is now watched. A checkpoint falls between two of its harmless twins.
	r.until("it is read", in.drained)
	r.checkpoint(weirpb.Barrier_ALIGNED)
	in.add(0, 7, 7)
	r.replay(3, build)
	r.start(4, build)
	in.add(0, 104, 7)
	in.close()
	r.finish()
	same(t, out.all(), []tally{{"7", 1}, {"7", 2}, {"7", 3}, {"7", 4}})
	same(t, failed.all(), []stream.Failed[int]{{Record: 7, Reason: "unlucky"}})
}

func TestABadUpdateOfATableIsSetAsideEverywhereAndSentOnce(t *testing.T) {
	sizes, failed := &book[int]{}, &book[stream.Failed[int]]{}
	build := func(job *stream.Job) {
		side, updates := stream.NewSide[stream.Failed[int]](job), stream.Read(job, "updates", closedTopic(1, 1, 2, 3).source)
		stream.ProcessUnkeyed(stream.Read(job, "in", closedTopic[string](1).source), "op", func(s *stream.Subtask, emit func(int)) func(string) error {
			table := stream.NewTable(s, "table", stream.Broadcast(updates), func(n int, w stream.TableWriter[int, int]) error {
				w.Set(n, 1/(n-2))
				return nil
			})
			s.OnEnd(func() error { emit(table.Len()); return nil })
			return discard[string](s)
		}, stream.FailuresTo(side)).Write("out", sizes.sink())
		side.Stream().Write("failed", failed.sink())
	}
	r := newRig(t, time.Hour)
	r.start(3, build)
	r.replay(3, build)
	r.replay(3, build)
	r.finish()
	same(t, sizes.all(), []int{2, 2, 2})
	if got := failed.all(); len(got) != 1 || got[0].Record != 2 {
		t.Errorf("set aside %+v", got)
	}
}

func TestAKeyedSinkNamesTheKey(t *testing.T) {
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		stream.KeyBy(stream.Read(job, "in", closedTopic(1, 104).source), lastDigits).Write("out", func(*stream.Subtask) func(int) error {
			return func(int) error { return errors.New("refused") }
		})
	})
	mentions(t, r.attempt.Wait(), `operator "out"`, `the record 104 of key "7"`)
}

func TestOptionsThatWouldLoseRecordsAreRefused(t *testing.T) {
	_, err := jobtest.Compile("test", func(job *stream.Job) {
		job.RestartPolicy(0, 0)
		side := stream.NewSide[stream.Failed[string]](job)
		called := stream.MapAsync(stream.Read(job, "in", closedTopic(1, 1).source), "call", echo, stream.GiveUpAfter(time.Second))
		called.Write("out", discard[int], stream.FailuresTo(side))
		side.Stream().Write("failed", discard[stream.Failed[string]])
	})
	mentions(t, err, "RestartPolicy needs", "GiveUpAfter would lose records", "none of the operator's inputs")
}

func TestUnorderedResultsOvertakeASlowCallButNoWatermark(t *testing.T) {
	in, release := newTopic[int](1), make(chan struct{})
	var answered, written atomic.Int64
	var order []int
	r := newRig(t, time.Hour)
	in.add(0, 0)
	r.start(1, func(job *stream.Job) {
		timed := stream.Read(job, "in", in.source).WithEventTime(func(n int) time.Time { return second(1 + n/3) })
		stream.MapAsync(timed, "call", func(ctx context.Context, n int) (int, error) {
			defer answered.Add(1)
			if n == 1 {
				return waitFor[int](release)(ctx, n)
			}
			return n, nil
		}, stream.Unordered(), stream.Timeout(time.Hour)).Write("out", func(*stream.Subtask) func(int) error {
			return func(n int) error {
				order = append(order, n)
				written.Add(1)
				return nil
			}
		})
	})
	r.until("the first watermark is set", func() bool { return written.Load() == 1 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	in.add(0, 1, 2, 3) // Only the last of them moves the watermark.
	r.until("the fast results are out", func() bool { return written.Load() == 3 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	in.add(0, 4)
	r.until("the record behind the watermark has its answer", func() bool { return answered.Load() == 4 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	close(release)
	in.close()
	r.finish()
	if !slices.Equal(order[3:], []int{1, 4}) {
		t.Errorf("the results came in the order %v", order)
	}
}

func TestACallThatKeepsFailingShowsItsKeyAndRecord(t *testing.T) {
	t.Parallel()
	in, release := newTopic[int](1), make(chan struct{})
	build := func(job *stream.Job) {
		counted := stream.Process(stream.KeyBy(stream.Read(job, "in", in.source), lastDigits), "count", count[int])
		stream.MapAsync(counted, "call", func(_ context.Context, record tally) (int, error) {
			if record.Key == "8" {
				<-release // It ignores its context.
			}
			return 0, stream.Retryable(errors.New("busy"))
		}, stream.Timeout(time.Millisecond)).Write("out", discard[int])
	}
	r := newRig(t, time.Hour)
	shows := func(text string) {
		r.until("the status shows "+text, func() bool {
			stats := r.attempt.Stats()
			return strings.Contains(strings.Join(stats.GetTroubles(), "\n"), text) && trouble.OldestCall(stats) > 0
		})
	}
	defer close(release)
	in.add(0, 7)
	r.start(1, build)
	shows(`key "7": the record {"Key":"7","N":1}: busy`)
	r.checkpoint(weirpb.Barrier_PERIODIC)
	in.add(0, 8)
	r.start(1, build)
	shows(`key "7": the record {"Key":"7","N":1}: busy`)
	shows(`key "8": the record {"Key":"8","N":1}: the call goes on`)
}
