package main

import (
	"strings"
	"testing"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// command stands in for the program, whose failure is not the test's.
type command struct {
	*testing.T
	failed bool
}

func (c *command) Errorf(string, ...any) { c.failed = true }

func TestWrongAnswerDoesNotCountAndFailsTheCommand(t *testing.T) {
	l := load{workload: "count", records: 100, keys: 10}
	cleaned := 0
	offBy := func(n uint64) run {
		return func(t cluster.T) results.Figures {
			t.Cleanup(func() { cleaned++ })
			answer := expected.Of(l.workload, l.records, l.keys)
			answer.Checksum += n
			l.verify(t, answer)
			return results.Figures{results.Rate: 1}
		}
	}
	c := &command{T: t}
	trial := row{name: "count", weir: offBy(1), flink: offBy(0)}.try(c)
	if len(trial.Runs) != 1 || trial.Runs[results.Flink] == nil || !c.failed || cleaned != 2 {
		t.Errorf("the runs %v count, failed is %t, and %d were cleaned up", trial.Runs, c.failed, cleaned)
	}
	if len(trial.Failures) != 1 || !strings.HasPrefix(trial.Failures[0], "Weir: wrong answer") {
		t.Errorf("the failures are %q", trial.Failures)
	}
}
