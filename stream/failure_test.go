package stream_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

func TestAFailureNamesTheOperatorAndTheRecord(t *testing.T) {
	type scope = *stream.Scope[string]
	handling := func(handle func(s scope, n int) error) func(stream.Stream[int]) {
		return func(numbers stream.Stream[int]) {
			stream.Process(stream.KeyBy(numbers, lastDigits), "op", func(s scope, _ func(int)) func(int) error {
				return func(n int) error {
					if n != 7 {
						return nil
					}
					return handle(s, n)
				}
			})
		}
	}
	for name, c := range map[string]struct {
		build func(stream.Stream[int])
		want  []string
	}{
		"an error": {
			handling(func(scope, int) error { return errors.New("no luck") }),
			[]string{`operator "op" (failure_test.go:`, `key "7": no luck`},
		},
		"a panic": {
			handling(func(_ scope, n int) error { return []error{}[n] }),
			[]string{`operator "op"`, `key "7": panic at failure_test.go:`, "index out of range"},
		},
		"a failure that the handler tries to recover from": {
			handling(func(s scope, _ int) error {
				defer func() { _ = recover() }()
				stream.NewValue[int](s, "late")
				return nil
			}),
			[]string{"after set-up"},
		},
		"a panic further down the chain": {
			func(numbers stream.Stream[int]) {
				stream.Process(stream.KeyBy(numbers, lastDigits), "count", count[int]).Write("out", func(*stream.Subtask) func(tally) error {
					return func(tally) error { panic("full") }
				})
			},
			[]string{`operator "out"`, `key "`, "full"},
		},
		"a panic behind a source": {
			func(numbers stream.Stream[int]) {
				stream.Map(numbers, func(n int) int { return 1 / (n - 7) }).Write("out", discard[int])
			},
			[]string{`operator "Map#2"`, "split topic#0 before position 8", "divide by zero"},
		},
		"a timestamp in the wrong unit": {
			func(numbers stream.Stream[int]) {
				numbers.WithEventTime(func(n int) time.Time { return time.Unix(int64(n)<<50, 0) }).Write("out", discard[int])
			},
			[]string{"before position 2", "check its unit"},
		},
		"state that only some subtasks declare": {
			func(numbers stream.Stream[int]) {
				numbers.Write("out", func(s *stream.Subtask) func(int) error {
					if s.Index() == 1 {
						stream.NewOperatorList[int](s, "odd")
					}
					return discard[int](s)
				})
			},
			[]string{`operator "out"`, "declare the same every time"},
		},
		"state with no key": {
			func(numbers stream.Stream[int]) {
				stream.Process(stream.KeyBy(numbers, lastDigits), "op", func(s scope, _ func(int)) func(int) error {
					value := stream.NewValue[int](s, "x")
					s.OnEnd(func() error { value.Set(1); return nil })
					return discard[int](s.Subtask)
				})
			},
			[]string{`operator "op"`, "key"},
		},
		"a timer that never stops": {
			func(numbers stream.Stream[int]) {
				stream.Process(stream.KeyBy(numbers.WithEventTime(second), func(int) string { return "all" }), "op", func(s scope, _ func(int)) func(int) error {
					var timer *stream.Timer
					timer = stream.NewTimer(s, "tick", func(at time.Time) error { timer.Set(at.Add(time.Second)); return nil })
					return func(int) error { timer.Set(s.Time()); return nil }
				})
			},
			[]string{`timer "tick" keeps setting itself`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, time.Hour)
			r.start(2, func(job *stream.Job) { c.build(stream.Read(job, "in", closedTopic(1, upTo(10)...).source)) })
			err := r.attempt.Wait()
			mentions(t, err, c.want...)
			if strings.Contains(err.Error(), "goroutine") {
				t.Errorf("the error has a stack trace: %v", err)
			}
		})
	}
}

func TestOperatorsAreClosedAfterAFailure(t *testing.T) {
	var closed atomic.Int64
	r := newRig(t, time.Hour)
	r.start(3, func(job *stream.Job) {
		stream.Read(job, "in", closedTopic(1, 1).source).Write("out", func(s *stream.Subtask) func(int) error {
			s.OnClose(func() error { closed.Add(1); return nil })
			return func(int) error { return errors.New("refused") }
		})
	})
	mentions(t, r.attempt.Wait(), "refused")
	if closed.Load() != 3 {
		t.Errorf("%d of 3 subtasks were closed", closed.Load())
	}
}

func TestARejectGoesToItsStreamOrFailsTheJobUntilItIsSkipped(t *testing.T) {
	picky := func(s *stream.Subtask) func(int) error {
		return func(n int) error {
			if n == 7 {
				return s.Reject(stream.Reject{Position: "number 7", Reason: "unlucky"})
			}
			return nil
		}
	}
	rejects := &book[string]{}
	r := newRig(t, time.Hour)
	r.start(2, func(job *stream.Job) {
		side := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", closedTopic(2, upTo(10)...).source).Write("out", picky, stream.RejectsTo(side))
		stream.Map(side.Stream(), func(r stream.Reject) string { return r.Operator + ", " + r.Position }).Write("rejects", rejects.sink())
	})
	r.finish()
	same(t, rejects.all(), []string{"out, number 7"})

	bare := func(job *stream.Job) { stream.Read(job, "in", closedTopic(2, upTo(10)...).source).Write("out", picky) }
	r = newRig(t, time.Hour)
	r.start(2, bare)
	mentions(t, r.attempt.Wait(), "number 7: unlucky")
	r.run.Skip = []string{"number 7"}
	r.start(2, bare)
	r.finish()
}
