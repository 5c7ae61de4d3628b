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

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// stall is a hook of a book that holds its calls, from the nth on, until it is opened.
type stall struct {
	from   int64
	calls  atomic.Int64
	opened chan struct{}
}

func stallFrom(n int64) *stall { return &stall{from: n, opened: make(chan struct{})} }

func (s *stall) hook(ctx context.Context) error {
	if s.calls.Add(1) < s.from {
		return nil
	}
	select {
	case <-s.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stall) reached() bool { return s.calls.Load() >= s.from }

// stageWatch shows how far a sink has come, on the subtask's side of its stage.
type stageWatch struct{ handled, barriers atomic.Int64 }

func watched[T any](w *stageWatch, sink stream.Sink[T]) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		handle := sink(s)
		s.OnCheckpoint(func(stream.Checkpoint) error { w.barriers.Add(1); return nil })
		return func(record T) error {
			defer w.handled.Add(1)
			return handle(record)
		}
	}
}

// seal waits until n records are in a complete checkpoint, which they are once the next has begun.
func (w *stageWatch) seal(r *rig, n int) {
	r.Helper()
	r.until("the records are staged", func() bool { return w.handled.Load() >= int64(n) })
	w.pass(r, 3)
}

func (w *stageWatch) pass(r *rig, barriers int64) {
	r.Helper()
	want := w.barriers.Load() + barriers
	r.until("barriers pass", func() bool { return w.barriers.Load() >= want })
}

func copyTo[T any](in *topic[T], sink stream.Sink[T]) func(*stream.Job) {
	return func(job *stream.Job) { stream.Read(job, "in", in.source).Write("out", sink) }
}

func TestCheckpointsBehindASlowCommitAreCommittedInOrder(t *testing.T) {
	for _, closed := range []bool{false, true} {
		t.Run(fmt.Sprint("closed: ", closed), func(t *testing.T) {
			slow, watch := stallFrom(1), &stageWatch{}
			in, out := newTopic[int](1), &book[int]{before: slow.hook}
			r := newRig(t, time.Millisecond)
			r.start(1, copyTo(in, watched(watch, out.sink())))
			for i := range 3 {
				in.add(0, i)
				watch.seal(r, i+1)
			}
			if out.len() > 0 || slow.calls.Load() != 1 {
				t.Fatalf("%d commits began and %v is written, while the first is held", slow.calls.Load(), out.all())
			}
			if closed {
				r.start(2, copyTo(in, out.sink()))
			}
			close(slow.opened)
			in.close()
			r.finish()
			if got := out.all(); !slices.Equal(got, upTo(3)) {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestCrashesAroundACommitLeaveItsOutputOnce(t *testing.T) {
	// Two of these fill a batch, so the checkpoint has three.
	var records []string
	for _, letter := range "abcde" {
		records = append(records, strings.Repeat(string(letter), 4<<20))
	}
	for name, crashes := range map[string][]struct {
		afterWrite bool
		batch      int64
		written    int
	}{
		"before":                      {{false, 1, 0}},
		"during":                      {{false, 2, 2}},
		"after":                       {{true, 3, 5}},
		"before, and its successor's": {{false, 1, 0}, {true, 2, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			r, in, out := newRig(t, time.Hour), closedTopic(1, records...), &book[string]{}
			for i, crash := range crashes {
				held := stallFrom(crash.batch)
				out.before, out.after = held.hook, nil
				if crash.afterWrite {
					out.before, out.after = nil, held.hook
				}
				r.start(2+i, copyTo(in, out.sink()))
				r.until("the commit is under way", held.reached)
				r.crash()
				if out.len() != crash.written {
					t.Fatalf("crashed with %d records written, and meant to with %d", out.len(), crash.written)
				}
			}
			out.before, out.after = nil, nil
			r.start(1, copyTo(in, out.sink()))
			r.finish()
			if !slices.Equal(out.all(), records) {
				t.Errorf("got %.1s", out.all())
			}
		})
	}
}

func TestNothingIsWrittenBeforeItsCheckpoint(t *testing.T) {
	r, in, out, watch := newRig(t, time.Hour), newTopic[int](1), &book[int]{}, &stageWatch{}
	in.add(0, upTo(250_000)...)
	r.start(1, copyTo(in, watched(watch, out.sink())))
	r.until("all is staged", func() bool { return watch.handled.Load() == 250_000 })
	r.crash()
	if out.len() > 0 {
		t.Fatalf("%d records were written", out.len())
	}
	in.close()
	r.start(1, copyTo(in, out.sink()))
	r.finish()
	if !slices.Equal(out.all(), upTo(250_000)) {
		t.Errorf("got %d records", out.len())
	}
}

func TestAWriteThatFailsRetryablyIsRepeatedWithinTheAttempt(t *testing.T) {
	var calls atomic.Int64
	out := &book[int]{after: func(context.Context) error {
		if calls.Add(1) < 3 {
			return stream.Retryable(errors.New("the reply was lost"))
		}
		return nil
	}}
	r := newRig(t, time.Hour)
	r.start(1, copyTo(closedTopic(1, 1, 2), out.sink()))
	r.finish()
	same(t, out.all(), []int{1, 2})
	if calls.Load() != 3 {
		t.Errorf("%d writes", calls.Load())
	}
}

func TestAFullStageAsksForACheckpointAndTakesMoreOnceItIsWritten(t *testing.T) {
	// No checkpoint falls due, and the input does not end.
	r, in, out := newRig(t, time.Hour), newTopic[int](1), &book[int]{}
	r.start(1, copyTo(in, stream.StagedWithLimits(out.write, 1000, 100)))
	for round := 1; round <= 3; round++ {
		before := out.len()
		in.add(0, upTo(200_000)...)
		r.until("the stage is emptied", func() bool { return out.len() > before })
	}
	in.close()
	r.finish()
	same(t, out.all(), slices.Repeat(upTo(200_000), 3))
}

func TestMuchStagedOutputDoesNotWaitForTheInterval(t *testing.T) {
	// No checkpoint falls due, the input does not end, and the stage is far from full.
	r, in, out := newRig(t, time.Hour), newTopic[string](1), &book[string]{}
	r.start(1, func(job *stream.Job) { stream.Read(job, "in", in.source).Write("out", out.sink()) })
	mebibyte := strings.Repeat("x", 1<<20)
	for round := 1; round <= 2; round++ {
		in.add(0, slices.Repeat([]string{mebibyte}, 32)...)
		r.until("32 MiB more are written", func() bool { return out.len() == 32*round })
	}
}

func TestAFullStagePausesTheSourcesWhichStillPassBarriers(t *testing.T) {
	for name, limit := range map[string]struct{ bytes, files int }{"of bytes": {1, 100}, "of files": {1000, 1}} {
		t.Run(name, func(t *testing.T) {
			outage, watch := stallFrom(1), &stageWatch{}
			r, in, out := newRig(t, time.Millisecond), newTopic[int](1), &book[int]{before: outage.hook}
			r.start(1, func(job *stream.Job) {
				sink := watched(watch, stream.StagedWithLimits(out.write, limit.bytes, limit.files))
				stream.Rebalance(stream.Read(job, "in", in.source)).Write("out", sink)
			})
			in.add(0, 0)
			watch.seal(r, 1)
			in.add(0, 1, 2)
			watch.pass(r, 20)
			if watch.handled.Load() != 1 {
				t.Fatal("the source went on")
			}
			close(outage.opened)
			in.close()
			r.finish()
			same(t, out.all(), upTo(3))
		})
	}
}

func TestStagedOutputIsConvertedForALaterVersionOrKept(t *testing.T) {
	type v1 struct {
		ID   int32
		Name string
	}
	type v2 struct {
		Added bool
		Title string `weir:"was=Name"`
		ID    int64
	}
	type misfit struct{ ID, Name string }
	type renamedWithNoTag struct {
		ID    int32
		Title string
	}
	r, outage := newRig(t, time.Hour), stallFrom(1)
	r.start(1, copyTo(closedTopic(1, v1{1, "a"}, v1{2, "b"}), (&book[v1]{before: outage.hook}).sink()))
	r.until("the commit begins", outage.reached)

	r.start(1, copyTo(closedTopic[misfit](1), (&book[misfit]{}).sink()))
	mentions(t, r.attempt.Wait(), `operator "out"`, "staged output", "ID")
	r.start(1, copyTo(closedTopic[renamedWithNoTag](1), (&book[renamedWithNoTag]{}).sink()))
	mentions(t, r.attempt.Wait(), "staged output", "--drop-field out/@staged/Name")

	out := &book[v2]{}
	r.start(2, copyTo(closedTopic[v2](1), out.sink()))
	r.finish()
	same(t, out.all(), []v2{{false, "a", 1}, {false, "b", 2}})
}

// A run that starts from an older savepoint reads the same records again, and counts its checkpoints from one.
func TestANewRunIsNeverSkippedAsARepeat(t *testing.T) {
	first, in, out := newRig(t, time.Hour), newTopic[int](1), &book[int]{}
	first.start(1, copyTo(in, out.sink()))
	for i := range 10 {
		in.add(0, i)
		first.until("it is read", in.drained)
		first.checkpoint(weirpb.Barrier_SETTLED)
	}
	second := newRig(t, time.Hour)
	second.start(1, copyTo(closedTopic(1, upTo(10)[6:]...), out.sink()))
	second.finish()
	same(t, out.all(), append(upTo(10), 6, 7, 8, 9))
}
