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

// growing is a topic whose partitions come into being one by one. Left to itself, it would list once an hour.
type growing struct {
	*topic[int]
	exist, listings atomic.Int64
}

func (g *growing) source(*stream.Subtask) stream.Reader[int, int] { return g }

func (g *growing) List(_ context.Context, listing *stream.Listing[int]) error {
	g.listings.Add(1)
	for i := range int(g.exist.Load()) {
		listing.Add(stream.Split[int]{Name: "topic", Index: i, Endless: true})
	}
	listing.Again(time.Hour)
	return nil
}

func (g *growing) start(r *rig, parallelism int, out *book[int]) {
	r.start(parallelism, func(job *stream.Job) {
		onTime(stream.Read(job, "in", g.source).WithEventTime(second)).Write("out", out.sink())
	})
}

// At parallelism 1 the new split is the busy subtask's own. Otherwise it belongs to one that had none, and is idle.
func TestTheFirstRecordsOfANewSplitAreNotLate(t *testing.T) {
	for _, parallelism := range []int{1, 2, 4} {
		t.Run(fmt.Sprint(parallelism), func(t *testing.T) {
			t.Parallel()
			in, out := &growing{topic: newTopic[int](2)}, &book[int]{}
			in.exist.Store(1)
			in.add(0, 10)
			r := newRig(t, time.Hour)
			in.start(r, parallelism, out)
			r.until("time has begun", func() bool { return r.watermarkOfLastTask() == 10 })

			in.add(1, 11)
			in.exist.Store(2)
			in.add(0, 100)
			r.until("time goes on", func() bool { return r.watermarkOfLastTask() > 10 })
			if got := r.watermarkOfLastTask(); got != 11 {
				t.Fatalf("the watermark is at %d, past the new split's 11", got)
			}
			in.add(1, 200)
			r.until("time follows both splits", func() bool { return r.watermarkOfLastTask() == 100 })
			r.checkpoint(weirpb.Barrier_FINAL)
			same(t, out.all(), []int{10, 11, 100, 200})
		})
	}
}

func TestASourceWhoseTimeStandsStillDoesNotList(t *testing.T) {
	t.Parallel()
	in := &growing{topic: newTopic[int](1)}
	in.exist.Store(1)
	in.add(0, 10)
	r := newRig(t, time.Hour)
	in.start(r, 2, &book[int]{})
	r.until("time has begun", func() bool { return r.watermarkOfLastTask() == 10 })
	before := in.listings.Load()
	for range 3 {
		last := r.attempt.Stats()
		r.until("the next statistics", func() bool { return r.attempt.Stats() != last })
	}
	if more := in.listings.Load() - before; more > 0 {
		t.Errorf("it listed %d times more", more)
	}
}

func TestAFinishedSplitIsNotNewAfterARestore(t *testing.T) {
	t.Parallel()
	in, out := &growing{topic: newTopic[int](2)}, &book[int]{}
	in.exist.Store(2)
	in.add(0, 10)
	in.closePartition(1)
	r := newRig(t, time.Hour)
	in.start(r, 2, out)
	r.until("time has begun", func() bool { return r.watermarkOfLastTask() == 10 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	in.start(r, 2, out)
	in.add(0, 100)
	r.until("time goes on with no checkpoint", func() bool { return r.watermarkOfLastTask() == 100 })
}
