package stream_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// awaitHeadway waits for a new report in which some task makes headway, or none does.
func (r *rig) awaitHeadway(want bool) {
	r.Helper()
	before := r.attempt.Stats()
	r.until("the headway is as expected", func() bool {
		stats := r.attempt.Stats()
		return stats != before && len(stats.GetTasks()) > 0 &&
			want == slices.ContainsFunc(stats.Tasks, func(task *weirpb.Stats_Task) bool { return task.Headway != nil })
	})
}

// pace is user code that is slow at first, and blocks once it is told to.
type pace struct {
	blocks  atomic.Bool
	release chan struct{}
}

func (p *pace) step() {
	wait := time.After(20 * time.Millisecond)
	if p.blocks.Load() {
		wait = nil
	}
	select {
	case <-wait:
	case <-p.release:
	}
}

func keeping[T any](in *topic[int], options ...stream.StateOption) func(*stream.Job) {
	return func(job *stream.Job) {
		stream.Process(stream.KeyBy(stream.Read(job, "in", in.source), identity), "op", func(s *stream.Scope[int], _ func(int)) func(int) error {
			value := stream.NewValue[T](s, "value", options...)
			return func(int) error {
				value.Set(*new(T))
				return nil
			}
		})
	}
}

func TestASlowRestoreIsHeadwayAndABlockedOneIsNot(t *testing.T) {
	t.Parallel()
	for _, backend := range []weirpb.Backend{weirpb.Backend_HEAP, weirpb.Backend_PEBBLE} {
		r, in, migration := newRig(t, time.Hour), newTopic[int](1), &pace{release: make(chan struct{})}
		t.Cleanup(func() { close(migration.release) })
		r.backend = backend
		in.add(0, upTo(10_000)...)
		r.start(1, keeping[int](in))
		r.until("all is read", in.drained)
		r.checkpoint(weirpb.Barrier_STOP)

		r.start(1, keeping[string](in, stream.MigrateFrom(func(int) (string, error) {
			migration.step()
			return "", nil
		})))
		r.awaitHeadway(true)
		migration.blocks.Store(true)
		r.awaitHeadway(false)
	}
}

func TestEachBatchOfACommitIsHeadway(t *testing.T) {
	t.Parallel()
	var batches atomic.Int64
	release := make(chan struct{})
	out := &book[int]{before: func(ctx context.Context) error {
		if batches.Add(1) > 1 {
			<-ctx.Done()
			return ctx.Err()
		}
		_, err := waitFor[int](release)(ctx, 0)
		return err
	}}
	// The records make two batches of one commit.
	r := newRig(t, time.Hour)
	r.start(1, copyTo(closedTopic(1, upTo(150_000)...), out.sink()))
	r.until("the commit begins", func() bool { return batches.Load() > 0 })
	r.awaitHeadway(false)
	close(release)
	r.awaitHeadway(true)
	r.awaitHeadway(false)
}
