package stream_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
)

func mentions(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one that mentions %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error does not mention %q:\n%v", part, err)
		}
	}
}

type withChannel struct{ Done chan bool }

func TestMistakesAreRefusedAtPlanningWithFileAndLine(t *testing.T) {
	type scope = *stream.Scope[string]
	keyed := func(setUp func(s scope, numbers stream.Stream[int], job *stream.Job)) func(*stream.Job, stream.Stream[int]) {
		return func(job *stream.Job, numbers stream.Stream[int]) {
			stream.Process(stream.KeyBy(numbers, lastDigits), "op", func(s scope, _ func(int)) func(int) error {
				setUp(s, numbers, job)
				return discard[int](s.Subtask)
			})
		}
	}
	declaring := func(declare func(s scope)) func(*stream.Job, stream.Stream[int]) {
		return keyed(func(s scope, _ stream.Stream[int], _ *stream.Job) { declare(s) })
	}
	for want, build := range map[string]func(*stream.Job, stream.Stream[int]){
		`the id "in" is already used`: func(_ *stream.Job, s stream.Stream[int]) { s.Write("in", discard[int]) },
		`"a/b" is no valid id`:        func(_ *stream.Job, s stream.Stream[int]) { s.Write("a/b", discard[int]) },
		"nothing reads the result":    func(_ *stream.Job, s stream.Stream[int]) { stream.Map(s, lastDigits) },
		"Done": func(_ *stream.Job, s stream.Stream[int]) {
			stream.Rebalance(stream.Map(s, func(int) withChannel { return withChannel{} })).Write("out", discard[withChannel])
		},
		"float64": func(_ *stream.Job, s stream.Stream[int]) {
			stream.KeyBy(s, func(int) float64 { return 0 }).Write("out", discard[int])
		},
		"mixes the source's splits": func(_ *stream.Job, s stream.Stream[int]) {
			stream.Rebalance(s).WithEventTime(second).Write("out", discard[int])
		},
		"with and without event time": func(_ *stream.Job, s stream.Stream[int]) {
			stream.Union(s, s.WithEventTime(second)).Write("out", discard[int])
		},
		"used before it is made": func(*stream.Job, stream.Stream[int]) { stream.Stream[int]{}.Write("out", discard[int]) },
		"returned no handler": func(_ *stream.Job, s stream.Stream[int]) {
			s.Write("out", func(*stream.Subtask) func(int) error { return nil })
		},
		"Concurrency from 1": func(_ *stream.Job, s stream.Stream[int]) {
			stream.MapAsync(s, "call", func(_ context.Context, n int) (int, error) { return n, nil }, stream.Concurrency(0))
		},
		`state "x": type stream_test.withChannel`: declaring(func(s scope) { stream.NewValue[withChannel](s, "x") }),
		`state "x" is declared twice`:             declaring(func(s scope) { stream.NewValue[int](s, "x"); stream.NewList[int](s, "x") }),
		"would keep nothing":                      declaring(func(s scope) { stream.NewValue[int](s, "x", stream.TTL(0)) }),
		"only keyed state can have a TTL":         declaring(func(s scope) { stream.NewOperatorList[int](s, "x", stream.TTL(time.Hour)) }),
		`timer "x" needs event time`:              declaring(func(s scope) { stream.NewTimer(s, "x", nil) }),
		"its migration must return int": declaring(func(s scope) {
			stream.NewValue[int](s, "x", stream.MigrateFrom(func(int) (string, error) { return "", nil }))
		}),
		"the port is missing":      declaring(func(s scope) { s.Refuse(errors.New("the port is missing")) }),
		"boom":                     declaring(func(scope) { panic("boom") }),
		"inside a set-up function": keyed(func(_ scope, s stream.Stream[int], _ *stream.Job) { stream.Map(s, lastDigits) }),
		"would be lost":            keyed(func(s scope, _ stream.Stream[int], job *stream.Job) { stream.NewSide[int](job).Emitter(s) }),
		"a source of its own": keyed(func(s scope, numbers stream.Stream[int], _ *stream.Job) {
			stream.NewTable(s, "x", stream.Broadcast(numbers).LoadFirst(), func(int, stream.TableWriter[int, int]) error { return nil })
		}),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := jobtest.Compile("test", func(job *stream.Job) { build(job, stream.Read(job, "in", closedTopic[int](1).source)) })
			mentions(t, err, want)
			if !regexp.MustCompile(`planning_test\.go:\d+`).MatchString(err.Error()) {
				t.Errorf("the error has no file and line: %v", err)
			}
		})
	}
}

func TestMistakesAreReportedTogether(t *testing.T) {
	_, err := jobtest.Compile("test", func(job *stream.Job) {
		stream.Read(job, "", closedTopic[int](1).source)
		job.Refuse(errors.New("--output is missing"))
	})
	mentions(t, err, "3 mistakes", "no valid id", "nothing reads", "--output is missing")
}

func TestAnOperatorCannotReadItsOwnOutput(t *testing.T) {
	_, err := jobtest.Compile("test", func(job *stream.Job) {
		again := stream.NewSide[int](job)
		stream.ProcessUnkeyed(stream.Read(job, "in", closedTopic[int](1).source), "loop", func(s *stream.Subtask, _ func(int)) func(int) error {
			again.Emitter(s)
			stream.UnkeyedInput(s, again.Stream(), discard[int](s))
			return discard[int](s)
		})
	})
	mentions(t, err, "reads its own side output")
}

func TestOnlyForwardEdgesIntoSingleInputsAreChained(t *testing.T) {
	plan := compile(t, func(job *stream.Job) {
		numbers := stream.Filter(stream.Read(job, "in", closedTopic[int](1).source), func(int) bool { return true })
		numbers.Write("chained", discard[int])
		stream.Union(numbers, numbers).Write("united", discard[int])
		stream.Process(stream.KeyBy(numbers, lastDigits), "count", count[int]).Write("out", discard[tally])
	}).Plan
	for i, want := range []uint32{0, 0, 0, 1, 2, 2} {
		if operator := plan.Operators[i]; operator.Task != want {
			t.Errorf("%s is in task %d, want %d", operator.Id, operator.Task, want)
		}
	}
	if seen := plan.Operators[4].States[0]; seen.Name != "seen" || seen.Kind != weirpb.State_VALUE || seen.ValueSchema == "" {
		t.Errorf("the plan lists the state as %v", seen)
	}
}
