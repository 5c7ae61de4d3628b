package streamtest_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

type move struct {
	Account string           `json:"account"`
	Cents   int              `json:"cents"`
	Tags    map[string]*bool `json:"tags,omitempty"`
}

func accountOf(m move) string { return m.Account }

func readMoves(job *stream.Job) stream.Stream[move] {
	return stream.Read(job, "in", file.JSON[move](""))
}

// book changes its state, its output and even its record before it finds that an account is overdrawn.
func book(s *stream.Scope[string], emit func(int)) func(move) error {
	balance := stream.NewValue[int](s, "balance")
	return func(m move) error {
		cents, _ := balance.Get()
		balance.Set(cents + m.Cents)
		emit(cents + m.Cents)
		clear(m.Tags)
		if cents+m.Cents < 0 {
			panic("overdrawn")
		}
		return nil
	}
}

// failing builds a job around an operator, which is given FailuresTo if withStream is set.
func failing[T, Out any](withStream bool, operator func(stream.Stream[move], ...stream.Option) stream.Stream[Out]) func(*stream.Job) {
	return func(job *stream.Job) {
		if !withStream {
			operator(readMoves(job)).Write("out", console.Sink[Out]())
			return
		}
		side := stream.NewSide[stream.Failed[T]](job)
		operator(readMoves(job), stream.FailuresTo(side)).Write("out", console.Sink[Out]())
		side.Stream().Write("failed", console.Sink[stream.Failed[T]]())
	}
}

func booking(in stream.Stream[move], options ...stream.Option) stream.Stream[int] {
	return stream.Process(stream.KeyBy(in, accountOf), "book", book, options...)
}

func says(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("want %q in the error, got: %v", phrase, err)
		}
	}
}

func TestOnlyTheEqualRecordThatFailsIsSetAside(t *testing.T) {
	streamtest.RunWithCrashes(t, failing[move](true, booking), func(job *streamtest.Job) {
		in, out, failed := streamtest.Input[move](job, "in"), streamtest.Output[int](job, "out"), streamtest.Output[stream.Failed[move]](job, "failed")
		const withdraw = `{"account":"a","cents":-7,"tags":{"x":true,"y":null,"z":false}}` + "\n"
		deposit := func(cents int) string { return fmt.Sprintf(`{"account":"a","cents":%d}`+"\n", cents) }
		in.SendRaw(deposit(10) + withdraw + deposit(1) + withdraw + withdraw + deposit(5) + withdraw)
		if got := out.Take(); !slices.Equal(got, []int{10, 3, 4, 9, 2}) {
			t.Errorf("the balances are %v", got)
		}
		got := failed.Take()
		if len(got) != 2 || len(got[0].Record.Tags) != 3 || !strings.Contains(got[1].Reason, "overdrawn") || job.Counter("book", "failed") != 2 {
			t.Errorf("set aside %+v", got)
		}
		in.Send(move{Account: "a", Cents: 1})
		out.Expect(3)
	})
}

func TestEveryKindOfFunctionShowsItsRecordAndSetsItAside(t *testing.T) {
	type moves = stream.Stream[move]
	check := func(m move) move {
		if m.Cents == 13 {
			panic("unlucky")
		}
		return m
	}
	checkedKey := func(m move) string { return check(m).Account }
	pass := func(_ *stream.Scope[string], emit func(move)) func(move) error {
		return func(m move) error { emit(m); return nil }
	}
	keyed := func(in moves) moves { return stream.Process(stream.KeyBy(in, accountOf), "first", pass) }
	const shown = `the record {"account":"a","cents":13}`
	for name, c := range map[string]struct {
		operator func(moves, ...stream.Option) moves
		want     string
	}{
		"Map": {func(in moves, o ...stream.Option) moves { return stream.Map(keyed(in), check, o...) }, `key "a"`},
		"Filter": {func(in moves, o ...stream.Option) moves {
			return stream.Filter(in, func(m move) bool { return check(m).Cents > 0 }, o...)
		}, `"Filter#2"`},
		"FlatMap": {func(in moves, o ...stream.Option) moves {
			return stream.FlatMap(stream.Rebalance(in), func(m move, emit func(move)) { emit(m); check(m) }, o...)
		}, `"FlatMap#2"`},
		"a key function": {func(in moves, o ...stream.Option) moves {
			return stream.Process(stream.KeyBy(in, checkedKey), "op", pass, o...)
		}, `operator "op"`},
		"Reduce": {func(in moves, o ...stream.Option) moves {
			return stream.Reduce(stream.KeyBy(in, accountOf), "op", func(_, m move) move { return check(m) }, as[stream.StateOption](o)...)
		}, `key "a"`},
		"a timestamp": {func(in moves, o ...stream.Option) moves {
			return in.WithEventTime(func(m move) time.Time { return time.Unix(int64(check(m).Cents), 0) }, as[stream.TimeOption](o)...)
		}, `"WithEventTime#2"`},
		"MapAsync": {func(in moves, o ...stream.Option) moves {
			return stream.MapAsync(keyed(in), "op", func(_ context.Context, m move) (move, error) { return check(m), nil }, as[stream.AsyncOption](o)...)
		}, `key "a"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, bad, after := move{Account: "a", Cents: 1}, move{Account: "a", Cents: 13}, move{Account: "a", Cents: 20}
			run := streamtest.Run
			if name == "a key function" || name == "FlatMap" { // These work differently with several subtasks.
				run = streamtest.RunWithCrashes
			}
			run(t, failing[move](false, c.operator), func(job *streamtest.Job) {
				in, out := streamtest.Input[move](job, "in"), streamtest.Output[move](job, "out")
				in.Send(before)
				err := in.TrySend(bad)
				says(t, err, c.want, "unlucky", shown)
				says(t, job.Resume("op@0123456789abcdef"), "no recent failure")
				if err := job.Resume(streamtest.Position(err)); err != nil {
					t.Fatal(err)
				}
				in.Send(after)
				out.Expect(before, after)
			})
			run(t, failing[move](true, c.operator), func(job *streamtest.Job) {
				in, out, failed := streamtest.Input[move](job, "in"), streamtest.Output[move](job, "out"), streamtest.Output[stream.Failed[move]](job, "failed")
				in.Send(before, bad)
				out.Expect(before)
				if got := failed.Take(); len(got) != 1 || got[0].Record.Cents != 13 {
					t.Errorf("set aside %+v", got)
				}
			})
		})
	}
}

func as[O any](options []stream.Option) (converted []O) {
	for _, option := range options {
		converted = append(converted, any(option).(O))
	}
	return converted
}

func TestAFailureDownTheChainLeavesEarlierStateAlone(t *testing.T) {
	streamtest.Run(t, failing[*int](true, func(in stream.Stream[move], options ...stream.Option) stream.Stream[int] {
		balances := stream.Map(booking(in), func(cents int) *int { return &cents })
		return stream.ProcessUnkeyed(balances, "report", func(_ *stream.Subtask, emit func(int)) func(*int) error {
			return func(cents *int) error {
				emit(*cents)
				*cents++ // The record is found again all the same.
				if *cents == 14 {
					return errors.New("unlucky")
				}
				return nil
			}
		}, options...)
	}), func(job *streamtest.Job) {
		in, out, failed := streamtest.Input[move](job, "in"), streamtest.Output[int](job, "out"), streamtest.Output[stream.Failed[*int]](job, "failed")
		in.Send(move{Cents: 13}, move{Cents: 2})
		out.Expect(15)
		failed.Expect(stream.Failed[*int]{Record: new(13), Reason: "unlucky"})
	})
}

func TestAFailedTimerOrWindowIsSetAside(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(int64(seconds), 0) }
	byTime := func(in stream.Stream[move]) stream.Keyed[string, move] {
		return stream.KeyBy(in.WithEventTime(func(m move) time.Time { return at(m.Cents) }), accountOf)
	}
	fire := func(key string, emit func(string)) error {
		emit(key)
		if key == "bad" {
			return errors.New("unlucky")
		}
		return nil
	}
	bad := move{Account: "bad", Cents: 1}
	for want, operator := range map[*stream.Failed[move]]func(stream.Stream[move], ...stream.Option) stream.Stream[string]{
		{Reason: "unlucky", Timer: `the timer "due" at 1970-01-01T00:00:10Z of key "bad"`}: func(in stream.Stream[move], o ...stream.Option) stream.Stream[string] {
			return stream.Process(byTime(in), "op", func(s *stream.Scope[string], emit func(string)) func(move) error {
				due := stream.NewTimer(s, "due", func(time.Time) error { return fire(s.Key(), emit) })
				return func(move) error { due.Set(at(10)); return nil }
			}, o...)
		},
		{Record: bad, Reason: "unlucky", Timer: `the window from 1970-01-01T00:00:00Z to 1970-01-01T00:00:10Z of key "bad"`}: func(in stream.Stream[move], o ...stream.Option) stream.Stream[string] {
			return stream.ProcessWindows(byTime(in).Window(stream.Tumbling(10*time.Second)).DropLate(), "op",
				func(w stream.Window[string, iter.Seq[move]], emit func(string)) error { return fire(w.Key, emit) }, o...)
		},
	} {
		for _, withStream := range []bool{false, true} {
			streamtest.Run(t, failing[move](withStream, operator), func(job *streamtest.Job) {
				in, out := streamtest.Input[move](job, "in"), streamtest.Output[string](job, "out")
				if withStream {
					defer streamtest.Output[stream.Failed[move]](job, "failed").Expect(*want)
				}
				in.Send(bad, move{Account: "good", Cents: 2})
				err := job.Try(func() { job.AdvanceWatermark(at(10)) })
				if !withStream {
					says(t, err, want.Timer)
					err = job.Resume(streamtest.Position(err))
				}
				if err != nil {
					t.Fatal(err)
				}
				out.Expect("good")
				job.ExpectNoState()
			})
		}
	}
}

// handling returns an operator whose handler emits each record's cents, and then returns what fail does.
func handling(fail func() error) func(stream.Stream[move], ...stream.Option) stream.Stream[int] {
	return func(in stream.Stream[move], options ...stream.Option) stream.Stream[int] {
		return stream.ProcessUnkeyed(in, "op", func(_ *stream.Subtask, emit func(int)) func(move) error {
			return func(m move) error { emit(m.Cents); return fail() }
		}, options...)
	}
}

// failsAtFirst returns a function that fails so many times, and then no more.
func failsAtFirst(times int64) func() error {
	var calls atomic.Int64
	return func() error {
		if calls.Add(1) <= times {
			return errors.New("bad luck")
		}
		return nil
	}
}

func TestARecordThatIsNotAtFaultIsNotSetAside(t *testing.T) {
	for _, mark := range []func(error) error{stream.Retryable, stream.Fatal} {
		streamtest.Run(t, failing[move](true, handling(func() error { return mark(errors.New("down")) })), func(job *streamtest.Job) {
			streamtest.Output[int](job, "out")
			failed := streamtest.Output[stream.Failed[move]](job, "failed")
			err := streamtest.Input[move](job, "in").TrySend(move{Cents: 1})
			says(t, err, "down", `"cents":1`)
			failed.Expect()
			if streamtest.Position(err) != "" {
				t.Errorf("it offers to skip %q", streamtest.Position(err))
			}
		})
	}
	streamtest.Run(t, failing[move](true, handling(failsAtFirst(1))), func(job *streamtest.Job) {
		out, failed := streamtest.Output[int](job, "out"), streamtest.Output[stream.Failed[move]](job, "failed")
		streamtest.Input[move](job, "in").Send(move{Cents: 1})
		out.Expect(1)
		failed.Expect()
	})
}

func TestARecordThatDiffersOnEveryReplayEndsTheJob(t *testing.T) {
	t.Parallel()
	var serial atomic.Int64
	streamtest.Run(t, failing[move](true, func(in stream.Stream[move], options ...stream.Option) stream.Stream[int] {
		return booking(stream.Map(in, func(move) move { return move{Cents: int(serial.Add(-1))} }), options...)
	}), func(job *streamtest.Job) {
		streamtest.Output[int](job, "out")
		streamtest.Output[stream.Failed[move]](job, "failed")
		says(t, streamtest.Input[move](job, "in").TrySend(move{}), "failed on records 200 times", "differs on every replay")
	})
}

func TestAnUpgradeGetsItsOwnTryAtTheRecord(t *testing.T) {
	streamtest.Run(t, failing[move](false, handling(failsAtFirst(1000))), func(job *streamtest.Job) {
		out := streamtest.Output[int](job, "out")
		failure := streamtest.Input[move](job, "in").TrySend(move{Cents: 1})
		if err := errors.Join(job.Upgrade(failing[move](false, handling(failsAtFirst(0)))), job.Resume(streamtest.Position(failure))); err != nil {
			t.Fatal(err)
		}
		out.Expect(1)
	})
}

func TestTheRestartPolicyLimitsAttempts(t *testing.T) {
	for failures, passes := range map[int64]bool{4: true, 5: false} {
		build := failing[move](false, handling(failsAtFirst(failures)))
		streamtest.Run(t, func(job *stream.Job) {
			job.RestartPolicy(5, time.Hour)
			build(job)
		}, func(job *streamtest.Job) {
			streamtest.Output[int](job, "out")
			if err := streamtest.Input[move](job, "in").TrySend(move{}); (err == nil) != passes || job.Restarts() != 4 {
				t.Errorf("%d failures gave %v after %d restarts", failures, err, job.Restarts())
			}
		})
	}
}

func TestACallIsGivenUp(t *testing.T) {
	streamtest.Run(t, failing[move](true, func(in stream.Stream[move], options ...stream.Option) stream.Stream[int] {
		return stream.MapAsync(in, "call", func(_ context.Context, m move) (int, error) {
			if m.Cents == 13 {
				return 0, stream.Retryable(errors.New("busy"))
			}
			return m.Cents, nil
		}, options[0], stream.GiveUpAfter(50*time.Millisecond))
	}), func(job *streamtest.Job) {
		out, failed := streamtest.Output[int](job, "out"), streamtest.Output[stream.Failed[move]](job, "failed")
		streamtest.Input[move](job, "in").Send(move{Cents: 13}, move{Cents: 1})
		out.Expect(1)
		failed.Expect(stream.Failed[move]{Record: move{Cents: 13}, Reason: "gave up after 50ms: busy"})
	})
}

// folded and Loose are equal by methods of their own, on the value and on the pointer.
type folded string

func (f folded) Equal(other folded) bool { return strings.EqualFold(string(f), string(other)) }

type Loose struct{ N, Noise int }

func (l *Loose) Equal(other *Loose) bool { return l.N == other.N }

func TestRawInputEventTimesAndOwnEqual(t *testing.T) {
	type row struct {
		Name string
		At   time.Time
	}
	type result struct {
		Names map[int][]folded
		Loose Loose
	}
	streamtest.Run(t, func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		rows := stream.Read(job, "in", file.CSV[row](""), stream.RejectsTo(rejects)).WithEventTime(func(r row) time.Time { return r.At })
		stream.Map(rows, func(r row) result { return result{map[int][]folded{1: {folded(r.Name)}}, Loose{1, 2}} }).Write("out", console.Sink[result]())
		rejects.Stream().Write("rejects", console.Sink[stream.Reject]())
	}, func(job *streamtest.Job) {
		out, rejects := streamtest.Output[result](job, "out"), streamtest.Output[stream.Reject](job, "rejects")
		streamtest.Input[row](job, "in").SendRaw("At,Name\n1999-01-01T12:00:00Z,Ann\nnoon,Bob\n")
		noon := time.Date(1999, 1, 1, 13, 0, 0, 0, time.FixedZone("", 3600))
		out.ExpectTimed(streamtest.Timed[result]{Record: result{map[int][]folded{1: {"ANN"}}, Loose{1, 3}}, Time: noon})
		if got := rejects.Take(); len(got) != 1 || string(got[0].Data) != "noon,Bob" || got[0].Position != "in:2" {
			t.Errorf("the rejects are %+v", got)
		}
	})
}
