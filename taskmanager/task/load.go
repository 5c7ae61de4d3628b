package task

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

// Load follows the first load of a broadcast table, and may hold the operator's
// other inputs until it is in.
//
// Holding them at the gate is not enough: a barrier behind the held records would
// never align, while the load waited behind that same barrier. So the tasks
// upstream are held too, each by the table in its own slot. Once any copy of
// the table is loaded, all are by the next barrier, so whatever a released task
// sends can be handled before that barrier must pass.
type Load struct {
	task  *Task
	input int
	holds bool
	held  []*Task
	done  bool
}

// NewLoad follows the load that arrives on an input.
func (t *Task) NewLoad(input int, holds bool) *Load {
	l := &Load{task: t, input: input, holds: holds}
	t.inputs.loading = append(t.inputs.loading, l)
	if holds && t.slot != nil {
		for _, number := range HeldTasks(t.Graph.Plan, t.head().ID) {
			t.slot[number].holds.Add(1)
			l.held = append(l.held, t.slot[number])
		}
	}
	return l
}

// Done reports whether the load is in.
func (l *Load) Done() bool { return l.done }

// Finish says that the load is in.
func (l *Load) Finish() {
	l.done = true
	for _, upstream := range l.held {
		upstream.holds.Add(-1)
		upstream.Wake()
	}
	l.held = nil
	l.task.inputs.loading = slices.DeleteFunc(l.task.inputs.loading, (*Load).Done)
}

func (t *Task) checkLoads() {
	for _, l := range slices.Clone(t.inputs.loading) {
		if t.Gate.Progress(func(in network.Inlet) bool { return in.Input == l.input }).Loaded {
			l.Finish()
		}
	}
}

// held reports whether the task must emit nothing, for the sake of a table downstream.
func (t *Task) held() bool { return t.holds.Load() > 0 }

func (in *inputs) waitsForLoad() bool {
	return slices.ContainsFunc(in.loading, func(l *Load) bool { return l.holds })
}

// wanted reports whether the task takes records from a channel now.
func (in *inputs) wanted(inlet network.Inlet) bool {
	return inlet.Broadcast || !in.waitsForLoad()
}

// HeldTasks returns the tasks that feed an operator other than by broadcast, directly or not.
func HeldTasks(plan *weirpb.Plan, operator string) []int {
	return tasksBehind(plan, func(e *weirpb.Edge) bool { return e.To == operator && e.Routing != weirpb.Edge_BROADCAST })
}

// LoadingTasks returns the tasks that feed an operator's broadcast tables, directly or not.
func LoadingTasks(plan *weirpb.Plan, operator string) []int {
	return tasksBehind(plan, func(e *weirpb.Edge) bool { return e.To == operator && e.Routing == weirpb.Edge_BROADCAST })
}

func tasksBehind(plan *weirpb.Plan, chosen func(*weirpb.Edge) bool) []int {
	behind := map[string]bool{}
	var tasks []int
	for _, operator := range slices.Backward(plan.Operators) {
		for _, edge := range plan.Edges {
			if edge.From == operator.Id && (chosen(edge) || behind[edge.To]) {
				behind[operator.Id] = true
				tasks = append(tasks, int(operator.Task))
			}
		}
	}
	slices.Sort(tasks)
	return slices.Compact(tasks)
}
