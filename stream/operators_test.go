package stream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/pattern"
	"github.com/weirstream/weir/stream/streamtest"
)

func readVisits(job *stream.Job) stream.Stream[visit] {
	return stream.Read(job, "in", newTopic[visit](1).source).WithEventTime(visit.time)
}

func visitID(v visit) int { return v.ID }
func anyVisit(visit) bool { return true }

type visitSum = stream.Window[int, int]

func writeSums(sums stream.Stream[visitSum], id string) {
	stream.Map(sums, func(w visitSum) int { return w.Value }).Write(id, discard[int])
}

func writeMatches(matches stream.Stream[stream.Matched[int, visit]], id string) {
	stream.Map(matches, func(m stream.Matched[int, visit]) (ids [][]int) {
		for _, step := range m.Steps {
			ids = append(ids, idsIn(step))
		}
		return ids
	}).Write(id, discard[[][]int])
}

func TestMistakesInOperatorsAreRefused(t *testing.T) {
	type keyed = stream.Keyed[int, visit]
	sum := func(windows stream.Windows) func(keyed) {
		return func(k keyed) { stream.SumWindows(k.Window(windows).DropLate(), "op", visitID) }
	}
	match := func(p pattern.Pattern[visit]) func(keyed) {
		return func(k keyed) { stream.Match(k.InOrder().DropLate(), "op", p, nil) }
	}
	for _, mistake := range []struct {
		want  string
		build func(keyed)
	}{
		{"for ever", func(k keyed) { stream.Join(k, k).Inner("op", nil) }},
		{"for ever", func(k keyed) { stream.Top(k, "op", 1, bySpread, nil) }},
		{"for ever", func(k keyed) { stream.Latest(k, "op", nil) }},
		{"for ever", func(k keyed) { stream.CountDistinct(k, "op", visitID, nil) }},
		{"for ever", match(pattern.Begin(anyVisit))},
		{"lower bound first", match(pattern.Begin(anyVisit).Repeat(2, 1).Within(time.Second))},
		{"an n of 1", func(k keyed) { stream.Top(k, "op", 0, bySpread, stream.KeepForever()) }},
		{"LateTo or DropLate", func(k keyed) { stream.Sort(k.InOrder(), "op") }},
		{"unknown time zone", sum(stream.Days("Europe/Nowhere"))},
		{"not the same on every host", sum(stream.Months("Local"))},
		{"a count of 1", sum(stream.Counted(0, time.Second))},
		{"leave AllowLateness out", sum(tenSeconds.ByWallClock().AllowLateness(time.Second))},
		{"NewSide[stream.Window[int,int]]", func(k keyed) {
			stream.SumWindows(k.Window(tenSeconds).DropLate().EarlyTo(nil, time.Second), "op", visitID)
		}},
	} {
		_, err := jobtest.Compile("test", func(job *stream.Job) { mistake.build(stream.KeyBy(readVisits(job), visit.key)) })
		mentions(t, err, mistake.want)
	}
}

func TestAnOuterJoinTakesBackOnlyTheRowsThatItPut(t *testing.T) {
	type row = stream.Change[stream.Pair[visit, *visit]]
	put := func(left visit, right *visit) row {
		return row{Row: stream.Pair[visit, *visit]{Left: left, Right: right}}
	}
	build := func(job *stream.Job) {
		sidesOf(readVisits(job)).Left("join", stream.TTL(time.Hour)).Write("out", discard[row])
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		in, out := streamtest.Input[visit](job, "in"), streamtest.Output[row](job, "out")
		early, matched, alone, next := visit{ID: 1, Right: true}, visit{ID: 2}, visit{ID: 3}, visit{ID: 4, Right: true}
		in.Send(early)
		job.AdvanceClock(40 * time.Minute)
		in.Send(matched)
		job.AdvanceClock(40 * time.Minute)
		in.Send(alone)
		out.Expect(put(matched, &early), put(alone, nil))
		in.Send(next)
		out.Expect(row{Row: put(alone, nil).Row, Deleted: true}, put(matched, &next), put(alone, &next))
		job.AdvanceClock(time.Hour)
		job.ExpectNoState()
	})
}

func TestATableKeepsALateChangeAndNoOldOnes(t *testing.T) {
	type change = stream.Change[visit]
	build := func(job *stream.Job) {
		table := stream.Read(job, "table", newTopic[change](1).source).WithEventTime(func(c change) time.Time { return c.Row.time() })
		sides := stream.Join(stream.KeyBy(readVisits(job), visit.key), stream.KeyBy(table, func(c change) int { return c.Row.Key }))
		pairs := stream.AsOf(sides.DropLate(), "join", stream.KeepForever())
		stream.Map(pairs, func(p stream.Pair[visit, *visit]) string { return pairIDs(&p.Left, p.Right) }).Write("out", discard[string])
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		in, table, out := streamtest.Input[visit](job, "in"), streamtest.Input[change](job, "table"), streamtest.Output[string](job, "out")
		table.Send(change{Row: visit{ID: 1, At: 1}}, change{Row: visit{ID: 2, At: 2}})
		job.AdvanceWatermark(time.UnixMicro(10))
		in.Send(visit{ID: 7, At: 9}, visit{ID: 8, At: 10})
		table.Send(change{Row: visit{ID: 3, At: 3}})
		job.AdvanceWatermark(time.UnixMicro(11))
		out.Expect("8 3")
		if state := job.State(); len(state) != 1 || state["join/versions"] != 1 || job.Counter("join", "late") != 1 || job.Counter("join", "late_changes") != 1 {
			t.Errorf("the state is %v, or a late record was not counted", state)
		}
		table.Send(change{Row: visit{At: 12}, Deleted: true})
		job.AdvanceWatermark(time.UnixMicro(13))
		table.Send(change{Row: visit{ID: 4, At: 5}})
		in.Send(visit{ID: 9, At: 14})
		job.AdvanceWatermark(time.UnixMicro(15))
		out.Expect(pairIDs(&visit{ID: 9}, nil))
		if state := job.State(); len(state) != 1 || state["join/versions"] != 1 {
			t.Errorf("the state is %v, and should be only the deletion", state)
		}
	})
}

func TestALateRecordDoesNotExpireACount(t *testing.T) {
	type total = stream.Total[int, int64]
	build := func(job *stream.Job) {
		id := func(v visit) int { return v.ID }
		stream.CountDistinct(stream.KeyBy(readVisits(job), visit.key), "ids", id, stream.EventTimeTTL(time.Millisecond)).Write("out", discard[total])
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		in, out := streamtest.Input[visit](job, "in"), streamtest.Output[total](job, "out")
		in.Send(visit{ID: 1, At: 5000}, visit{ID: 2, At: 1}, visit{ID: 3, At: 5001})
		out.Expect(total{Value: 1}, total{Value: 2}, total{Value: 3})
	})
}

func TestWindowsThatGoByTheWallClock(t *testing.T) {
	build := func(job *stream.Job) {
		keyed, soFar := stream.KeyBy(readVisits(job), visit.key), stream.NewSide[visitSum](job)
		writeSums(stream.SumWindows(keyed.Window(stream.Sliding(2*time.Minute, time.Minute).ByWallClock()), "wall", visitID), "by-wall")
		writeSums(stream.SumWindows(keyed.Window(stream.Counted(2, time.Minute)), "count", visitID), "by-count")
		writeSums(stream.SumWindows(keyed.Window(stream.Sliding(micros(20), micros(10))).DropLate().EarlyTo(soFar, time.Minute), "time", visitID), "by-time")
		writeSums(soFar.Stream(), "so-far")
	}
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		in, wall, count := streamtest.Input[visit](job, "in"), streamtest.Output[int](job, "by-wall"), streamtest.Output[int](job, "by-count")
		whole, soFar := streamtest.Output[int](job, "by-time"), streamtest.Output[int](job, "so-far")
		in.Send(visit{ID: 1, At: 5}, visit{ID: 2, At: 6}, visit{ID: 4, At: 15})
		count.Expect(3)
		whole.Expect(3)
		soFar.Expect()
		job.AdvanceClock(time.Minute)
		wall.Expect(7)
		count.Expect(4)
		soFar.Expect(7, 4)
		in.Send(visit{ID: 8, At: 16})
		job.End()
		wall.Expect(15, 8)
		count.Expect(8)
		whole.Expect(15, 12)
		soFar.Expect()
		job.ExpectNoState()
	})
}

func TestPatternsWithRelationsNoOverlapAndALimit(t *testing.T) {
	rising := pattern.Begin(isLeft).Then(isRight).Where(func(steps [][]visit, v visit) bool { return v.ID > steps[0][0].ID }).
		Within(micros(100)).NoOverlap().Limit(2)
	build := func(job *stream.Job) {
		timedOut := stream.NewSide[stream.Matched[int, visit]](job)
		writeMatches(stream.Match(stream.KeyBy(readVisits(job), visit.key).InOrder().DropLate(), "match", rising, timedOut), "out")
		writeMatches(timedOut.Stream(), "timed-out")
	}
	streamtest.Run(t, build, func(job *streamtest.Job) {
		in, out, timedOut := streamtest.Input[visit](job, "in"), streamtest.Output[[][]int](job, "out"), streamtest.Output[[][]int](job, "timed-out")
		in.Send(visit{ID: 1}, visit{ID: 9}, visit{ID: 2}, visit{ID: 5, Right: true}, visit{ID: 6, At: 1}, visit{ID: 3, At: 2, Right: true})
		out.Expect([][]int{{2}, {5}})
		timedOut.Expect([][]int{{1}})
		job.AdvanceWatermark(time.UnixMicro(102))
		timedOut.Expect([][]int{{6}})
		job.ExpectNoState()
	})
}

func TestOperatorsSetAsideOrSkipTheRecordThatAFunctionFailsOn(t *testing.T) {
	amount := func(v visit) int {
		if v.ID == 13 {
			panic("unlucky")
		}
		return v.ID
	}
	fits := func(v visit) bool { return amount(v) > 0 }
	type keyed = stream.Keyed[int, visit]
	total := func(w visitSum) int { return w.Value }
	// Each operator makes 3 of the two good visits.
	for name, operator := range map[string]func(keyed, ...stream.Option) stream.Stream[int]{
		"combined sum": func(k keyed, options ...stream.Option) stream.Stream[int] {
			return stream.Map(stream.SumWindows(k.Window(tenSeconds).DropLate(), "op", amount, options...), total)
		},
		"counted": func(k keyed, options ...stream.Option) stream.Stream[int] {
			return stream.Map(stream.SumWindows(k.Window(stream.Counted(2, time.Hour)), "op", amount, options...), total)
		},
		"match": func(k keyed, options ...stream.Option) stream.Stream[int] {
			matches := stream.Match(k.InOrder().DropLate(), "op", pattern.Begin(fits).Next(fits).Within(time.Hour), nil, options...)
			return stream.Map(matches, func(m stream.Matched[int, visit]) int { return m.Steps[0][0].ID + m.Steps[1][0].ID })
		},
		"top": func(k keyed, options ...stream.Option) stream.Stream[int] {
			rows := stream.Top(k, "op", 2, func(a, b visit) int { return amount(a) - amount(b) }, stream.KeepForever(), options...)
			return stream.FlatMap(rows, func(c stream.Change[stream.Ranked[int, visit]], emit func(int)) {
				if c.Row.Rank == 2 {
					emit(c.Row.Value.ID + 1)
				}
			})
		},
	} {
		for _, withStream := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " with a stream: ", withStream), func(t *testing.T) {
				in, out, failed := closedTopic(1, visit{ID: 1}, visit{ID: 13}, visit{ID: 2}), &book[int]{}, &book[stream.Failed[visit]]{}
				build := func(job *stream.Job) {
					k := stream.KeyBy(stream.Read(job, "in", in.source).WithEventTime(visit.time), visit.key)
					if !withStream {
						operator(k).Write("out", out.sink())
						return
					}
					side := stream.NewSide[stream.Failed[visit]](job)
					operator(k, stream.FailuresTo(side)).Write("out", out.sink())
					side.Stream().Write("failed", failed.sink())
				}
				r := newRig(t, time.Hour)
				r.start(2, build)
				for err := r.attempt.Wait(); err != nil; err = r.attempt.Wait() {
					mentions(t, err, `"ID":13`)
					if !r.run.Restarts(err, nil) && (withStream || r.run.Resume(streamtest.Position(err)) != nil) {
						t.Fatal(err)
					}
					r.start(2, build)
				}
				same(t, out.all(), []int{3})
				if got := failed.all(); withStream && (len(got) != 1 || got[0].Record.ID != 13) {
					t.Errorf("set aside %+v", got)
				}
			})
		}
	}
}
