package stream_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

func TestAsyncKeepsOrderAndItsLimit(t *testing.T) {
	var running, most atomic.Int64
	out := &book[int]{}
	r := newRig(t, 5*time.Millisecond)
	r.start(1, func(job *stream.Job) {
		// One input record makes more calls than the queue holds.
		numbers := stream.FlatMap(stream.Read(job, "in", closedTopic(1, 3000).source), func(n int, emit func(int)) {
			for i := range n {
				emit(i)
			}
		})
		stream.MapAsync(numbers, "call", func(_ context.Context, n int) (int, error) {
			for now := running.Add(1); most.Load() < now; {
				most.CompareAndSwap(most.Load(), now)
			}
			defer running.Add(-1)
			time.Sleep(rand.N(200 * time.Microsecond))
			return n, nil
		}, stream.Concurrency(20)).Write("out", out.sink())
	})
	r.finish()
	if !slices.Equal(out.all(), upTo(3000)) {
		t.Errorf("got %d results, or out of order", out.len())
	}
	if most.Load() > 20 || most.Load() < 2 {
		t.Errorf("%d calls ran at once, with a limit of 20", most.Load())
	}
}

func TestCallsInFlightAreCheckpointedAndHoldTheWatermark(t *testing.T) {
	t.Parallel()
	in, out := newTopic[int](1), &book[int]{}
	var hang atomic.Bool
	var hanging atomic.Int64
	build := func(job *stream.Job) {
		timed := stream.Read(job, "in", in.source).WithEventTime(second)
		called := stream.MapAsync(timed, "call", func(ctx context.Context, n int) (int, error) {
			if hang.Load() {
				hanging.Add(1)
				<-ctx.Done()
			}
			return n, ctx.Err()
		}, stream.Concurrency(4), stream.Timeout(time.Hour))
		stream.Process(stream.KeyBy(called, lastDigits), "check", refuseLate).Write("out", out.sink())
	}
	r := newRig(t, time.Hour)
	hang.Store(true)
	in.add(0, upTo(50)...)
	r.start(1, build)
	r.until("the calls hang", func() bool { return hanging.Load() == 4 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	r.checkpoint(weirpb.Barrier_STOP)

	hang.Store(false)
	in.close()
	r.start(3, build)
	r.finish()
	same(t, out.all(), upTo(50))
}

func TestAsyncRetries(t *testing.T) {
	run := func(t *testing.T, call func(ctx context.Context, try int) error) (tries int, err error) {
		var mu sync.Mutex
		r := newRig(t, time.Hour)
		r.start(1, func(job *stream.Job) {
			stream.MapAsync(stream.Read(job, "in", closedTopic(1, 1).source), "call", func(ctx context.Context, n int) (int, error) {
				mu.Lock()
				defer mu.Unlock()
				tries++
				return n, call(ctx, tries)
			}, stream.Retries(1), stream.Timeout(time.Second)).Write("out", discard[int])
		})
		err = r.attempt.Wait()
		return tries, err
	}
	t.Run("an ordinary error fails the job after the retries", func(t *testing.T) {
		tries, err := run(t, func(context.Context, int) error { return errors.New("no such customer") })
		mentions(t, err, `operator "call"`, "failed 2 times", "no such customer")
		if tries != 2 {
			t.Errorf("%d tries, want 2", tries)
		}
	})
	t.Run("timeouts and retryable errors do not count", func(t *testing.T) {
		tries, err := run(t, func(ctx context.Context, try int) error {
			switch try {
			case 1:
				<-ctx.Done()
				return ctx.Err()
			case 2, 3:
				return stream.Retryable(errors.New("busy"))
			}
			return nil
		})
		if err != nil || tries != 4 {
			t.Errorf("got %v after %d tries, want success after 4", err, tries)
		}
	})
}

// BenchmarkAsync makes 20 ms calls, 100 at a time, with a checkpoint every 100 ms. The bound is 5,000 records/s.
func BenchmarkAsync(b *testing.B) {
	const records = 20_000
	var checkpoints atomic.Int64
	for b.Loop() {
		r := newRig(b, 100*time.Millisecond)
		r.start(1, func(job *stream.Job) {
			stream.MapAsync(stream.Read(job, "in", closedTopic(1, upTo(records)...).source), "call", func(_ context.Context, n int) (int, error) {
				time.Sleep(20 * time.Millisecond)
				return n, nil
			}, stream.Concurrency(100)).Write("out", func(s *stream.Subtask) func(int) error {
				s.OnCheckpoint(func(stream.Checkpoint) error { checkpoints.Add(1); return nil })
				return discard[int](s)
			})
		})
		r.finish()
	}
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
	b.ReportMetric(float64(checkpoints.Load())/b.Elapsed().Seconds(), "checkpoints/s")
}

// Otherwise a call that takes longer to fail than a checkpoint interval would restart the job for ever.
func TestAFailedCallSaysWhetherItsRecordWasRestored(t *testing.T) {
	in, fail := newTopic[int](1), make(chan struct{})
	build := func(job *stream.Job) {
		stream.MapAsync(stream.Read(job, "in", in.source), "call", func(context.Context, int) (int, error) {
			<-fail
			return 0, errors.New("poison")
		}, stream.Retries(0)).Write("out", discard[int])
	}
	r := newRig(t, time.Hour)
	in.add(0, 1)
	r.start(1, build)
	r.until("the record is read", in.drained)
	err := r.attempt.Checkpoint(weirpb.Barrier_PERIODIC)
	close(fail)
	if err != nil {
		t.Fatal(err)
	}
	for _, restored := range []bool{false, true} {
		if failure, ok := errors.AsType[local.FailureError](r.attempt.Wait()); !ok || failure.Restored != restored || failure.Kind != weirpb.Failure_JOB {
			t.Fatalf("got %+v, and want a failure with restored = %v", failure.Failure, restored)
		}
		r.start(1, build)
	}
}

func TestWhatAHookEmitsIntoACallIsCommittedAtTheEnd(t *testing.T) {
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(1, func(job *stream.Job) {
		flushed := stream.ProcessUnkeyed(stream.Read(job, "in", closedTopic(1, 1).source), "flush", func(s *stream.Subtask, emit func(int)) func(int) error {
			s.OnCheckpoint(func(c stream.Checkpoint) error {
				if c.Last() {
					emit(7)
				}
				return nil
			})
			return discard[int](s)
		})
		stream.MapAsync(flushed, "call", echo).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), []int{7})
}

// Otherwise they would be made again after every rescale.
func TestAStopWaitsForCallsInFlight(t *testing.T) {
	in, out, stopping := newTopic[int](1), &book[int]{}, make(chan struct{})
	r := newRig(t, time.Hour)
	in.add(0, upTo(10)...)
	r.start(1, func(job *stream.Job) {
		numbers := stream.Read(job, "in", func(s *stream.Subtask) stream.Reader[int, int] {
			s.OnCheckpoint(func(c stream.Checkpoint) error {
				if c.Last() {
					close(stopping)
				}
				return nil
			})
			return in.source(s)
		})
		stream.MapAsync(stream.Rebalance(numbers), "call", waitFor[int](stopping)).Write("out", out.sink())
	})
	r.until("all is read", in.drained)
	r.checkpoint(weirpb.Barrier_STOP)
	same(t, out.all(), upTo(10))
}

func TestAFatalErrorIsNeitherRetriedNorSetAside(t *testing.T) {
	var tries atomic.Int64
	fail := func(int) (int, error) {
		tries.Add(1)
		return 0, stream.Fatal(errors.New("no licence"))
	}
	for name, build := range map[string]func(*stream.Job, stream.Stream[int]) stream.Stream[int]{
		"MapAsync": func(_ *stream.Job, in stream.Stream[int]) stream.Stream[int] {
			return stream.MapAsync(in, "call", func(_ context.Context, n int) (int, error) { return fail(n) })
		},
		"TryMap": func(job *stream.Job, in stream.Stream[int]) stream.Stream[int] {
			failures := stream.NewSide[stream.Failed[int]](job)
			mapped := stream.TryMap(in, fail, failures)
			failures.Stream().Write("failures", discard[stream.Failed[int]])
			return mapped
		},
	} {
		tries.Store(0)
		r := newRig(t, time.Hour)
		r.start(1, func(job *stream.Job) {
			build(job, stream.Read(job, "in", closedTopic(1, 1).source)).Write("out", discard[int])
		})
		err := r.attempt.Wait()
		if failure, ok := errors.AsType[local.FailureError](err); !ok || failure.Kind != weirpb.Failure_FATAL || tries.Load() != 1 {
			t.Errorf("%s: got %v after %d tries, and want a fatal failure after one", name, err, tries.Load())
		}
	}
}
