package stream_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// onTime passes all records through one key, and fails if one is behind the watermark.
func onTime(in stream.Stream[int]) stream.Stream[int] {
	return stream.Process(stream.KeyBy(in, func(int) bool { return true }), "check", func(s *stream.Scope[bool], emit func(int)) func(int) error {
		return func(n int) error {
			if s.Time().Before(s.Watermark()) {
				return fmt.Errorf("%d came at %v, with the watermark at %v", n, s.Time(), s.Watermark())
			}
			emit(n)
			return nil
		}
	})
}

func echo(_ context.Context, n int) (int, error) { return n, nil }

func TestAWallTimerIsNotLateAfterARestore(t *testing.T) {
	var clock atomic.Int64
	in, out := newTopic[int](1), &book[int]{}
	build := func(job *stream.Job) {
		keyed := stream.KeyBy(stream.Read(job, "in", in.source).WithEventTime(second), identity[int])
		onTime(stream.Process(keyed, "remind", func(s *stream.Scope[int], emit func(int)) func(int) error {
			timer := stream.NewWallTimer(s, "remind", func(time.Time) error { emit(s.Key()); return nil })
			return func(int) error { timer.Set(second(60)); return nil }
		})).Write("out", out.sink())
	}
	r := newRig(t, time.Hour)
	r.run.Now = func() time.Time { return second(int(clock.Load())) }
	in.add(0, 100, 200)
	r.start(2, build)
	r.step(in)
	r.crash()
	clock.Store(60)
	r.start(3, build)
	r.step(in)
	same(t, out.all(), []int{100, 200})
}

func TestHooksOfASubtaskThatEndedEarlyAreNotLate(t *testing.T) {
	for name, next := range map[string]func(stream.Stream[int]) stream.Stream[int]{
		"directly":        identity[stream.Stream[int]],
		"through a call":  func(s stream.Stream[int]) stream.Stream[int] { return stream.MapAsync(s, "call", echo) },
		"through a union": func(s stream.Stream[int]) stream.Stream[int] { return stream.Map(stream.Union(s, s), identity[int]) },
	} {
		t.Run(name, func(t *testing.T) {
			var flush atomic.Bool
			in, out := newTopic[int](2), &book[int]{}
			r := newRig(t, time.Hour)
			in.add(0, 1)
			in.closePartition(0)
			in.add(1, 100)
			r.start(3, func(job *stream.Job) {
				timed := stream.Read(job, "in", in.source).WithEventTime(second)
				hooked := stream.ProcessUnkeyed(timed, "hooks", func(s *stream.Subtask, emit func(int)) func(int) error {
					s.OnEnd(func() error { emit(-1); return nil })
					s.OnCheckpoint(func(c stream.Checkpoint) error {
						if flush.Load() && !c.Last() {
							emit(-2)
						}
						return nil
					})
					return func(int) error { return nil }
				})
				onTime(next(hooked)).Write("out", out.sink())
			})
			r.until("time goes on without the subtasks that have ended", func() bool { return r.watermarkOfLastTask() == 100 })
			flush.Store(true)
			r.step(in)
			r.checkpoint(weirpb.Barrier_FINAL)
			want := []int{-1, -1, -1, -2, -2, -2}
			if name == "through a union" {
				want = append(want, want...)
			}
			same(t, out.all(), want)
		})
	}
}

func TestHooksOfAnIdleSubtaskAreNotLate(t *testing.T) {
	for name, next := range map[string]func(stream.Stream[int]) stream.Stream[int]{
		"directly":        identity[stream.Stream[int]],
		"through a call":  func(s stream.Stream[int]) stream.Stream[int] { return stream.MapAsync(s, "call", echo) },
		"through a union": func(s stream.Stream[int]) stream.Stream[int] { return stream.Union(s, stream.Filter(s, never)) },
		"through both": func(s stream.Stream[int]) stream.Stream[int] {
			s = stream.MapAsync(s, "call", func(_ context.Context, n int) (int, error) { time.Sleep(50 * time.Millisecond); return n, nil })
			return stream.Union(s, stream.Filter(s, never))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var flush atomic.Bool
			in, out := newTopic[int](2), &book[int]{}
			r := newRig(t, time.Hour)
			in.add(0, 1)
			in.add(1, 100)
			r.start(2, func(job *stream.Job) {
				timed := stream.Read(job, "in", in.source).WithEventTime(second, stream.IdleAfter(time.Millisecond))
				hooked := stream.ProcessUnkeyed(timed, "hooks", func(s *stream.Subtask, emit func(int)) func(int) error {
					s.OnCheckpoint(func(stream.Checkpoint) error {
						if flush.Load() {
							emit(-1)
						}
						return nil
					})
					return func(int) error { return nil }
				})
				onTime(stream.Map(next(hooked), identity[int])).Write("out", out.sink())
			})
			r.until("time goes on without the idle subtask", func() bool { return r.watermarkOfLastTask() == 100 })
			flush.Store(true)
			r.checkpoint(weirpb.Barrier_PERIODIC)
			flush.Store(false)
			r.step(in)
			same(t, out.all(), []int{-1, -1})
		})
	}
}

func never(int) bool { return false }

// watermarkOfLastTask returns in seconds how far the slowest subtask of the plan's last task has come.
func (r *rig) watermarkOfLastTask() (seconds int64) {
	var last uint32
	for _, task := range r.attempt.Stats().GetTasks() {
		if at := task.GetWatermarkMicros() / 1e6; task.Task > last || task.Task == last && at < seconds {
			last, seconds = task.Task, at
		}
	}
	return seconds
}

func TestAStampStaysWithItsOperator(t *testing.T) {
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(1, func(job *stream.Job) {
		timed := stream.Read(job, "in", closedTopic(1, 5).source).WithEventTime(second)
		twice := stream.FlatMap(timed, func(n int, emit func(int)) { emit(n); emit(n) })
		stream.ProcessUnkeyed(twice, "delay", func(s *stream.Subtask, emit func(int)) func(int) error {
			return func(int) error {
				s.Stamp(s.Time().Add(time.Minute))
				emit(int(s.Time().Unix()))
				return nil
			}
		}).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), []int{65, 65})
}
