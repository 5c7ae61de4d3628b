package main

import (
	"sync"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/e2e/cluster"
)

// A load is the work that an engine is given.
type load struct {
	workload      string
	records, keys uint64
	// diskMiB, if set, puts the state on disk, with that much memory on each TaskManager.
	diskMiB int
}

// endless is more records than any run gets through. It is even, and fits Java's long.
const endless = 1 << 50

// scaled keeps the count even, as Flink's sources need.
func (l load) scaled() load {
	l.records = 2 * max(1, uint64(float64(l.records)**scale/2))
	return l
}

var answers sync.Map

// verify fails the run unless it got the plain loop's answer.
func (l load) verify(t cluster.T, got expected.Answer) {
	l.compare(t, got, func() expected.Answer { return expected.Of(l.workload, l.records, l.keys) })
}

// compare is verify for any loop, which runs once for each load.
func (l load) compare(t cluster.T, got expected.Answer, loop func() expected.Answer) {
	want, _ := answers.LoadOrStore(l, sync.OnceValue(loop))
	if want := want.(func() expected.Answer)(); got != want {
		t.Fatalf("wrong answer: %v, where the plain loop has %v", got, want)
	}
}
