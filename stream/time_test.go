package stream_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// second reads a number as that many seconds after the epoch.
func second(n int) time.Time { return time.Unix(int64(n), 0) }

// refuseLate passes numbers on, and fails if one is behind the watermark or has lost its timestamp.
func refuseLate(s *stream.Scope[string], emit func(int)) func(int) error {
	return func(n int) error {
		if !s.Time().Equal(second(n)) || s.Time().Before(s.Watermark()) {
			return fmt.Errorf("%d came at %v, with the watermark at %v", n, s.Time(), s.Watermark())
		}
		emit(n)
		return nil
	}
}

// echoLater emits each number when the watermark is ten seconds past it.
func echoLater(in stream.Stream[int]) stream.Stream[int] {
	return stream.Process(stream.KeyBy(in, identity[int]), "echo", func(s *stream.Scope[int], emit func(int)) func(int) error {
		timer := stream.NewTimer(s, "echo", func(time.Time) error { emit(s.Key()); return nil })
		return func(n int) error {
			if s.Time().Before(s.Watermark()) {
				emit(-n)
			} else {
				timer.Set(second(n + 10))
			}
			return nil
		}
	})
}

// step waits until all that was added has had its effect.
func (r *rig) step(in *topic[int]) {
	r.Helper()
	r.until("all is read", in.drained)
	r.checkpoint(weirpb.Barrier_SETTLED)
}

func onBothBackends(t *testing.T, test func(*rig)) {
	for _, backend := range []weirpb.Backend{weirpb.Backend_HEAP, weirpb.Backend_PEBBLE} {
		t.Run(backend.String(), func(t *testing.T) {
			r := newRig(t, time.Hour)
			r.backend = backend
			test(r)
		})
	}
}

func TestTimersAndTheWatermarkSurviveARescale(t *testing.T) {
	onBothBackends(t, func(r *rig) {
		in, out := newTopic[int](1), &book[int]{}
		build := func(job *stream.Job) {
			echoLater(stream.Read(job, "in", in.source).WithEventTime(second, stream.MaxDisorder(5*time.Second))).Write("out", out.sink())
		}
		r.start(2, build)
		in.add(0, 1, 8, 16)
		r.step(in)
		same(r, out.all(), []int{1})

		r.start(3, build)
		in.add(0, 10, 11, 23)
		r.step(in)
		same(r, out.all(), []int{1, -10, 8})

		r.checkpoint(weirpb.Barrier_STOP)
		same(r, out.all(), []int{1, -10, 8})
		r.start(1, build)
		r.checkpoint(weirpb.Barrier_FINAL)
		same(r, out.all(), []int{1, -10, 8, 11, 16, 23})
	})
}

func TestTheSlowestSplitHoldsTheWatermarkUntilItIsIdle(t *testing.T) {
	for _, parallelism := range []int{1, 4} {
		in, out := newTopic[int](3), &book[int]{}
		r := newRig(t, time.Hour)
		start := func(options ...stream.TimeOption) {
			r.start(parallelism, func(job *stream.Job) {
				echoLater(stream.Read(job, "in", in.source).WithEventTime(second, options...)).Write("out", out.sink())
			})
		}
		in.add(0, 1, 30, 100)
		in.add(1, 2, 20)
		in.add(2, 3, 95)
		in.closePartition(2)
		start()
		r.step(in)
		same(t, out.all(), []int{1, 2, 3})

		// One input has ended and the rest are idle: time advances, but not to its end.
		start(stream.IdleAfter(time.Millisecond))
		r.until("time goes on", func() bool { r.step(in); return out.len() > 4 })
		same(t, out.all(), []int{1, 2, 3, 20, 30})
	}
}

func TestABlockedSinkMakesNoSplitIdle(t *testing.T) {
	t.Parallel()
	const records = 100_000
	out := &book[int]{}
	var blocked atomic.Bool
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		timed := stream.Read(job, "in", closedTopic(2, upTo(records)...).source).WithEventTime(second, stream.IdleAfter(time.Millisecond))
		stream.Map(stream.Process(stream.KeyBy(timed, lastDigits), "check", refuseLate), func(n int) int {
			if n > 100 && !blocked.Swap(true) {
				time.Sleep(500 * time.Millisecond)
			}
			return n
		}).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), upTo(records))
}

// files is a source of many splits that end, each covering the same times.
type files struct {
	count, length int
	// dawdle, if set, runs before each record of split 0.
	dawdle func()
}

func (f files) List(_ context.Context, listing *stream.Listing[int]) error {
	for i := range f.count {
		listing.Add(stream.Split[int]{Name: "file", Index: i})
	}
	return nil
}

func (f files) Read(_ context.Context, split stream.Split[int], out *stream.Output[int, int]) error {
	for n := split.Position; n < f.length; n++ {
		if split.Index == 0 && f.dawdle != nil {
			f.dawdle()
		}
		if err := out.Emit(n, n+1); err != nil {
			return err
		}
	}
	return nil
}

func (f files) source(*stream.Subtask) stream.Reader[int, int] { return f }

func TestUnreadSplitsHoldTheWatermark(t *testing.T) {
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		timed := stream.Read(job, "in", files{count: 200, length: 30}.source).WithEventTime(second)
		stream.Process(stream.KeyBy(timed, lastDigits), "check", refuseLate).Write("out", out.sink())
	})
	r.finish()
	if out.len() != 200*30 {
		t.Errorf("got %d records, want %d", out.len(), 200*30)
	}
}

func TestASplitThatRunsAheadIsPaused(t *testing.T) {
	for _, parallelism := range []int{1, 2} {
		var lead atomic.Int64
		r := newRig(t, time.Hour)
		r.start(parallelism, func(job *stream.Job) {
			in := files{count: 2, length: 1000, dawdle: func() { time.Sleep(100 * time.Microsecond) }}
			timed := stream.Read(job, "in", in.source).WithEventTime(second)
			stream.Process(stream.KeyBy(timed, func(int) bool { return true }), "lead", func(s *stream.Scope[bool], _ func(int)) func(int) error {
				return func(n int) error {
					lead.Store(max(lead.Load(), int64(n)-max(s.Watermark().Unix(), 0)))
					return nil
				}
			})
		})
		r.finish()
		if lead.Load() > 700 {
			t.Errorf("at parallelism %d, a split ran %d of 1,000 seconds ahead", parallelism, lead.Load())
		}
	}
}

// Timers fall due all at once behind a slow sink. A checkpoint and a crash both
// get their turn, and what the timers emit is never late downstream.
func TestABarrierGetsItsTurnAmongManyTimers(t *testing.T) {
	const timers = 100_000
	onBothBackends(t, func(r *rig) {
		in, out := newTopic[int](1), &book[int]{}
		var slow atomic.Bool
		var fired, watermark atomic.Int64
		build := func(job *stream.Job) {
			timed := stream.Read(job, "in", in.source).WithEventTime(second, stream.MaxDisorder(timers*time.Second))
			stamps := stream.Map(echoLater(timed), func(n int) int { return n + 10 })
			stream.Process(stream.KeyBy(stamps, lastDigits), "sink", func(s *stream.Scope[string], emit func(int)) func(int) error {
				onTime := refuseLate(s, emit)
				return func(n int) error {
					fired.Add(1)
					watermark.Store(s.Watermark().Unix())
					if slow.Load() {
						time.Sleep(time.Millisecond)
					}
					return onTime(n)
				}
			}).Write("out", out.sink())
		}
		slow.Store(true)
		in.add(0, rand.New(rand.NewPCG(1, 2)).Perm(timers)...)
		in.closePartition(0)
		stayOpen := func(job *stream.Job) {
			build(job)
			stream.Read(job, "endless", newTopic[int](1).source).Write("nothing", discard[int])
		}
		r.start(1, stayOpen)
		r.until("the watermark follows the timers", func() bool { return watermark.Load() > 20 })
		r.checkpoint(weirpb.Barrier_PERIODIC)
		r.crash()
		if fired.Load() > timers/2 {
			r.Errorf("the checkpoint waited for %d timers", fired.Load())
		}

		slow.Store(false)
		r.start(2, stayOpen)
		r.checkpoint(weirpb.Barrier_FINAL)
		same(r, out.all(), upTo(timers + 10)[10:])
	})
}

func TestWallTimersAndTTLFollowTheClock(t *testing.T) {
	onBothBackends(t, func(r *rig) {
		var minutes atomic.Int64
		r.run.Now = func() time.Time { return second(60 * int(minutes.Load())) }
		in, out := newTopic[int](1), &book[string]{}
		build := func(job *stream.Job) {
			keyed := stream.KeyBy(stream.Read(job, "in", in.source), func(n int) int { return max(n, -n) })
			stream.Process(keyed, "remind", func(s *stream.Scope[int], emit func(string)) func(int) error {
				fresh := stream.NewValue[bool](s, "fresh", stream.TTL(150*time.Second))
				var timer *stream.Timer
				timer = stream.NewWallTimer(s, "remind", func(at time.Time) error {
					_, alive := fresh.Get()
					emit(fmt.Sprint(s.Key(), " at ", at.Minute(), " ", alive))
					timer.Set(at.Add(2 * time.Minute))
					return nil
				})
				return func(n int) error {
					fresh.Set(true)
					if n < 0 {
						timer.Clear()
					} else {
						timer.Set(s.Now().Add(2 * time.Minute))
					}
					return nil
				}
			}).Write("out", out.sink())
		}
		r.start(2, build)
		in.add(0, 1, 2, 3)
		r.step(in)
		minutes.Store(1)
		in.add(0, 2, -3)
		r.step(in)

		r.start(3, build)
		minutes.Store(2)
		r.step(in)
		same(r, out.all(), []string{"1 at 2 true"})
		minutes.Store(3)
		r.step(in)
		r.checkpoint(weirpb.Barrier_FINAL)
		same(r, out.all(), []string{"1 at 2 true", "2 at 3 true", "1 at 4 false", "2 at 5 true"})
	})
}
