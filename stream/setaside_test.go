package stream_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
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

func TestARecordThatDiffersOnEveryReplayFailsTheJobThoughCheckpointsComplete(t *testing.T) {
	t.Parallel()
	var id atomic.Int64
	var answer chan struct{}
	in := newTopic[int](1)
	build := func(job *stream.Job) {
		side := stream.NewSide[stream.Failed[int]](job)
		called := stream.MapAsync(stream.Read(job, "in", in.source), "call", waitFor[int](answer), stream.Timeout(time.Hour))
		stream.Map(called, func(int) int { return int(id.Add(1)) }).Write("out", func(*stream.Subtask) func(int) error {
			return func(int) error { return errors.New("unlucky") }
		}, stream.FailuresTo(side))
		side.Stream().Write("failed", discard[stream.Failed[int]])
	}
	in.add(0, 1)
	r := newRig(t, time.Hour)
	for range 300 {
		answer = make(chan struct{})
		r.start(1, build)
		r.checkpoint(weirpb.Barrier_PERIODIC)
		close(answer)
		if err := r.attempt.Wait(); !r.run.Restarts(err, nil) {
			mentions(t, err, "unlucky", "differs on every replay")
			return
		}
	}
	t.Error("the job restarts for ever")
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

func TestAfterARebalanceNoEqualRecordIsSetAsideInTheBadOnesPlace(t *testing.T) {
	in, out, failed := newTopic[int](1), &book[int]{}, &book[stream.Failed[int]]{}
	var attempts atomic.Int64
	var mended atomic.Bool
	build := func(job *stream.Job) {
		// Every other attempt has one more record to deal, as when its splits are read in another order.
		padded := stream.FlatMap(stream.Read(job, "in", in.source), func(n int, emit func(int)) {
			if attempts.Load()%2 == 1 {
				emit(0)
			}
			emit(n)
		})
		side := stream.NewSide[stream.Failed[int]](job)
		stream.FlatMap(stream.Rebalance(padded), func(n int, emit func(int)) {
			if n == 7 && !mended.Load() {
				panic("unlucky")
			} else if n != 0 {
				emit(n)
			}
		}, stream.FailuresTo(side)).Write("out", out.sink())
		side.Stream().Write("failed", failed.sink())
	}
	r := newRig(t, time.Hour)
	in.add(0, 7)
	r.start(2, build)
	for range 2 {
		_ = r.attempt.Wait()
		attempts.Add(1)
		r.replay(2, build)
	}
	r.until("the record is set aside", func() bool { return failed.len() == 1 })
	mended.Store(true)
	in.add(0, 7, 7)
	in.close()
	r.finish()
	same(t, out.all(), []int{7, 7})
}

func TestARecordWithNoCodecIsToldFromOthersByItsUnexportedFields(t *testing.T) {
	type event struct{ payload any }
	out, failed := &book[int]{}, &book[int]{}
	var reversed atomic.Bool
	build := func(job *stream.Job) {
		events := stream.FlatMap(stream.Read(job, "in", closedTopic(1, 0).source), func(_ int, emit func(event)) {
			pair := []event{{1}, {13}}
			if reversed.Load() {
				slices.Reverse(pair)
			}
			emit(pair[0])
			emit(pair[1])
		})
		side := stream.NewSide[stream.Failed[event]](job)
		stream.FlatMap(events, func(e event, emit func(int)) { emit(12 / (e.payload.(int) - 13)) }, stream.FailuresTo(side)).Write("out", out.sink())
		stream.Map(side.Stream(), func(f stream.Failed[event]) int { return f.Record.payload.(int) }).Write("failed", failed.sink())
	}
	r := newRig(t, time.Hour)
	r.start(1, build)
	r.replay(1, build)
	_ = r.attempt.Wait()
	reversed.Store(true)
	r.replay(1, build)
	r.finish()
	same(t, out.all(), []int{-1})
	same(t, failed.all(), []int{13})
}

func TestAJobThatIsStartedByHandSkipsAsToldAndLogsWithinBounds(t *testing.T) {
	core, logged := observer.New(zap.InfoLevel)
	run := func() ([]int, error) {
		out := &book[int]{}
		err := local.Direct(compile(t, func(job *stream.Job) {
			stream.FlatMap(stream.Read(job, "in", closedTopic(1, 1, 13, 2).source), func(n int, emit func(int)) {
				emit(n)
				if n == 13 {
					panic(strings.Repeat("long ", 1<<16))
				}
			}).Write("out", out.sink())
		}), zap.New(core))
		return out.all(), err
	}
	_, err := run()
	mentions(t, err, "It failed on the record 13", "set WEIR_SKIP=")
	failure, _ := errors.AsType[local.FailureError](err)
	t.Setenv("WEIR_SKIP", "other@0\n"+failure.GetSkip())
	got, err := run()
	if err != nil {
		t.Fatal(err)
	}
	same(t, got, []int{1, 2})
	for _, line := range logged.All() {
		if size := len(fmt.Sprint(line.Message, line.ContextMap())); size > 32<<10 {
			t.Errorf("the log line %.50q has %d bytes", line.Message, size)
		}
	}
}

func TestGuardsAllocateNothingForARecordThatDoesNotFail(t *testing.T) {
	const records = 200_000
	for _, withStream := range []bool{false, true} {
		in := closedTopic(2, upTo(records)...)
		allocations := testing.AllocsPerRun(1, func() {
			r := newRig(t, time.Hour)
			r.start(2, func(job *stream.Job) {
				var options []stream.Option
				var timeOptions []stream.TimeOption
				if withStream {
					side := stream.NewSide[stream.Failed[int]](job)
					options, timeOptions = []stream.Option{stream.FailuresTo(side)}, []stream.TimeOption{stream.FailuresTo(side)}
					defer func() { side.Stream().Write("failed", discard[stream.Failed[int]]) }()
				}
				s := stream.Read(job, "in", in.source).WithEventTime(func(int) time.Time { return second(1) }, timeOptions...)
				s = stream.Filter(stream.Map(s, identity[int], options...), func(int) bool { return true }, options...)
				s = stream.FlatMap(stream.Rebalance(s), func(n int, emit func(int)) { emit(n) }, options...)
				stream.Process(stream.KeyBy(s, func(n int) int { return n % 8 }), "op", func(_ *stream.Scope[int], emit func(int)) func(int) error {
					return func(n int) error { emit(n); return nil }
				}, options...).Write("out", discard[int])
			})
			r.finish()
		})
		if allocations > records/2 {
			t.Errorf("%d records took %.0f allocations; with a stream for failures: %v", records, allocations, withStream)
		}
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
	r.start(1, build)
	in.add(0, 8) // An attempt that has read this record cannot end before the test does.
	shows(`key "7": the record {"Key":"7","N":1}: busy`)
	shows(`key "8": the record {"Key":"8","N":1}: the call goes on`)
}
