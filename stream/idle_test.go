package stream_test

import (
	"context"
	"sync"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// A race makes the output for second 110 leave only when that for second 150 has arrived downstream.
type race struct{ arrived chan struct{} }

// timers emits each of the given times when it comes, from the subtask with the same index.
func (r race) timers(in stream.Stream[int], id string, times ...int) stream.Stream[int] {
	keys := stream.FlatMap(in, func(_ int, emit func(int)) {
		for key := range 20 {
			emit(key)
		}
	})
	return stream.Process(stream.KeyBy(keys, identity[int]), id, func(s *stream.Scope[int], emit func(int)) func(int) error {
		timer := stream.NewTimer(s, "due", func(at time.Time) (err error) {
			n := int(at.Unix())
			if n == 110 {
				n, err = waitFor[int](r.arrived)(s.Context(), n)
			}
			emit(n)
			return err
		})
		var once sync.Once
		return func(int) error {
			if s.Index() < len(times) {
				once.Do(func() { timer.Set(second(times[s.Index()])) })
			}
			return nil
		}
	})
}

func TestTimersOfAnIdleOperatorAreNotLateDownstream(t *testing.T) {
	type ints = stream.Stream[int]
	siblings := func(r race, a, _ ints) ints { return r.timers(a, "both", 110, 150) }
	branches := func(r race, a, _ ints) ints { return stream.Union(r.timers(a, "slow", 110), r.timers(a, "fast", 150)) }
	sources := func(r race, a, b ints) ints { return stream.Union(r.timers(a, "slow", 110), r.timers(b, "fast", 150)) }
	shortcut := func(r race, a, _ ints) ints {
		return stream.Union(r.timers(a, "slow", 110), stream.Filter(a, func(n int) bool { return n == 150 }))
	}
	for name, c := range map[string]struct {
		graph func(r race, a, b ints) ints
		wakes bool
	}{
		"subtasks wake":    {siblings, true},
		"subtasks drain":   {siblings, false},
		"branches wake":    {branches, true},
		"the source wakes": {shortcut, true},
		"sources drain":    {sources, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, out := newTopic[int](2), newTopic[int](2), &book[int]{}
			for _, in := range []*topic[int]{a, b} {
				in.add(0, 1)
				in.add(1, 100)
				in.closePartition(1)
			}
			race := race{make(chan struct{})}
			r := newRig(t, time.Hour)
			r.start(2, func(job *stream.Job) {
				read := func(id string, in *topic[int]) ints {
					timed := stream.Read(job, id, in.source).WithEventTime(second, stream.IdleAfter(time.Millisecond))
					timed.Write(id+"-all", discard[int])
					return timed
				}
				stream.Map(onTime(c.graph(race, read("a", a), read("b", b))), func(n int) int {
					if n == 150 {
						close(race.arrived)
					}
					return n
				}).Write("out", out.sink())
			})
			r.until("all is idle", func() bool { return r.watermarkOfLastTask() == 100 })
			r.step(a)
			if c.wakes {
				a.add(0, 150)
				r.until("time goes on", func() bool { return r.watermarkOfLastTask() == 150 })
			}
			r.checkpoint(weirpb.Barrier_FINAL)
			same(t, out.all(), []int{110, 150})
		})
	}
}

// polled has two splits of one record each. The first keeps looking for more, as the reader of a followed file does.
type polled struct{ caughtUp chan struct{} }

func (p polled) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "polled", Endless: true})
	listing.Add(stream.Split[int]{Name: "other", Endless: true})
	return nil
}

func (p polled) Read(ctx context.Context, split stream.Split[int], out *stream.Output[int, int]) error {
	if split.Name == "other" {
		if _, err := waitFor[int](p.caughtUp)(ctx, 0); err != nil {
			return err
		}
		return out.Emit(100, 1)
	}
	err := out.Emit(1, 1)
	if err == nil {
		err = out.CaughtUp()
	}
	for close(p.caughtUp); err == nil; {
		err = out.CaughtUp()
	}
	return err
}

func TestBackpressureMakesNoPolledSplitIdle(t *testing.T) {
	t.Parallel()
	r := newRig(t, time.Hour)
	r.start(1, func(job *stream.Job) {
		source := func(*stream.Subtask) stream.Reader[int, int] { return polled{make(chan struct{})} }
		timed := stream.Read(job, "in", source).WithEventTime(second, stream.IdleAfter(300*time.Millisecond))
		stream.MapAsync(timed, "stuck", waitFor[int](nil), stream.Concurrency(1)).Write("out", discard[int])
	})
	var source *weirpb.Stats_Task
	r.until("the source has been blocked for long", func() bool {
		for _, task := range r.attempt.Stats().GetTasks() {
			source = task
		}
		return source.GetBackpressured().AsDuration() > time.Second
	})
	if source.SlowestSplit != "polled#0" {
		t.Errorf("the split that holds time back is %q, and should be the one that cannot look for records", source.SlowestSplit)
	}
}
