package stream_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/pattern"
)

// These tests run the operators over disordered input, through crashes, rescales and changes of backend,
// and compare their results with a batch computation. -window-rounds gives them more seeds.

func forSeeds(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range *windowRounds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(uint64(seed), 1))) })
	}
}

// untied returns disordered visits of which no two have the same key, side and time, so that no result depends on how they arrive.
func untied(random *rand.Rand) []visit {
	seen := map[visit]bool{}
	return slices.DeleteFunc(disordered(random, 1200, 5, 20), func(v visit) bool {
		v.ID = 0
		defer func() { seen[v] = true }()
		return seen[v]
	})
}

func shaken(t *testing.T, random *rand.Rand, visits []visit, disorder int, operators func(stream.Stream[visit], *stream.Side[visit]) stream.Stream[outcome]) []outcome {
	return (&visitJob{in: newTopic[visit](3), disorder: disorder, operators: operators}).shake(t, random, visits)
}

// described gives each result as an outcome with no time.
func described[T any](operator string, in stream.Stream[T], describe func(T) (key int, value any)) stream.Stream[outcome] {
	return stream.Map(in, func(result T) outcome {
		key, value := describe(result)
		return outcome{Operator: operator, Key: key, Value: fmt.Sprint(value)}
	})
}

func byTime(a, b visit) int { return cmp.Or(a.At-b.At, a.ID-b.ID) }

func groupBy[K comparable](visits []visit, key func(visit) K) map[K][]visit {
	groups := map[K][]visit{}
	for _, v := range slices.SortedFunc(slices.Values(visits), byTime) {
		groups[key(v)] = append(groups[key(v)], v)
	}
	return groups
}

func isRight(v visit) bool { return v.Right }
func isLeft(v visit) bool  { return !v.Right }

func pairIDs(left, right *visit) string {
	id := func(v *visit) any {
		if v == nil {
			return nil
		}
		return v.ID
	}
	return fmt.Sprint(id(left), " ", id(right))
}

// naiveFull returns the rows of a full join.
func naiveFull(visits []visit, matches func(left, right visit) bool) (rows []stream.Pair[*visit, *visit]) {
	for _, v := range visits {
		matched := false
		for _, other := range visits {
			if !v.Right && other.Right && matches(v, other) {
				rows, matched = append(rows, stream.Pair[*visit, *visit]{Left: &v, Right: &other}), true
			}
			matched = matched || v.Right && !other.Right && matches(other, v)
		}
		if !matched && v.Right {
			rows = append(rows, stream.Pair[*visit, *visit]{Right: &v})
		} else if !matched {
			rows = append(rows, stream.Pair[*visit, *visit]{Left: &v})
		}
	}
	return rows
}

func TestUnboundedJoinsAgreeWithABatch(t *testing.T) {
	neighbours := func(v visit) int { return v.ID % 300 }
	change := func(operator string, left, right *visit, deleted bool) outcome {
		return outcome{Operator: operator, Value: pairIDs(left, right), Late: deleted}
	}
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		visits := untied(random)
		changes := shaken(t, random, visits, 20, func(in stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
			stream.Sort(stream.KeyBy(in, visit.key).InOrder().LateTo(late), "sorted")
			sides := stream.Join(stream.KeyBy(stream.Filter(in, isLeft), neighbours), stream.KeyBy(stream.Filter(in, isRight), neighbours))
			return stream.Union(
				stream.Map(sides.Inner("inner", stream.KeepForever()), func(p stream.Pair[visit, visit]) outcome {
					return change("inner", &p.Left, &p.Right, false)
				}),
				stream.Map(sides.Left("left", stream.TTL(time.Hour)), func(c stream.Change[stream.Pair[visit, *visit]]) outcome {
					return change("left", &c.Row.Left, c.Row.Right, c.Deleted)
				}),
				stream.Map(sides.Full("full", stream.EventTimeTTL(time.Hour)), func(c stream.Change[stream.Pair[*visit, *visit]]) outcome {
					return change("full", c.Row.Left, c.Row.Right, c.Deleted)
				}))
		})
		// Each deletion must undo one put, so it counts as one more row that is wanted.
		var puts, want []outcome
		for _, c := range changes {
			if c.Late {
				want = append(want, outcome{Operator: c.Operator, Value: c.Value})
			} else {
				puts = append(puts, c)
			}
		}
		for _, row := range naiveFull(visits, func(left, right visit) bool { return neighbours(left) == neighbours(right) }) {
			want = append(want, change("full", row.Left, row.Right, false))
			if row.Left != nil {
				want = append(want, change("left", row.Left, row.Right, false))
			}
			if row.Left != nil && row.Right != nil {
				want = append(want, change("inner", row.Left, row.Right, false))
			}
		}
		same(t, puts, want)
	})
}

func TestOuterIntervalAndTableJoinsAgreeWithABatch(t *testing.T) {
	deletes := func(v visit) bool { return v.ID%4 == 0 }
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		visits := untied(random)
		got := shaken(t, random, visits, 20, func(in stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
			sides := sidesOf(in).LateTo(late, late)
			ofLeft := func(p stream.Pair[visit, *visit]) outcome { return outcome{Value: pairIDs(&p.Left, p.Right)} }
			ofFull := func(p stream.Pair[*visit, *visit]) outcome { return outcome{Value: pairIDs(p.Left, p.Right)} }
			table := stream.Map(stream.Filter(in, isRight), func(v visit) stream.Change[visit] { return stream.Change[visit]{Row: v, Deleted: deletes(v)} })
			withTable := stream.Join(stream.KeyBy(stream.Filter(in, isLeft), visit.key), stream.KeyBy(table, func(c stream.Change[visit]) int { return c.Row.Key }))
			return stream.Union(
				stamped("left", sides.LeftWithin("left", micros(-6), micros(4)), ofLeft),
				stamped("full", sides.FullWithin("full", micros(3), micros(12)), ofFull),
				stamped("asof", stream.AsOf(withTable.DropLate(), "asof", stream.KeepForever()), ofLeft))
		})
		var want []outcome
		for operator, bounds := range map[string][2]int{"left": {-6, 4}, "full": {3, 12}} {
			for _, row := range naiveFull(visits, func(l, r visit) bool { return l.Key == r.Key && bounds[0] <= r.At-l.At && r.At-l.At <= bounds[1] }) {
				o := outcome{Operator: operator, Value: pairIDs(row.Left, row.Right)}
				switch {
				case row.Right == nil:
					o.Stamp = row.Left.At + max(bounds[1], 0)
				case row.Left != nil:
					o.Stamp = max(row.Left.At, row.Right.At)
				case operator == "left":
					continue
				default:
					o.Stamp = row.Right.At + max(-bounds[0], 0)
				}
				want = append(want, o)
			}
		}
		for _, ofKey := range groupBy(visits, visit.key) {
			for _, v := range groupBy(ofKey, isRight)[false] {
				var row *visit
				for _, change := range ofKey {
					if change.Right && change.At <= v.At {
						row = &change
					}
				}
				if row != nil && deletes(*row) {
					row = nil
				}
				want = append(want, outcome{Operator: "asof", Stamp: v.At, Value: pairIDs(&v, row)})
			}
		}
		same(t, got, want)
	})
}

func TestALookupWaitsForItsTableThroughCrashesAndRescales(t *testing.T) {
	const keys = 3000
	table, in, out := newTopic[stream.Change[visit]](1), newTopic[visit](3), &book[string]{}
	build := func(job *stream.Job) {
		rows := stream.KeyBy(stream.Read(job, "table", table.source), func(c stream.Change[visit]) int { return c.Row.Key })
		pairs := stream.Lookup(stream.Join(stream.KeyBy(stream.Read(job, "in", in.source), visit.key), rows), "lookup", stream.KeepForever())
		stream.Map(pairs, func(p stream.Pair[visit, *visit]) string { return pairIDs(&p.Left, p.Right) }).Write("out", out.sink())
	}
	var want []string
	for key := range keys {
		// The first records ask for the rows that are loaded last.
		v, row := visit{Key: keys - 1 - key, ID: key}, &visit{Key: keys - 1 - key, ID: -key}
		table.add(0, stream.Change[visit]{Row: visit{Key: key}}, stream.Change[visit]{Row: visit{Key: key, ID: key + 1 - keys}, Deleted: key%7 == 0})
		in.add(key%3, v)
		if v.Key%7 == 0 {
			row = nil
		}
		want = append(want, pairIDs(&v, row))
	}
	r := newRig(t, 2*time.Millisecond)
	r.start(3, build)
	r.checkpoint(weirpb.Barrier_ALIGNED)
	r.backend = weirpb.Backend_PEBBLE
	r.start(2, build)
	r.until("some results are committed", func() bool { return out.len() > 0 })
	in.close()
	table.close()
	r.start(1, build)
	r.finish()
	same(t, out.all(), want)
}

func spread(v visit) int      { return v.ID*7919%41 - 20 }
func bySpread(a, b visit) int { return cmp.Or(spread(a)-spread(b), a.ID-b.ID) }

func idsIn(visits []visit) (ids []int) {
	for _, v := range visits {
		ids = append(ids, v.ID)
	}
	return ids
}

func firstThree(visits []visit) []visit {
	return slices.SortedFunc(slices.Values(visits), bySpread)[:min(3, len(visits))]
}

func TestRunningOperatorsAgreeWithABatch(t *testing.T) {
	numbered := func(s *stream.Scope[int], emit func(outcome)) func(visit) error {
		count := stream.NewAggregating(s, "count", func(n int, _ visit) int { return n + 1 })
		return func(v visit) error {
			emit(outcome{Operator: "sort", Key: v.Key, Start: count.Add(v), End: v.At, Stamp: int(s.Time().UnixMicro())})
			return nil
		}
	}
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		visits := untied(random)
		all := shaken(t, random, visits, 20, func(in stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
			keyed, forever := stream.KeyBy(in, visit.key), stream.KeepForever()
			return stream.Union(
				stream.Process(stream.KeyBy(stream.Sort(keyed.InOrder().LateTo(late), "sort"), visit.key), "number", numbered),
				described("distinct", stream.CountDistinct(keyed, "distinct", spread, forever), func(n stream.Total[int, int64]) (int, any) { return n.Key, n.Value }),
				described("counted", stream.CollectWindows(keyed.Window(stream.Counted(7, time.Hour)), "counted"), func(w stream.Window[int, []visit]) (int, any) { return w.Key, len(w.Value) }),
				stream.Map(stream.Latest(keyed, "latest", forever), func(c stream.Change[visit]) outcome {
					return outcome{Operator: "latest", Key: c.Row.Key, End: c.Row.At}
				}),
				stream.Map(stream.Top(keyed, "top", 3, bySpread, forever), func(c stream.Change[stream.Ranked[int, visit]]) outcome {
					return outcome{Operator: "top", Key: c.Row.Key, Start: c.Row.Rank, End: c.Row.Value.ID}
				}),
				stream.Map(stream.SumWindows(keyed.Window(stream.Tumbling(time.Millisecond).ByWallClock()), "wall", func(v visit) int { return v.ID }), func(w stream.Window[int, int]) outcome {
					return outcome{Operator: "wall", Key: w.Key, End: w.Value}
				}))
		})
		var got, want []outcome
		// A row only ever changes to a better record, so the best one stands, whichever subtask commits first.
		rows := map[outcome]outcome{}
		for _, o := range all {
			switch row := (outcome{Operator: o.Operator, Key: o.Key, Start: o.Start}); o.Operator {
			case "wall":
				o.End += rows[row].End
				rows[row] = o
			case "latest":
				if old, ok := rows[row]; !ok || o.End > old.End {
					rows[row] = o
				}
			case "top":
				if old, ok := rows[row]; !ok || bySpread(visit{ID: o.End}, visit{ID: old.End}) < 0 {
					rows[row] = o
				}
			default:
				got = append(got, o)
			}
		}
		for key, ofKey := range groupBy(visits, visit.key) {
			sum := 0
			for i, v := range ofKey {
				want, sum = append(want, outcome{Operator: "sort", Key: key, Start: i + 1, End: v.At, Stamp: v.At}), sum+v.ID
			}
			for n := range len(groupBy(ofKey, spread)) {
				want = append(want, outcome{Operator: "distinct", Key: key, Value: fmt.Sprint(n + 1)})
			}
			for window := range slices.Chunk(ofKey, 7) {
				want = append(want, outcome{Operator: "counted", Key: key, Value: fmt.Sprint(len(window))})
			}
			for i, v := range firstThree(ofKey) {
				want = append(want, outcome{Operator: "top", Key: key, Start: i + 1, End: v.ID})
			}
			want = append(want, outcome{Operator: "latest", Key: key, End: ofKey[len(ofKey)-1].At}, outcome{Operator: "wall", Key: key, End: sum})
		}
		same(t, slices.AppendSeq(got, maps.Values(rows)), want)
	})
}

func TestTopAndDistinctWindowsAgreeWithABatch(t *testing.T) {
	shapes := []shape{{size: 40, slide: 40}, {size: 50, slide: 20, offset: 3}, {size: 8}}
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		visits := untied(random)
		got := shaken(t, random, visits, 20, func(in stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
			var all []stream.Stream[outcome]
			for i, s := range shapes {
				w, top, distinct := stream.KeyBy(in, visit.key).Window(s.windows()).LateTo(late), fmt.Sprint("top", i), fmt.Sprint("distinct", i)
				all = append(all, windowOutcomes(top, stream.TopWindows(w, top, 3, bySpread), idsIn),
					windowOutcomes(distinct, stream.CountDistinctWindows(w, distinct, spread), identity))
			}
			return stream.Union(all[0], all[1:]...)
		})
		var want []outcome
		for i, s := range shapes {
			for _, w := range s.cut(visits) {
				want = append(want, outcome{fmt.Sprint("top", i), w.key, w.start, w.end, w.last, fmt.Sprint(idsIn(firstThree(w.visits))), false},
					outcome{fmt.Sprint("distinct", i), w.key, w.start, w.end, w.last, fmt.Sprint(len(groupBy(w.visits, spread))), false})
			}
		}
		same(t, got, want)
	})
}

func TestCalendarWindowsAgreeWithABatch(t *testing.T) {
	// Each of these names the window of a time by how the zone's clocks show it.
	date := func(t time.Time) string { return t.Format(time.DateOnly) }
	calendars := []struct {
		zone    string
		windows func(string) stream.Windows
		name    func(time.Time) string
	}{
		{"America/Sao_Paulo", stream.Days, date}, // It skipped midnight in October 2011.
		{"America/Havana", stream.Days, date},    // It had midnight twice in November.
		{"Pacific/Apia", stream.Days, date},      // It skipped 30 December.
		{"Europe/Berlin", stream.Months, func(t time.Time) string { return t.Format("2006-01") }},
		{"Australia/Lord_Howe", func(zone string) stream.Windows { return stream.Weeks(zone, time.Monday) }, func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
		{"Europe/London", func(zone string) stream.Windows { return stream.Days(zone).Offset(6 * time.Hour) }, func(t time.Time) string {
			return date(time.Date(t.Year(), t.Month(), t.Day(), t.Hour()-6, 0, 0, 0, time.UTC))
		}},
	}
	const step = 30 * time.Minute
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		visits, first := untied(random), time.Date(2011, time.September, 28, 0, 0, 0, 0, time.UTC)
		for i, v := range visits {
			visits[i].Key, visits[i].At = v.Key%2, int(first.Add(time.Duration(v.At)*3*step).UnixMicro())
		}
		got := shaken(t, random, visits, int((60 * step).Microseconds()), func(in stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
			var all []stream.Stream[outcome]
			for i, c := range calendars {
				w, id := stream.KeyBy(in, visit.key).Window(c.windows(c.zone)).LateTo(late), fmt.Sprint("calendar", i)
				all = append(all, windowOutcomes(id, stream.SumWindows(w, id, func(visit) int { return 1 }), identity))
			}
			return stream.Union(all[0], all[1:]...)
		})
		var want []outcome
		for i, c := range calendars {
			zone, err := time.LoadLocation(c.zone)
			if err != nil {
				t.Fatal(err)
			}
			name := func(t time.Time) string { return c.name(t.In(zone)) }
			for _, window := range groupBy(visits, func(v visit) string { return fmt.Sprint(v.Key, name(v.time())) }) {
				start, end := window[0].time(), window[0].time()
				for name(start.Add(-step)) == name(end) {
					start = start.Add(-step)
				}
				for name(end) == name(start) {
					end = end.Add(step)
				}
				last := int(end.UnixMicro()) - 1
				want = append(want, outcome{fmt.Sprint("calendar", i), window[0].Key, int(start.UnixMicro()), last + 1, last, fmt.Sprint(len(window)), false})
			}
		}
		same(t, got, want)
	})
}

func TestPatternsAgreeWithABatch(t *testing.T) {
	const within = 60
	kind := func(v visit) byte { return "aaabbcdd"[v.ID*v.ID/7%8] }
	is := func(letter byte) func(visit) bool { return func(v visit) bool { return kind(v) == letter } }
	begin := pattern.Begin(is('a')).Within(micros(within))
	// Each regular expression matches the kinds of the visits that are in time, from a match's first to the one that
	// completes it. $ stands for the end of that time. timesOut matches those of a partial match that is still alive then.
	patterns := []struct {
		pattern           pattern.Pattern[visit]
		matches, timesOut string
	}{
		{begin.Then(is('b')).Next(is('d')), `^a[^b]*bd`, `^a[^b]*b?$`},
		{begin.Repeat(2, 3).NotFollowedBy(is('c')).Then(is('b')), `^a[bd]*a[ad]*b`, `^a[bd]*(a[ad]*)?$`},
		{begin.NotFollowedBy(is('b')), `^a[^b]*$`, `^x`},
		{begin.Next(is('b')).Repeat(1, 2), `^ab(.|$)`, `^a$`},
	}
	describe := func(m stream.Matched[int, visit]) outcome { return outcome{Key: m.Key, Start: m.Steps[0][0].ID} }
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		visits := slices.DeleteFunc(untied(random), isRight)
		job := &visitJob{in: newTopic[visit](3), disorder: 20}
		job.operators = func(in stream.Stream[visit], late *stream.Side[visit]) stream.Stream[outcome] {
			var all []stream.Stream[outcome]
			for i, p := range patterns {
				id, timedOut := fmt.Sprint("match", i), stream.NewSide[stream.Matched[int, visit]](job.job)
				matches := stream.Match(stream.KeyBy(in, visit.key).InOrder().LateTo(late), id, p.pattern, timedOut)
				all = append(all, stamped(id, matches, describe), stamped(id+"-timeout", timedOut.Stream(), describe))
			}
			return stream.Union(all[0], all[1:]...)
		}
		var want []outcome
		for i, p := range patterns {
			matches, timesOut := regexp.MustCompile(p.matches), regexp.MustCompile(p.timesOut)
			for key, ofKey := range groupBy(visits, visit.key) {
				for from, first := range ofKey {
					var kinds []byte
					for _, v := range ofKey[from:] {
						if v.At <= first.At+within {
							kinds = append(kinds, kind(v))
						}
					}
					o := outcome{Operator: fmt.Sprint("match", i), Key: key, Start: first.ID, Stamp: first.At + within}
					// With one more letter, only a match that a visit has completed is the same as before.
					if found := matches.Find(kinds); found != nil && len(matches.Find(append(slices.Clip(kinds), 'd'))) == len(found) {
						o.Stamp = ofKey[from+len(found)-1].At
					} else if found == nil && timesOut.Match(kinds) {
						o.Operator += "-timeout"
					} else if found == nil {
						continue
					}
					want = append(want, o)
				}
			}
		}
		same(t, job.shake(t, random, visits), want)
	})
}
