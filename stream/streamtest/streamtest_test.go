package streamtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

// The job's own source and sink, which a test must never set up.
func realSource[T any](*stream.Subtask) stream.Reader[T, int] { return unreadable[T]{} }
func realSink[T any](*stream.Subtask) func(T) error {
	return func(T) error { return errors.New("written for real") }
}

type unreadable[T any] struct{ stream.Reader[T, int] }

type setUp = func(*stream.Scope[string], func(string)) func(string) error

// byWord is a job of one keyed operator.
func byWord(operator setUp) func(*stream.Job) {
	return func(job *stream.Job) {
		words := stream.KeyBy(stream.Read(job, "in", realSource[string]), strings.ToLower)
		stream.Process(words, "op", operator).Write("out", realSink[string])
	}
}

func ends(job *streamtest.Job) (*streamtest.Source[string], *streamtest.Sink[string]) {
	return streamtest.Input[string](job, "in"), streamtest.Output[string](job, "out")
}

// countUntilQuiet counts a word until it has not come for a minute.
func countUntilQuiet(s *stream.Scope[string], emit func(string)) func(string) error {
	seen := stream.NewValue[int](s, "seen")
	quiet := stream.NewWallTimer(s, "quiet", func(time.Time) error {
		n, _ := seen.Get()
		emit(fmt.Sprint(s.Key(), n))
		seen.Clear()
		return nil
	})
	words := s.Counter("words")
	return func(word string) error {
		if word == "poison" {
			return errors.New("a bad word")
		}
		n, _ := seen.Get()
		seen.Set(n + 1)
		words.Add(1)
		quiet.Set(s.Now().Add(time.Minute))
		return nil
	}
}

func TestTheClockStateAndCountersAreTheSameThroughCrashes(t *testing.T) {
	runs := 0
	streamtest.RunWithCrashes(t, byWord(countUntilQuiet), func(job *streamtest.Job) {
		runs++
		in, out := ends(job)
		in.Send("a", "b")
		job.AdvanceClock(59 * time.Second)
		in.Send("a")
		out.Expect()
		if got := job.State(); !maps.Equal(got, map[string]int{"op/seen": 2, "op/quiet": 2}) {
			t.Errorf("the state is %v", got)
		}
		job.Crash()
		job.AdvanceClock(time.Second)
		out.Expect("b1")
		job.End()
		out.Expect("a2")
		job.ExpectNoState()
		if got := job.Counter("op", "words"); got != 3 {
			t.Errorf("counted %d words", got)
		}
	})
	if runs != 5 {
		t.Errorf("the test ran %d times", runs)
	}
}

func TestEventTimeFollowsTheSlowerInput(t *testing.T) {
	at := func(n int) time.Time { return time.Unix(int64(n), 0) }
	build := func(job *stream.Job) {
		read := func(id string) stream.Stream[int] {
			return stream.Read(job, id, realSource[int]).WithEventTime(at, stream.IdleAfter(time.Nanosecond))
		}
		tens := stream.Whole(stream.Union(read("a"), read("b"))).Window(stream.Tumbling(10 * time.Second)).DropLate()
		sums := stream.SumWindows(tens, "sum", func(n int) int { return n })
		stream.Map(sums, func(w stream.Window[struct{}, int]) int { return w.Value }).Write("out", realSink[int])
	}
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		a, b, out := streamtest.Input[int](job, "a"), streamtest.Input[int](job, "b"), streamtest.Output[int](job, "out")
		a.Send(1, 12)
		b.Send(2)
		out.Expect()
		b.AdvanceWatermark(at(10))
		out.Expect(3)
		job.AdvanceWatermark(at(20))
		out.Expect(12)
	})
}

func TestAFailureASecretAndAnUpgrade(t *testing.T) {
	greet := func(s *stream.Scope[string], emit func(string)) func(string) error {
		var greeting string
		s.OnOpen(func(context.Context) (err error) {
			greeting, err = stream.Secret("greeting").Read(s)
			return err
		})
		return countUntilQuiet(s, func(count string) { emit(greeting + count) })
	}
	stateless := func(*stream.Scope[string], func(string)) func(string) error { return func(string) error { return nil } }
	streamtest.RunWithCrashes(t, byWord(countUntilQuiet), func(job *streamtest.Job) {
		in, out := ends(job)
		job.SetSecret("greeting", "hello ")
		in.Send("a")
		if err := job.Upgrade(byWord(stateless)); err == nil || !strings.Contains(err.Error(), `state "seen"`) {
			t.Errorf("an upgrade that loses state gave %v", err)
		}
		if err := job.Upgrade(byWord(greet)); err != nil {
			t.Fatal(err)
		}
		job.AdvanceClock(time.Minute)
		out.Expect("hello a1")
		if err := in.TrySend("poison"); err == nil || !strings.Contains(err.Error(), `key "poison": a bad word`) {
			t.Errorf("poison gave %v", err)
		}
	})
}

// spy is a test that only notes how it fails.
type spy struct {
	testing.TB
	report string
	failed bool
}

func (s *spy) Failed() bool                    { return s.failed }
func (s *spy) Logf(format string, args ...any) { s.report += fmt.Sprintf(format+"\n", args...) }
func (s *spy) Fatal(args ...any)               { s.Fatalf("%s", fmt.Sprint(args...)) }
func (s *spy) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed = true
	runtime.Goexit()
}

func expectFailure(t *testing.T, build func(*stream.Job), test func(*streamtest.Job), parts ...string) {
	t.Helper()
	s := &spy{TB: t}
	var running sync.WaitGroup
	running.Go(func() { streamtest.RunWithCrashes(s, build, test) })
	running.Wait()
	for _, part := range parts {
		if !s.failed || !strings.Contains(s.report, part) {
			t.Fatalf("want a failure that mentions %q, and got:\n%s", part, s.report)
		}
	}
}

// pairs emits every second coming of a word. So a test can leave its map as empty as it found it.
func pairs(open map[string]bool, emit func(string)) func(string) error {
	return func(word string) error {
		open[word] = !open[word]
		if !open[word] {
			emit(word)
		}
		return nil
	}
}

func TestStateInACapturedVariableIsCaught(t *testing.T) {
	outside := map[string]bool{}
	for where, build := range map[string]func(*stream.Job){
		"the set-up function": byWord(func(_ *stream.Scope[string], emit func(string)) func(string) error {
			return pairs(map[string]bool{}, emit)
		}),
		"the build function": func(job *stream.Job) {
			open := map[string]bool{}
			byWord(func(_ *stream.Scope[string], emit func(string)) func(string) error { return pairs(open, emit) })(job)
		},
		"outside the job": byWord(func(_ *stream.Scope[string], emit func(string)) func(string) error { return pairs(outside, emit) }),
	} {
		t.Run(where, func(t *testing.T) {
			expectFailure(t, build, func(job *streamtest.Job) {
				in, out := ends(job)
				in.Send("a", "a")
				out.Expect("a")
			}, "first difference at step", `Send(a) on "in"`, "with crashes at parallelism 1", "keep state in a variable")
		})
	}
}

func TestOutputThatDependsOnTheSubtaskIsCaught(t *testing.T) {
	build := byWord(func(s *stream.Scope[string], emit func(string)) func(string) error {
		return func(word string) error {
			emit(fmt.Sprint(word, s.Parallelism()))
			return nil
		}
	})
	expectFailure(t, build, func(job *streamtest.Job) {
		in, _ := ends(job)
		in.Send("a")
	}, "step 1", "with no crash:\n\ta1", "with crashes at parallelism 3 on heap:\n\ta3")
}

func TestMistakesInATestAreNamed(t *testing.T) {
	for want, test := range map[string]func(*streamtest.Job){
		`the source "in" would be read for real`:   func(job *streamtest.Job) { streamtest.Output[string](job, "out") },
		`the sink "out" would be written for real`: func(job *streamtest.Job) { streamtest.Input[string](job, "in").Send("a") },
		`no source or sink with the id "typo"`:     func(job *streamtest.Job) { streamtest.Input[string](job, "typo") },
		`"in" cannot be swapped`:                   func(job *streamtest.Job) { streamtest.Input[int](job, "in") },
		`"in" is replaced twice`:                   func(job *streamtest.Job) { ends(job); ends(job) },
		"after the job has started":                func(job *streamtest.Job) { ends(job); job.End(); ends(job) },
		"End(): the job has ended":                 func(job *streamtest.Job) { ends(job); job.End(); job.End() },
		"cannot go back":                           func(job *streamtest.Job) { job.AdvanceClock(-1) },
		"the job failed":                           func(job *streamtest.Job) { in, _ := ends(job); in.Send("poison") },
		"op/quiet:1 op/seen:1":                     func(job *streamtest.Job) { in, _ := ends(job); in.Send("a"); job.ExpectNoState() },
		"got:\n\ta1\nwant:\n\ta1\n\ta1": func(job *streamtest.Job) {
			in, out := ends(job)
			in.Send("a")
			job.End()
			out.Expect("a1", "a1")
		},
	} {
		expectFailure(t, byWord(countUntilQuiet), test, want)
	}
}

func BenchmarkStep(b *testing.B) {
	streamtest.Run(b, byWord(countUntilQuiet), func(job *streamtest.Job) {
		in, _ := ends(job)
		for b.Loop() {
			in.Send("a")
		}
	})
}
