package stream_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

var windowRounds = flag.Int("window-rounds", 1, "how many seeds each property test of an operator tries")

var shapes = []shape{
	{size: 10, slide: 10}, {size: 7, slide: 7, offset: -3, lateness: 9},
	{size: 12, slide: 4}, {size: 10, slide: 4, offset: 21}, {size: 11, slide: 3, lateness: 5}, {size: 6, slide: 1, lateness: 12},
	{size: 4}, {size: 1}, {size: 3, lateness: 11},
}

// forShapes runs a test for each shape, with a seed that its name shows.
func forShapes(t *testing.T, shapes []shape, rounds int, test func(*testing.T, shape, *rand.Rand)) {
	for i, s := range shapes {
		for seed := range rounds {
			t.Run(fmt.Sprint(s.windows(), " seed ", seed), func(t *testing.T) { test(t, s, rand.New(rand.NewPCG(uint64(seed), uint64(i)))) })
		}
	}
}

// disordered returns visits that start before the epoch, and are each up to disorder behind the latest.
func disordered(random *rand.Rand, n, keys, disorder int) (visits []visit) {
	now := -30
	for id := range n {
		now += random.IntN(3)
		if random.IntN(25) == 0 {
			now += 30
		}
		visits = append(visits, visit{random.IntN(keys), id, now - random.IntN(2)*random.IntN(disorder+1), random.IntN(2) == 0})
	}
	return visits
}

// stamped gives each result its operator and event time.
func stamped[T any](operator string, in stream.Stream[T], describe func(T) outcome) stream.Stream[outcome] {
	return stream.ProcessUnkeyed(in, operator+"-stamp", func(s *stream.Subtask, emit func(outcome)) func(T) error {
		return func(result T) error {
			o := describe(result)
			o.Operator, o.Stamp = operator, int(s.Time().UnixMicro())
			emit(o)
			return nil
		}
	})
}

func windowOutcomes[V, Shown any](operator string, in stream.Stream[stream.Window[int, V]], show func(V) Shown) stream.Stream[outcome] {
	return stamped(operator, in, func(w stream.Window[int, V]) outcome {
		return outcome{Key: w.Key, Start: int(w.Start.UnixMicro()), End: int(w.End.UnixMicro()), Value: fmt.Sprint(show(w.Value)), Late: w.Late}
	})
}

func sidesOf(visits stream.Stream[visit]) stream.Joined[int, visit, visit] {
	side := func(right bool) stream.Keyed[int, visit] {
		return stream.KeyBy(stream.Filter(visits, func(v visit) bool { return v.Right == right }), visit.key)
	}
	return stream.Join(side(false), side(true))
}

func idsOf(p stream.Pair[visit, visit]) [2]int { return [2]int{p.Left.ID, p.Right.ID} }

// windowOperators is how many operators everyWindow has.
const windowOperators = 6

// everyWindow applies each window operator to the visits.
func everyWindow(visits stream.Stream[visit], windows stream.Windows, late *stream.Side[visit]) stream.Stream[outcome] {
	w, sides := stream.KeyBy(visits, visit.key).Window(windows).LateTo(late), sidesOf(visits).LateTo(late, late)
	latest := func(a, b visit) visit { return visit{ID: max(a.ID, b.ID)} }
	addID := func(ids []int, v visit) []int { return append(ids, v.ID) }
	concat := func(a, b []int) []int { return append(a, b...) }
	countSides := func(w stream.Window[int, stream.Sides[visit, visit]], emit func(stream.Window[int, [2]int])) error {
		counts := [2]int{len(slices.Collect(w.Value.Left)), len(slices.Collect(w.Value.Right))}
		emit(stream.Window[int, [2]int]{Key: w.Key, Start: w.Start, End: w.End, Value: counts, Late: w.Late})
		return nil
	}
	return stream.Union(
		windowOutcomes("sum", stream.SumWindows(w, "sum", func(v visit) int { return v.ID }), identity),
		windowOutcomes("reduce", stream.ReduceWindows(w, "reduce", latest), func(v visit) int { return v.ID }),
		windowOutcomes("aggregate", stream.AggregateWindows(w, "aggregate", addID, concat), func(ids []int) []int { slices.Sort(ids); return ids }),
		windowOutcomes("collect", stream.CollectWindows(w, "collect"), func(visits []visit) (times []int) {
			for _, v := range visits {
				times = append(times, v.At)
			}
			return times
		}),
		windowOutcomes("cogroup", stream.CoGroup(sides, "cogroup", windows, countSides), identity),
		windowOutcomes("join", sides.InWindows("join", windows), idsOf),
	)
}

func intervalJoin(visits stream.Stream[visit], from, to int, late *stream.Side[visit]) stream.Stream[outcome] {
	pairs := sidesOf(visits).LateTo(late, late).Within("interval", micros(from), micros(to))
	return stamped("interval", pairs, func(p stream.Pair[visit, visit]) outcome {
		return outcome{Key: p.Left.Key, Value: fmt.Sprint(idsOf(p))}
	})
}

// visitJob reads visits from "in", and writes to "out" and "late".
type visitJob struct {
	in        *topic[visit]
	out       book[outcome]
	late      book[visit]
	disorder  int
	operators func(stream.Stream[visit], *stream.Side[visit]) stream.Stream[outcome]
	// job is the job that is being built.
	job *stream.Job
}

func (j *visitJob) build(job *stream.Job) {
	j.job = job
	late := stream.NewSide[visit](job)
	visits := stream.Read(job, "in", j.in.source).WithEventTime(visit.time, stream.MaxDisorder(micros(j.disorder)))
	j.operators(visits, late).Write("out", j.out.sink())
	late.Stream().Write("late", j.late.sink())
}

func windowJob(s shape, disorder int) *visitJob {
	return &visitJob{in: newTopic[visit](3), disorder: disorder, operators: func(visits stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
		return everyWindow(visits, s.windows(), late)
	}}
}

func intervalJob(from, to, disorder int) *visitJob {
	return &visitJob{in: newTopic[visit](3), disorder: disorder, operators: func(visits stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
		return intervalJoin(visits, from, to, late)
	}}
}

func visitEnds(job *streamtest.Job) (*streamtest.Source[visit], *streamtest.Sink[outcome], *streamtest.Sink[visit]) {
	return streamtest.Input[visit](job, "in"), streamtest.Output[outcome](job, "out"), streamtest.Output[visit](job, "late")
}

// stepByStep checks what each record causes, late ones included, and that nothing is left once all windows are over.
func stepByStep(t *testing.T, s shape, disorder int, visits []visit) func(*streamtest.Job) {
	return func(job *streamtest.Job) {
		in, out, late := visitEnds(job)
		model, lateCount, latest := &naiveWindows{shape: s, watermark: beforeTime}, int64(0), beforeTime
		for i, v := range visits {
			in.Send(v)
			want, onTime := model.add(v)
			same(t, out.Take(), append(want, model.advance(v.At-disorder)...))
			latest = max(latest, v.At)
			if !onTime {
				late.Expect(slices.Repeat([]visit{v}, windowOperators)...)
				lateCount++
			}
			late.Expect()
			if i%20 == 19 {
				job.Crash()
			}
		}
		job.AdvanceWatermark(visit{At: latest + s.size + 1 + s.lateness}.time())
		same(t, out.Take(), model.advance(afterTime))
		job.ExpectNoState()
		if got := job.Counter("join", "late"); got != lateCount {
			t.Errorf("counted %d late records, and want %d", got, lateCount)
		}
	}
}

func TestWindowsAgreeWithANaiveModelAtEveryStep(t *testing.T) {
	forShapes(t, shapes, *windowRounds, func(t *testing.T, s shape, random *rand.Rand) {
		disorder := random.IntN(4)
		streamtest.Run(t, windowJob(s, disorder).build, stepByStep(t, s, disorder, disordered(random, 60, 2, 25)))
	})
}

func TestLateRecordsAreTreatedAlikeThroughCrashesAndRescales(t *testing.T) {
	forShapes(t, []shape{{size: 2, lateness: 4}}, *windowRounds, func(t *testing.T, s shape, random *rand.Rand) {
		streamtest.RunWithCrashes(t, windowJob(s, 0).build, stepByStep(t, s, 0, disordered(random, 5, 1, 10)))
	})
}

var intervals = [][2]int{{0, 0}, {0, 9}, {-6, 4}, {3, 12}, {-15, -5}}

func TestIntervalJoinsAgreeWithANaiveModelAtEveryStep(t *testing.T) {
	for seed := range len(intervals) * *windowRounds {
		from, to := intervals[seed%len(intervals)][0], intervals[seed%len(intervals)][1]
		const disorder = 5
		streamtest.Run(t, intervalJob(from, to, disorder).build, func(job *streamtest.Job) {
			in, out, late := visitEnds(job)
			var accepted []visit
			latest := beforeTime
			for _, v := range disordered(rand.New(rand.NewPCG(uint64(seed), 0)), 80, 2, 10) {
				in.Send(v)
				if v.At < latest-disorder {
					late.Expect(v)
					continue
				}
				same(t, out.Take(), naiveInterval(accepted, v, from, to))
				accepted, latest = append(accepted, v), max(latest, v.At)
			}
			job.AdvanceWatermark(visit{At: latest + max(to, -from) + 1}.time())
			out.Expect()
			late.Expect()
			job.ExpectNoState()
		})
	}
}

// shake runs a job over the visits. Checkpoints and crashes fall where they may, and each attempt has its own size and backend.
func (j *visitJob) shake(t *testing.T, random *rand.Rand, visits []visit) []outcome {
	r := newRig(t, 2*time.Millisecond)
	backend := random.IntN(2)
	for part := range slices.Chunk(visits, (len(visits)+3)/4) {
		r.backend, backend = weirpb.Backend(1+backend%2), backend+1
		r.start(1+random.IntN(3), j.build)
		before := j.out.len()
		for _, v := range part {
			j.in.add(random.IntN(3), v)
		}
		r.until("more is committed", func() bool { return j.out.len() > before })
	}
	j.in.close()
	r.start(2, j.build)
	r.finish()
	same(t, j.late.all(), nil)
	return j.out.all()
}

func TestWindowsAgreeWithABatchThroughCrashesAndRescales(t *testing.T) {
	forShapes(t, []shape{shapes[0], shapes[3], shapes[6]}, *windowRounds, func(t *testing.T, s shape, random *rand.Rand) {
		visits := disordered(random, 2000, 5, 20)
		var want []outcome
		for _, w := range s.cut(visits) {
			want = append(want, w.outcomes(false)...)
		}
		same(t, windowJob(s, 20).shake(t, random, visits), want)
	})
}

// Which records come behind the watermark is up to the scheduler here. But with
// enough lateness, each window's last result is the batch's, and no more than one is not marked late.
func TestRevisedWindowsAgreeWithABatchThroughCrashesAndRescales(t *testing.T) {
	forShapes(t, []shape{{size: 10, slide: 4, lateness: 20}}, *windowRounds, func(t *testing.T, s shape, random *rand.Rand) {
		visits := disordered(random, 2000, 5, 20)
		last, onTime := map[[2]int]outcome{}, map[[2]int]int{}
		for _, o := range windowJob(s, 0).shake(t, random, visits) {
			if id := [2]int{o.Key, o.End}; o.Operator == "aggregate" {
				if !o.Late {
					onTime[id]++
				}
				o.Late = false
				if len(o.Value) > len(last[id].Value) {
					last[id] = o
				}
			}
		}
		for _, w := range s.cut(visits) {
			if id := [2]int{w.key, w.end}; onTime[id] > 1 || !slices.Contains(w.outcomes(false), last[id]) {
				t.Fatalf("the window %+v fired %d times on time, and last as %+v", w, onTime[id], last[id])
			}
		}
	})
}

func TestIntervalJoinsAgreeWithABatchThroughCrashesAndRescales(t *testing.T) {
	for seed := range 3 * *windowRounds {
		from, to := intervals[2+seed%3][0], intervals[2+seed%3][1]
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		visits := disordered(random, 2000, 5, 20)
		var want []outcome
		for i, v := range visits {
			want = append(want, naiveInterval(visits[:i], v, from, to)...)
		}
		same(t, intervalJob(from, to, 20).shake(t, random, visits), want)
	}
}
