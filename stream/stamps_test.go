package stream_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

// farFuture is a second of the year 2262.
const farFuture = 9_214_646_400

// countByTens writes "START:COUNT" for each window of ten seconds, and "late N" for each late number.
func countByTens(job *stream.Job, numbers stream.Stream[int], out stream.Sink[string]) {
	late := stream.NewSide[int](job)
	counts := stream.SumWindows(stream.Whole(numbers).Window(tenSeconds).LateTo(late), "tens", func(int) int { return 1 })
	stream.Union(
		stream.Map(counts, func(w wholeSum) string { return fmt.Sprint(w.Start.Unix(), ":", w.Value) }),
		stream.Map(late.Stream(), func(n int) string { return fmt.Sprint("late ", n) }),
	).Write("out", out)
}

func (r *rig) counter(operator, name string) (total int64) {
	for _, task := range r.attempt.Stats().GetTasks() {
		for _, c := range task.Counters {
			if c.Operator == operator && c.Name == name {
				total += c.Value
			}
		}
	}
	return total
}

// rewind starts an attempt whose watermarks go back to a second.
func (r *rig) rewind(to, parallelism int, build func(*stream.Job)) {
	r.run.RewindTime = timestamppb.New(second(to))
	r.start(parallelism, build)
	r.run.RewindTime = nil
}

func (r *rig) failsWith(phrases ...string) {
	r.Helper()
	err := r.attempt.Wait()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			r.Fatalf("want %q in the failure, got %v", phrase, err)
		}
	}
}

func TestARecordFromTheFutureMakesNoOtherLate(t *testing.T) {
	in, out := newTopic[int](1), &book[string]{}
	build := func(job *stream.Job) {
		countByTens(job, stream.Read(job, "in", in.source).WithEventTime(second), out.sink())
	}
	r := newRig(t, time.Hour)
	r.start(1, build)
	in.add(0, 1, farFuture, 2)
	r.step(in)
	if ahead := r.counter("in", "ahead"); ahead != 1 {
		t.Errorf("%d records are counted as ahead, want 1", ahead)
	}
	r.start(2, build)
	in.add(0, 3, 11)
	r.step(in)
	same(t, out.all(), []string{"0:3"})
	r.checkpoint(weirpb.Barrier_FINAL)
	same(t, out.all(), []string{"0:3", "10:1", fmt.Sprint(farFuture, ":1")})
}

func TestHowFarAheadATimestampMayBe(t *testing.T) {
	for _, c := range []struct {
		options []stream.TimeOption
		limit   int
	}{{nil, 1060}, {[]stream.TimeOption{stream.MaxAhead(time.Hour)}, 4600}} {
		build := func(job *stream.Job) {
			countByTens(job, stream.Read(job, "in", newTopic[int](1).source).WithEventTime(second, c.options...), discard[string])
		}
		streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
			in, out := streamtest.Input[int](job, "in"), streamtest.Output[string](job, "out")
			job.SetClock(second(1000))
			in.Send(1, c.limit+1)
			out.Expect()
			in.Send(c.limit)
			out.Expect("0:1")
			job.AdvanceClock(time.Minute)
			in.Send(c.limit + 60)
			out.Expect(fmt.Sprint(c.limit, ":2"))
		})
	}
}

func TestARecordWithNoTimeIsRejected(t *testing.T) {
	at := func(n int) time.Time {
		switch n {
		case -1:
			return time.Time{}
		case -2:
			return time.Unix(1_773_477_000_000, 0)
		}
		return second(n)
	}
	out, rejected := &book[string]{}, &book[stream.Reject]{}
	r := newRig(t, time.Hour)
	r.start(1, func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		countByTens(job, stream.Read(job, "in", closedTopic(1, 1, -1, -2, 2).source, stream.RejectsTo(rejects)).WithEventTime(at), out.sink())
		rejects.Stream().Write("rejects", rejected.sink())
	})
	r.finish()
	same(t, out.all(), []string{"0:2"})
	if got := rejected.all(); len(got) != 2 || !strings.Contains(got[0].Reason, "no event time") || !strings.Contains(got[1].Reason, "check its unit") ||
		got[0].Position != "split topic#0 before position 2" || string(got[0].Data) != "-1" || got[0].Operator != "in" {
		t.Errorf("the rejects are %+v", got)
	}

	// With no stream for rejects the job fails, and can go on without the record.
	out, r = &book[string]{}, newRig(t, time.Hour)
	build := func(job *stream.Job) {
		countByTens(job, stream.Read(job, "in", closedTopic(1, 1, -1, 2).source).WithEventTime(at), out.sink())
	}
	r.start(1, build)
	r.failsWith("split topic#0 before position 2: the record has no event time")
	r.run.Skip = []string{"split topic#0 before position 2"}
	r.start(1, build)
	r.finish()
	same(t, out.all(), []string{"0:2"})
}

func TestRewindingMendsASpoiledJob(t *testing.T) {
	onBothBackends(t, func(r *rig) {
		in, out, firsts := newTopic[int](1), &book[string]{}, &book[int]{}
		version := func(options ...stream.TimeOption) func(*stream.Job) {
			return func(job *stream.Job) {
				numbers := stream.Read(job, "in", in.source).WithEventTime(second, options...)
				countByTens(job, numbers, out.sink())
				stream.Deduplicate(stream.KeyBy(numbers, identity[int]), "once", stream.EventTimeTTL(time.Hour)).Write("firsts", firsts.sink())
			}
		}
		r.start(2, version(stream.MaxAhead(1<<63-1)))
		in.add(0, 1, farFuture)
		r.step(in)
		r.start(2, version())
		in.add(0, 11)
		r.step(in)
		same(r, out.all(), []string{"0:1", "late 11"})

		r.rewind(10, 2, version())
		r.step(in)
		r.start(3, version())
		// What had expired stays so, and what is written now lasts.
		in.add(0, 1, 12, 12, 20)
		r.step(in)
		same(r, out.all(), []string{"0:1", "late 11", "late 1", "10:2"})
		same(r, firsts.all(), []int{1, farFuture, 11, 1, 12, 20})
	})
}

func TestRewindingSetsBackTheClockOfTTLs(t *testing.T) {
	onBothBackends(t, func(r *rig) {
		var wall atomic.Int64
		r.run.Now = func() time.Time { return second(int(wall.Load())) }
		in, out := newTopic[int](1), &book[int]{}
		build := func(job *stream.Job) {
			stream.Deduplicate(stream.KeyBy(stream.Read(job, "in", in.source), identity[int]), "once", stream.TTL(time.Minute)).Write("out", out.sink())
		}
		wall.Store(farFuture)
		r.start(1, build)
		in.add(0, 1)
		r.step(in)

		wall.Store(1000)
		r.rewind(1000, 1, build)
		in.add(0, 1, 2)
		r.step(in)
		same(r, out.all(), []int{1, 2})
		wall.Store(1060)
		in.add(0, 1, 2)
		r.step(in)
		same(r, out.all(), []int{1, 2, 1, 2})
	})
}

// batches is a source with one split for each slice.
type batches [][]int

func (b batches) source(*stream.Subtask) stream.Reader[int, int] { return b }

func (b batches) List(_ context.Context, listing *stream.Listing[int]) error {
	for i := range b {
		listing.Add(stream.Split[int]{Name: "batch", Index: i})
	}
	return nil
}

func (b batches) Read(_ context.Context, split stream.Split[int], out *stream.Output[int, int]) error {
	return out.EmitAll(b[split.Index][split.Position:], func(i int) int { return split.Position + i + 1 })
}

func TestNewInputOfASourceThatHadEndedIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		meets bool
		words string
	}{
		"its time ran out":            {false, `operator "tens" has since run to its end`},
		"another source took time on": {true, `operator "tens" has since gone on to 1970-01-01T00:16:40Z`},
	} {
		t.Run(name, func(t *testing.T) {
			live, out := newTopic[int](1), &book[string]{}
			version := func(files batches) func(*stream.Job) {
				return func(job *stream.Job) {
					numbers, others := stream.Read(job, "files", files.source).WithEventTime(second), stream.Read(job, "live", live.source).WithEventTime(second)
					if c.meets {
						numbers = stream.Union(numbers, others)
					} else {
						others.Write("others", discard[int])
					}
					countByTens(job, numbers, out.sink())
				}
			}
			r := newRig(t, time.Hour)
			live.add(0, 1000)
			r.start(2, version(batches{{1, 2}}))
			r.until("the window fires", func() bool { r.step(live); return out.len() == 1 })

			more := version(batches{{1, 2}, {21, 22}})
			r.start(2, more)
			r.failsWith("1970-01-01T00:00:21Z would be late", c.words, "--rewind-time")
			r.rewind(20, 3, more)
			live.add(0, 1001)
			r.until("the new window fires", func() bool { r.step(live); return out.len() == 2 })
			same(t, out.all(), []string{"0:2", "20:2"})
		})
	}
}

func TestAnOperatorWithNoTimersTakesNewInputAfterItsEnd(t *testing.T) {
	live, out := newTopic[int](1), &book[int]{}
	version := func(files batches) func(*stream.Job) {
		return func(job *stream.Job) {
			stream.Read(job, "live", live.source).Write("others", discard[int])
			stream.Process(stream.KeyBy(stream.Read(job, "files", files.source).WithEventTime(second), lastDigits), "check", refuseLate).Write("out", out.sink())
		}
	}
	r := newRig(t, time.Hour)
	r.start(1, version(batches{{1}}))
	r.until("the first file is read", func() bool { r.step(live); return out.len() == 1 })
	r.step(live)
	r.start(1, version(batches{{1}, {2}}))
	r.until("the second file is read", func() bool { r.step(live); return out.len() == 2 })
}

// quietSeries is a series of splits that never gains another.
type quietSeries struct{ batches }

func (w quietSeries) IsSeries() bool { return true }

func (w quietSeries) List(ctx context.Context, listing *stream.Listing[int]) error {
	listing.Again(time.Millisecond)
	return w.batches.List(ctx, listing)
}

func TestAdvanceWhenIdleClosesWindowsOnQuietInput(t *testing.T) {
	quiet := newTopic[int](3)
	quiet.add(0, 991, 992, 1001)
	for name, source := range map[string]stream.Source[int, int]{
		"partitions": quiet.source,
		"a series":   func(*stream.Subtask) stream.Reader[int, int] { return quietSeries{batches{{991, 992, 1001}}} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var wall atomic.Int64
			wall.Store(1069)
			r, out := newRig(t, 10*time.Millisecond), &book[string]{}
			r.run.Now = func() time.Time { return second(int(wall.Load())) }
			r.start(2, func(job *stream.Job) {
				timed := stream.Read(job, "in", source).WithEventTime(second, stream.AdvanceWhenIdle(time.Minute), stream.IdleAfter(time.Millisecond))
				countByTens(job, timed, out.sink())
			})
			r.until("time is a minute behind the clock", func() bool { return r.watermarkOfLastTask() == 1009 })
			r.checkpoint(weirpb.Barrier_SETTLED)
			same(t, out.all(), []string{"990:2"})
			wall.Store(1070)
			r.until("the last window closes", func() bool { return out.len() == 2 })
			same(t, out.all(), []string{"990:2", "1000:1"})
		})
	}
}

func TestAdvanceWhenIdleLeavesABacklogAlone(t *testing.T) {
	t.Parallel()
	out := &book[int]{}
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		slow := files{count: 1, length: 60, dawdle: func() { time.Sleep(10 * time.Millisecond) }}
		timed := stream.Read(job, "in", slow.source).WithEventTime(second, stream.AdvanceWhenIdle(0))
		stream.Process(stream.KeyBy(timed, lastDigits), "check", refuseLate).Write("out", out.sink())
	})
	r.finish()
	same(t, out.all(), upTo(60))
}
