package stream_test

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// rescaling feeds 0 to 299 to a job in three attempts of different sizes, with a crash after each checkpoint.
func rescaling[T any](t *testing.T, operator func(stream.Stream[int]) stream.Stream[T]) []T {
	in, out := newTopic[int](4), &book[T]{}
	r := newRig(t, time.Hour)
	for round, parallelism := range []int{2, 5, 3} {
		for _, n := range upTo(100) {
			in.add(n%4, 100*round+n)
		}
		r.start(parallelism, func(job *stream.Job) { operator(stream.Read(job, "in", in.source)).Write("out", out.sink()) })
		r.until("all is read", in.drained)
		r.checkpoint(weirpb.Barrier_ALIGNED)
	}
	r.checkpoint(weirpb.Barrier_FINAL)
	return out.all()
}

func TestAnOperatorListIsDealtOut(t *testing.T) {
	same(t, rescaling(t, func(in stream.Stream[int]) stream.Stream[int] {
		return stream.ProcessUnkeyed(in, "hoard", func(s *stream.Subtask, emit func(int)) func(int) error {
			hoard := stream.NewOperatorList[int](s, "hoard")
			s.OnEnd(func() error {
				for _, n := range hoard.Items {
					emit(n)
				}
				return nil
			})
			return func(n int) error { hoard.Items = append(hoard.Items, n); return nil }
		})
	}), upTo(300))
}

func TestAUnionListGoesToEverySubtask(t *testing.T) {
	// The last attempt's three subtasks each see what the five before them saved.
	same(t, rescaling(t, func(in stream.Stream[int]) stream.Stream[string] {
		return stream.ProcessUnkeyed(in, "roll", func(s *stream.Subtask, emit func(string)) func(int) error {
			roll := stream.NewUnionList[int](s, "roll")
			var restored string
			s.OnCheckpoint(func(stream.Checkpoint) error {
				if restored == "" {
					restored = fmt.Sprint(slices.Sorted(slices.Values(roll.Items)))
				}
				roll.Items = []int{s.Index()}
				return nil
			})
			s.OnEnd(func() error { emit(restored); return nil })
			return discard[int](s)
		})
	}), slices.Repeat([]string{"[0 1 2 3 4]"}, 3))
}

func TestRawStateIsDealtOut(t *testing.T) {
	total := 0
	for _, sum := range rescaling(t, func(in stream.Stream[int]) stream.Stream[int] {
		return stream.ProcessUnkeyed(in, "sum", func(s *stream.Subtask, emit func(int)) func(int) error {
			sum := 0
			stream.NewRaw(s, "sum",
				func(w io.Writer) error { _, err := fmt.Fprint(w, sum); return err },
				func(r io.Reader) error {
					var piece int
					_, err := fmt.Fscan(r, &piece)
					sum += piece
					return err
				})
			s.OnEnd(func() error { emit(sum); return nil })
			return func(n int) error { sum += n; return nil }
		})
	}) {
		total += sum
	}
	if want := 299 * 300 / 2; total != want {
		t.Errorf("the sums add up to %d, want %d", total, want)
	}
}

func TestRawKeyedStateFollowsItsKeys(t *testing.T) {
	same(t, rescaling(t, func(in stream.Stream[int]) stream.Stream[tally] {
		return stream.Process(stream.KeyBy(in, lastDigits), "count", func(s *stream.Scope[string], emit func(tally)) func(int) error {
			counts := map[string]int64{}
			stream.NewRawKeyed(s, "counts",
				func(put func(string, []byte)) error {
					for key, n := range counts {
						put(key, strconv.AppendInt(nil, n, 10))
					}
					return nil
				},
				func(key string, data []byte) (err error) {
					counts[key], err = strconv.ParseInt(string(data), 10, 64)
					return err
				})
			return func(int) error {
				counts[s.Key()]++
				emit(tally{s.Key(), counts[s.Key()]})
				return nil
			}
		})
	}), tallies(upTo(300), lastDigits))
}

func TestEveryKindOfKeyedStateSurvivesRescaling(t *testing.T) {
	same(t, rescaling(t, func(in stream.Stream[int]) stream.Stream[tally] {
		return stream.Process(stream.KeyBy(in, lastDigits), "count", func(s *stream.Scope[string], emit func(tally)) func(int) error {
			list, set := stream.NewList[int](s, "list"), stream.NewMap[int, bool](s, "map")
			sum := stream.NewReducing(s, "sum", func(a, b int) int { return a + b })
			seen := stream.NewAggregating(s, "seen", func(n int64, _ int) int64 { return n + 1 })
			return func(n int) error {
				list.Append(n)
				set.Set(n, true)
				rest := sum.Add(n)
				for listed := range list.All() {
					if _, ok := set.Get(listed); ok {
						rest -= listed
					}
				}
				if rest != 0 {
					return fmt.Errorf("the states disagree by %d", rest)
				}
				emit(tally{s.Key(), seen.Add(n)})
				return nil
			}
		})
	}), tallies(upTo(300), lastDigits))
}

func TestStateIsMigratedAsItIsRestored(t *testing.T) {
	type total struct{ Cents int64 }
	in, out := newTopic[int](1), &book[int64]{}
	r := newRig(t, time.Hour)
	version := func(setUp func(*stream.Scope[string], func(int64)) func(int) error) {
		in.add(0, 5)
		r.start(1, func(job *stream.Job) {
			stream.Process(stream.KeyBy(stream.Read(job, "in", in.source), lastDigits), "sum", setUp).Write("out", out.sink())
		})
		r.until("all is read", in.drained)
		r.checkpoint(weirpb.Barrier_STOP)
	}
	version(func(s *stream.Scope[string], _ func(int64)) func(int) error {
		keyed, listed := stream.NewValue[string](s, "keyed"), stream.NewOperatorList[string](s, "listed")
		return func(int) error { keyed.Set("12"); listed.Items = []string{"30"}; return nil }
	})
	version(func(s *stream.Scope[string], emit func(int64)) func(int) error {
		parse := stream.MigrateFrom(func(old string) (total, error) {
			cents, err := strconv.ParseInt(old, 10, 64)
			return total{cents}, err
		})
		keyed, listed := stream.NewValue[total](s, "keyed", parse), stream.NewOperatorList[total](s, "listed", parse)
		return func(int) error {
			sum, _ := keyed.Get()
			emit(sum.Cents + listed.Items[0].Cents)
			return nil
		}
	})
	same(t, out.all(), []int64{42})
}
