package streamtest

import (
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// Run runs a test of the job that build makes, at parallelism 1 on the heap backend.
func Run(t testing.TB, build func(*stream.Job), test func(*Job)) {
	t.Helper()
	newJob(t, build, calm, nil).test(test)
}

// RunWithCrashes is [Run], and then runs the test again at several parallelisms,
// on both backends, and with rescales. In those runs the job crashes twice at
// each step: just before the step's checkpoint completes, so that the step is
// repeated, and just after. The test fails at the first step whose output is not
// that of the first run, in any order.
//
// That finds state which is kept in a variable rather than declared to Weir, and
// output which depends on chance, on the real clock or on the number of subtasks.
func RunWithCrashes(t testing.TB, build func(*stream.Job), test func(*Job)) {
	t.Helper()
	first := newJob(t, build, calm, nil)
	first.test(test)
	for _, s := range crashing {
		if t.Failed() {
			return
		}
		newJob(t, build, s, first).test(test)
	}
}

// scenario is the conditions of one run.
type scenario struct {
	name string
	// suspect is the likely cause, if this scenario is the first to differ.
	suspect string
	crashes bool
	// layouts are taken in turn, one for each start.
	layouts []layout
}

type layout struct {
	parallelism int
	backend     weirpb.Backend
}

const (
	heap, pebble = weirpb.Backend_HEAP, weirpb.Backend_PEBBLE

	unsavedState = "Does the job keep state in a variable, inside or outside a set-up function? Only declared state, such as " +
		"stream.NewValue, goes back to the checkpoint after a crash. Chance and time.Now also differ from run to run."
	subtaskState = "Does the job depend on which subtask gets a record, or on the order of records that come from different subtasks?"
)

var (
	calm = scenario{name: "with no crash", layouts: []layout{{1, heap}}}
	// Parallelism 1 comes first, since subtasks that share a Go map would bring the whole test binary down.
	crashing = []scenario{
		{"with crashes at parallelism 1 on heap", unsavedState, true, []layout{{1, heap}}},
		{"with crashes at parallelism 3 on heap", subtaskState, true, []layout{{3, heap}}},
		{"with crashes at parallelism 2 on pebble", subtaskState, true, []layout{{2, pebble}}},
		{"with a rescale at each crash", subtaskState, true, []layout{{2, heap}, {4, heap}, {1, pebble}, {3, heap}, {1, heap}}},
	}
)

func (j *Job) test(test func(*Job)) {
	j.t.Helper()
	failedBefore := j.t.Failed()
	defer func() {
		j.t.Helper()
		j.kill()
		if j.first != nil && j.t.Failed() && !failedBefore {
			j.t.Logf("The test passed %s, and failed %s. %s", calm.name, j.scenario.name, j.scenario.suspect)
		}
	}()
	test(j)
	if j.graph == nil {
		j.compile() // A test with no step still shows the job's mistakes.
	}
	if j.first != nil && len(j.steps) != len(j.first.steps) {
		j.t.Fatalf("the test took %d steps, and %d the first time: it must take the same each time", len(j.steps), len(j.first.steps))
	}
}

// step is what came of one step, by the id of the sink.
type step struct {
	what    string
	written map[string]records
}

// compare fails the test unless the last step went as in the first run.
func (j *Job) compare() {
	j.t.Helper()
	n := len(j.steps)
	if j.first == nil || n > len(j.first.steps) {
		return
	}
	got, want := j.steps[n-1], j.first.steps[n-1]
	for _, sink := range j.sinks {
		if id := sink.name(); !got.written[id].same(want.written[id]) {
			j.t.Fatalf("first difference at step %d, %s, in the output of %q\n%s:%v\n%s:%v",
				n, got.what, id, calm.name, want.written[id], j.scenario.name, got.written[id])
		}
	}
}
