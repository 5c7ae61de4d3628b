package stream_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// scripted is a source made of two functions.
type scripted struct {
	list func(*stream.Listing[int]) error
	read func(stream.Split[int], *stream.Output[int, int]) error
}

func (s scripted) source(*stream.Subtask) stream.Reader[int, int] { return s }

func (s scripted) List(_ context.Context, listing *stream.Listing[int]) error { return s.list(listing) }

func (s scripted) Read(_ context.Context, split stream.Split[int], out *stream.Output[int, int]) error {
	return s.read(split, out)
}

func TestARetryableReadGoesOnFromItsPosition(t *testing.T) {
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(1, func(job *stream.Job) {
		stream.Read(job, "in", scripted{
			list: func(l *stream.Listing[int]) error { l.Add(stream.Split[int]{Name: "only"}); return nil },
			read: func(split stream.Split[int], out *stream.Output[int, int]) error {
				if split.Position == 3 {
					return nil
				}
				return errors.Join(out.Emit(split.Position, split.Position+1), stream.Retryable(errors.New("hung up")))
			},
		}.source).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), upTo(3))
}

// Each split starts at the time of its first listing, which must be saved before
// anything is read. Checkpoints right after a restore hold each split once.
func TestStartingPositionsAreSavedAndSplitsAreDiscovered(t *testing.T) {
	var splits, now, read atomic.Int64
	out := &book[int]{}
	var blocked atomic.Bool
	build := func(job *stream.Job) {
		stream.Read(job, "in", scripted{
			list: func(l *stream.Listing[int]) error {
				for i := range int(splits.Load()) {
					l.Add(stream.Split[int]{Name: "split", Index: i, Position: int(now.Load())})
				}
				l.Again(time.Millisecond)
				return nil
			},
			read: func(split stream.Split[int], out *stream.Output[int, int]) error {
				if blocked.Load() {
					return errors.New("crash")
				}
				if split.Position < 0 {
					return nil
				}
				defer read.Add(1)
				return out.Emit(100*split.Index+split.Position, -1)
			},
		}.source).Write("out", out.sink())
	}
	r := newRig(t, time.Hour)
	splits.Store(3)
	now.Store(1)
	blocked.Store(true)
	r.start(2, build)
	mentions(t, r.attempt.Wait(), "crash")

	now.Store(2)
	blocked.Store(false)
	r.start(4, build)
	splits.Store(5)
	r.until("all five are read", func() bool { return read.Load() == 5 })
	r.until("all five are out", func() bool { r.checkpoint(weirpb.Barrier_PERIODIC); return out.len() == 5 })
	for _, parallelism := range []int{3, 1} {
		r.start(parallelism, build)
		r.checkpoint(weirpb.Barrier_PERIODIC)
	}
	same(t, out.all(), []int{1, 101, 201, 302, 402})
}

func TestACheckpointBeforeTheFirstListingKeepsEachRestoredSplit(t *testing.T) {
	in, out := newTopic[int](3), &book[int]{}
	r := newRig(t, time.Hour)
	start := func(parallelism int, source stream.Source[int, int]) {
		r.start(parallelism, func(job *stream.Job) { stream.Read(job, "in", source).Write("out", out.sink()) })
	}
	for i := range 3 {
		in.add(i, i)
	}
	start(2, in.source)
	r.until("all is read", in.drained)
	r.checkpoint(weirpb.Barrier_PERIODIC)

	start(4, scripted{list: func(*stream.Listing[int]) error { return stream.Retryable(errors.New("no listing yet")) }}.source)
	r.checkpoint(weirpb.Barrier_PERIODIC)

	for i := range 3 {
		in.add(i, 3+i)
	}
	in.close()
	start(1, in.source)
	r.finish()
	same(t, out.all(), upTo(6))
}
