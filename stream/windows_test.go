package stream_test

import (
	"errors"
	"iter"
	"regexp"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

type wholeSum = stream.Window[struct{}, int]

func sumOfSeconds(start, end, sum int) wholeSum {
	return wholeSum{Start: second(start).UTC(), End: second(end).UTC(), Value: sum}
}

// secondsJob adds up numbers in windows. Each is its own time in seconds.
type secondsJob struct {
	in      *topic[int]
	out     book[wholeSum]
	late    book[int]
	windows stream.Windows
}

func newSecondsJob(windows stream.Windows) *secondsJob {
	return &secondsJob{in: newTopic[int](1), windows: windows}
}

func (j *secondsJob) build(job *stream.Job) {
	late := stream.NewSide[int](job)
	numbers := stream.Read(job, "in", j.in.source).WithEventTime(second, stream.IdleAfter(time.Millisecond))
	stream.SumWindows(stream.Whole(numbers).Window(j.windows).LateTo(late), "sum", identity[int]).Write("out", j.out.sink())
	late.Stream().Write("late", j.late.sink())
}

func (j *secondsJob) send(r *rig, barrier weirpb.Barrier_Kind, numbers ...int) {
	r.Helper()
	j.in.add(0, numbers...)
	r.until("all is read", j.in.drained)
	r.checkpoint(barrier)
}

// start starts an attempt, and waits until its source has told the topic where it stands.
func (j *secondsJob) start(r *rig, parallelism int) {
	r.Helper()
	r.start(parallelism, j.build)
	r.checkpoint(weirpb.Barrier_SETTLED)
}

var tenSeconds = stream.Tumbling(10 * time.Second)

func TestAWindowThatFiredBeforeARescaleDoesNotFireAgain(t *testing.T) {
	onBothBackends(t, func(r *rig) {
		j := newSecondsJob(tenSeconds)
		j.start(r, 1)
		j.send(r, weirpb.Barrier_SETTLED, 3, 10)
		j.start(r, 3)
		j.send(r, weirpb.Barrier_FINAL, 5)
		same(r, j.out.all(), []wholeSum{sumOfSeconds(0, 10, 3), sumOfSeconds(10, 20, 10)})
		same(r, j.late.all(), []int{5})
	})
}

func TestOnlyADrainFiresAHalfFullWindow(t *testing.T) {
	onBothBackends(t, func(r *rig) {
		j := newSecondsJob(tenSeconds)
		j.start(r, 2)
		j.send(r, weirpb.Barrier_STOP, 1, 2)
		j.start(r, 3)
		j.send(r, weirpb.Barrier_SETTLED, 4)
		same(r, j.out.all(), nil)
		r.checkpoint(weirpb.Barrier_FINAL)
		same(r, j.out.all(), []wholeSum{sumOfSeconds(0, 10, 7)})
	})
}

func TestAWindowFiresAfterARestartThoughItsKeyIsNeverSeenAgain(t *testing.T) {
	build := func(job *stream.Job) {
		numbers := stream.Read(job, "in", newTopic[int](1).source).WithEventTime(second)
		stream.SumWindows(stream.KeyBy(numbers, identity[int]).Window(tenSeconds).DropLate(), "sum", identity[int]).Write("out", discard[stream.Window[int, int]])
	}
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		in, out := streamtest.Input[int](job, "in"), streamtest.Output[stream.Window[int, int]](job, "out")
		in.Send(3)
		job.Crash()
		in.Send(10, 4)
		out.Expect(stream.Window[int, int]{Key: 3, Start: second(0).UTC(), End: second(10).UTC(), Value: 3})
		if n := job.Counter("sum", "late"); n != 1 {
			t.Errorf("counted %d dropped records", n)
		}
	})
}

func secondsEnds(job *streamtest.Job) (*streamtest.Source[int], *streamtest.Sink[wholeSum]) {
	streamtest.Output[int](job, "late")
	return streamtest.Input[int](job, "in"), streamtest.Output[wholeSum](job, "out")
}

func TestARecordThatMissesSomeOfItsWindowsIsCounted(t *testing.T) {
	streamtest.Run(t, newSecondsJob(stream.Sliding(10*time.Second, 5*time.Second)).build, func(job *streamtest.Job) {
		in, out := secondsEnds(job)
		job.AdvanceWatermark(second(10))
		in.Send(7)
		job.End()
		out.Expect(sumOfSeconds(5, 15, 7))
		if partly, wholly := job.Counter("sum", "partly_late"), job.Counter("sum", "late"); partly != 1 || wholly != 0 {
			t.Errorf("counted %d partly late records and %d late ones", partly, wholly)
		}
	})
}

func TestARestoreUnderOtherWindowsIsRefused(t *testing.T) {
	for _, change := range [][2]stream.Windows{
		{tenSeconds, stream.Tumbling(time.Minute)},
		{tenSeconds, stream.Sliding(10*time.Second, time.Second)},
		{tenSeconds, tenSeconds.Offset(time.Second)},
		{tenSeconds, tenSeconds.AllowLateness(time.Second)},
		{stream.Sessions(time.Second), stream.Sessions(time.Minute)},
	} {
		j := newSecondsJob(change[0])
		streamtest.Run(t, j.build, func(job *streamtest.Job) {
			secondsEnds(job)
			mentions(t, job.Upgrade(newSecondsJob(change[1]).build), change[0].String(), change[1].String(), "--drop-state sum/aggregates")
		})

		// A worker refuses too, should nobody have compared the plans.
		r := newRig(t, time.Hour)
		j.start(r, 1)
		j.send(r, weirpb.Barrier_STOP, 1)
		j.windows = change[1]
		r.start(1, j.build)
		mentions(t, r.attempt.Checkpoint(weirpb.Barrier_SETTLED), change[0].String(), change[1].String())
	}
}

func TestTheStoredDescriptionsOfWindowsNeverChange(t *testing.T) {
	for want, windows := range map[string]stream.Windows{
		"windows of 24h0m0s, offset by -8h0m0s":                stream.Tumbling(24 * time.Hour).Offset(-8 * time.Hour),
		"windows of 1m0s every 1s":                             stream.Sliding(time.Minute, time.Second),
		"sessions with a gap of 1.5s, with a lateness of 1m0s": stream.Sessions(1500 * time.Millisecond).AllowLateness(time.Minute),
	} {
		if got := windows.String(); got != want {
			t.Errorf("got %q, and want %q", got, want)
		}
	}
}

// chained counts records in some windows, and then adds the counts up in others.
func chained(first, then stream.Windows) func(*stream.Job) {
	return func(job *stream.Job) {
		times := stream.Read(job, "in", newTopic[time.Time](1).source).WithEventTime(identity[time.Time])
		late := stream.NewSide[stream.Window[int, int]](job)
		counts := stream.SumWindows(stream.KeyBy(times, time.Time.Second).Window(first).DropLate(), "first", func(time.Time) int { return 1 })
		value := func(w stream.Window[int, int]) int { return w.Value }
		stream.SumWindows(stream.Whole(counts).Window(then).LateTo(late), "then", value).Write("out", discard[wholeSum])
		late.Stream().Write("late", discard[stream.Window[int, int]])
	}
}

func TestASecondWindowCanFollow(t *testing.T) {
	for first, want := range map[stream.Windows][]wholeSum{
		stream.Tumbling(5 * time.Second): {sumOfSeconds(0, 10, 3), sumOfSeconds(10, 20, 1)},
		stream.Sessions(time.Second):     {sumOfSeconds(0, 10, 2), sumOfSeconds(10, 20, 2)},
	} {
		streamtest.Run(t, chained(first, tenSeconds), func(job *streamtest.Job) {
			in, out := streamtest.Input[time.Time](job, "in"), streamtest.Output[wholeSum](job, "out")
			late := streamtest.Output[stream.Window[int, int]](job, "late")
			in.Send(second(1), second(8), second(9), second(10))
			job.End()
			out.Expect(want...)
			late.Expect()
		})
	}
}

func TestTheEndsOfTimeOverflowNoWindow(t *testing.T) {
	const longest = time.Duration(1<<63-1) / time.Microsecond * time.Microsecond
	earliest, latest := time.Time{}.Add(time.Microsecond), time.Date(9999, time.December, 31, 23, 59, 59, 999999000, time.UTC)
	for _, c := range []struct {
		windows stream.Windows
		results int
	}{
		{stream.Tumbling(time.Microsecond), 2},
		{stream.Tumbling(longest).Offset(-longest).AllowLateness(longest), 2},
		{stream.Sliding(longest/time.Hour*time.Hour, longest/time.Hour*time.Hour/2), 4},
		{stream.Sessions(longest).AllowLateness(longest), 2},
	} {
		streamtest.Run(t, chained(c.windows, stream.Tumbling(time.Second)), func(job *streamtest.Job) {
			in, out := streamtest.Input[time.Time](job, "in"), streamtest.Output[wholeSum](job, "out")
			late := streamtest.Output[stream.Window[int, int]](job, "late")
			in.Send(earliest, latest)
			job.End()
			late.Expect()
			job.ExpectNoState()
			results := out.Take()
			for _, w := range results {
				if w.Value != 1 || w.Start.Before(time.Time{}) || w.End.Before(w.Start) || w.End.After(latest) {
					t.Errorf("%v: got %+v", c.windows, w)
				}
			}
			if len(results) != c.results {
				t.Errorf("%v: got %+v", c.windows, results)
			}
		})
	}
}

func TestAnErrorOverAWindowFailsTheJob(t *testing.T) {
	build := func(job *stream.Job) {
		numbers := stream.Read(job, "in", newTopic[int](1).source).WithEventTime(second)
		refuse := func(stream.Window[string, iter.Seq[int]], func(int)) error { return errors.New("no good") }
		stream.ProcessWindows(stream.KeyBy(numbers, lastDigits).Window(tenSeconds).DropLate(), "all", refuse)
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		in := streamtest.Input[int](job, "in")
		in.Send(7)
		mentions(t, in.TrySend(10), `operator "all"`, `key "7"`, "no good")
	})
}

// The work of a record is counted in calls of the user's functions.
func TestARecordUpdatesOnePane(t *testing.T) {
	adds, merges := 0, 0
	build := func(job *stream.Job) {
		numbers := stream.Read(job, "in", newTopic[int](1).source).WithEventTime(second, stream.MaxDisorder(time.Hour))
		w := stream.Whole(numbers).Window(stream.Sliding(1000*time.Second+time.Microsecond, time.Second)).DropLate()
		stream.AggregateWindows(w, "sum", func(sum, n int) int { adds++; return sum + n }, func(a, b int) int { merges++; return a + b })
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		streamtest.Input[int](job, "in").Send(1, 2, 2, 3)
		if panes := job.State()["sum/aggregates"]; adds != 4 || merges != 0 || panes != 3 {
			t.Errorf("4 records took %d adds, %d merges and %d panes", adds, merges, panes)
		}
	})
}

func TestMistakesInWindowsAndJoinsAreRefusedWithFileAndLine(t *testing.T) {
	type keyed = stream.Keyed[int, int]
	summing := func(w stream.Windows) func(timed, _ keyed) {
		return func(timed, _ keyed) { stream.SumWindows(timed.Window(w).DropLate(), "op", identity[int]) }
	}
	add := func(a, b int) int { return a + b }
	for want, build := range map[string]func(timed, untimed keyed){
		"windows of 0s would hold nothing": summing(stream.Tumbling(0)),
		"every 0s would hold nothing":      summing(stream.Sliding(time.Second, 0)),
		"gap of -1s would hold nothing":    summing(stream.Sessions(-time.Second)),
		"the size comes first":             summing(stream.Sliding(time.Second, time.Minute)),
		"lateness cannot be negative":      summing(tenSeconds.AllowLateness(-1)),
		"can have no offset":               summing(stream.Sessions(time.Second).Offset(time.Second)),
		"use whole microseconds":           summing(stream.Tumbling(time.Second / 3)),
		"a window needs event time":        func(_, untimed keyed) { stream.CollectWindows(untimed.Window(tenSeconds).DropLate(), "op") },
		"call LateTo or DropLate":          func(timed, _ keyed) { stream.ReduceWindows(timed.Window(tenSeconds), "op", add) },
		"merges two accumulators": func(timed, _ keyed) {
			stream.AggregateWindows(timed.Window(stream.Sessions(1000)).DropLate(), "op", add, nil)
		},
		"what becomes of late records":              func(timed, _ keyed) { stream.Join(timed, timed).Within("op", 0, 0) },
		"the right side of a join needs event time": func(timed, untimed keyed) { stream.Join(timed, untimed).DropLate().InWindows("op", tenSeconds) },
		"the left side of a join needs event time":  func(timed, untimed keyed) { stream.Join(untimed, timed).DropLate().Within("op", 0, 0) },
		"give the lower bound first":                func(timed, _ keyed) { stream.Join(timed, timed).DropLate().Within("op", time.Second, 0) },
		"it would remember keys for ever":           func(timed, _ keyed) { stream.Deduplicate(timed, "op", nil) },
		`the TTL of state "seen" needs event time`:  func(_, untimed keyed) { stream.Deduplicate(untimed, "op", stream.EventTimeTTL(time.Hour)) },
	} {
		_, err := jobtest.Compile("test", func(job *stream.Job) {
			numbers := stream.Read(job, "in", newTopic[int](1).source)
			timed := numbers.WithEventTime(second)
			timed.Write("out", discard[int])
			build(stream.KeyBy(timed, identity[int]), stream.KeyBy(numbers, identity[int]))
		})
		mentions(t, err, want)
		if text := err.Error(); !regexp.MustCompile(`^windows_test.go:\d+: operator "op"`).MatchString(text) || strings.Contains(text, "\n") {
			t.Errorf("want one mistake with its place, and got: %v", err)
		}
	}
}
