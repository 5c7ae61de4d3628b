package stream_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

const lanes = 12

func laneOf(n int) int { return n % lanes }

func byLane(in stream.Stream[int], id string) stream.Stream[int] {
	return stream.Process(stream.KeyBy(in, laneOf), id, func(_ *stream.Scope[int], emit func(int)) func(int) error {
		return func(n int) error { emit(n); return nil }
	})
}

// Two records of one lane are sure to keep their order only if one subtask emits both.
func TestRestoredCallsGoWhereTheLaterRecordsOfTheirLaneDo(t *testing.T) {
	type ints = stream.Stream[int]
	for name, before := range map[string]func(ints) ints{
		"a split":      identity[ints],
		"a key":        func(in ints) ints { return stream.Map(byLane(in, "keyed"), identity[int]) },
		"another call": func(in ints) ints { return stream.MapAsync(byLane(in, "keyed"), "first", echo) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, release := newTopic[int](lanes), make(chan struct{})
			var called atomic.Int64
			var mu sync.Mutex
			got := map[int][]string{}
			build := func(job *stream.Job) {
				stream.MapAsync(before(stream.Read(job, "in", in.source)), "call", func(ctx context.Context, n int) (int, error) {
					called.Add(1)
					return waitFor[int](release)(ctx, n)
				}).Write("out", func(s *stream.Subtask) func(int) error {
					return func(n int) error {
						mu.Lock()
						defer mu.Unlock()
						got[laneOf(n)] = append(got[laneOf(n)], fmt.Sprint(n/lanes, " on subtask ", s.Index()))
						return nil
					}
				})
			}
			r := newRig(t, time.Hour)
			for n := range lanes {
				in.add(n, n)
			}
			r.start(2, build)
			r.until("all calls hang", func() bool { return called.Load() == lanes })
			r.checkpoint(weirpb.Barrier_PERIODIC)
			r.start(5, build)
			r.checkpoint(weirpb.Barrier_PERIODIC)
			r.crash()

			close(release)
			for n := range lanes {
				in.add(n, lanes+n)
			}
			in.close()
			r.start(3, build)
			r.finish()
			for lane := range lanes {
				if two := got[lane]; len(two) != 2 || two[0][0] != '0' || two[1] != "1"+two[0][1:] {
					t.Errorf("lane %d came out as %q", lane, two)
				}
			}
		})
	}
}

func TestCallsThatHaveNoLaneAreNeverRescaled(t *testing.T) {
	type ints = stream.Stream[int]
	for name, before := range map[string]func(ints) ints{
		"a union": func(in ints) ints { return stream.Union(in, stream.Filter(in, func(int) bool { return false })) },
		"no key": func(in ints) ints {
			return stream.ProcessUnkeyed(in, "unkeyed", func(_ *stream.Subtask, emit func(int)) func(int) error {
				return func(n int) error { emit(n); return nil }
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, out, release := newTopic[int](1), &book[int]{}, make(chan struct{})
			var called atomic.Int64
			build := func(job *stream.Job) {
				stream.MapAsync(before(stream.Read(job, "in", in.source)), "call", func(ctx context.Context, n int) (int, error) {
					called.Add(1)
					defer time.Sleep(20 * time.Millisecond)
					return waitFor[int](release)(ctx, n)
				}).Write("out", out.sink())
			}
			in.add(0, upTo(10)...)
			r := newRig(t, time.Hour)
			r.start(1, build)
			r.until("all calls hang", func() bool { return called.Load() == 10 })
			r.checkpoint(weirpb.Barrier_PERIODIC)

			r.start(2, build)
			if err := r.attempt.Wait(); err == nil || !strings.Contains(err.Error(), "only at parallelism 1") {
				t.Fatalf("another parallelism gave %v", err)
			}

			r.start(1, build)
			close(release)
			r.checkpoint(weirpb.Barrier_ALIGNED)
			same(t, out.all(), upTo(10))
			in.close()
			r.start(2, build)
			r.finish()
			same(t, out.all(), upTo(10))
		})
	}
}

func TestWaitingForCallsLetsNoneOutBehindAHook(t *testing.T) {
	t.Parallel()
	in, out, hooked := newTopic[int](1), &book[int]{}, make(chan struct{})
	var called atomic.Int64
	var once sync.Once
	build := func(job *stream.Job) {
		first := stream.MapAsync(stream.Read(job, "in", in.source), "first", func(ctx context.Context, n int) (int, error) {
			called.Add(1)
			if n == 0 {
				return n, nil
			}
			return waitFor[int](hooked)(ctx, n)
		})
		batched := stream.ProcessUnkeyed(first, "batch", func(s *stream.Subtask, emit func(int)) func(int) error {
			var batch []int
			s.OnCheckpoint(func(stream.Checkpoint) error {
				for _, n := range batch {
					emit(n)
					once.Do(func() { close(hooked) })
				}
				batch = nil
				return nil
			})
			return func(n int) error { batch = append(batch, n); called.Add(1); return nil }
		})
		stream.MapAsync(batched, "second", func(_ context.Context, n int) (int, error) {
			time.Sleep(50 * time.Millisecond)
			return n, nil
		}).Write("out", out.sink())
	}
	in.add(0, upTo(5)...)
	r := newRig(t, time.Hour)
	r.start(1, build)
	r.until("one record is in the batch and four calls hang", func() bool { return called.Load() == 6 })
	r.checkpoint(weirpb.Barrier_ALIGNED)
	r.start(1, build)
	r.checkpoint(weirpb.Barrier_SETTLED)
	same(t, out.all(), upTo(5))
}
