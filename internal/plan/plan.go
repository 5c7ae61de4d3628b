// Package plan answers every question about the shape of a job: its tasks, the
// channels between their subtasks, where event time comes from, and who waits for a broadcast table.
//
// A job's plan is stored and sent as a protobuf with two flat lists, of operators
// and of edges. [Compile] links them up once, and no other package walks those lists.
package plan

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

// Plan is a job's graph. It never changes after [Compile], so any goroutine may read it.
type Plan struct {
	// Proto is the plan as it is stored and sent. It is nil if the job has no plan yet.
	Proto *weirpb.Plan
	// Each operator comes after the operators that feed it, and each task after the tasks that feed it.
	Operators []*Operator
	Tasks     []*Task
	// Edges is in the order of the stored plan.
	Edges []*Edge

	byID map[string]*Operator
}

// Operator is one step of a job.
type Operator struct {
	*weirpb.Operator
	// Chain is the task that the operator runs in.
	Chain           *Task
	Inputs, Outputs []*Edge
}

// Task is a chain of operators that call each other on one goroutine.
type Task struct {
	// Number is the task's position in [Plan.Tasks].
	Number int
	// Operators starts with the head of the chain. Each comes before those that it feeds.
	Operators []*Operator
	// Inputs and Outputs hold the edges that enter and leave the task, in the plan's order.
	Inputs, Outputs []*Edge
	// HeldFor lists the broadcast tables, further down the job, whose first load this task waits for.
	HeldFor []*FirstLoad
	// FirstLoads lists the head's own broadcast tables that are loaded first.
	FirstLoads []*FirstLoad
}

// Edge carries records from one operator to another.
type Edge struct {
	// Number is the edge's position in [Plan.Edges].
	Number   int
	From, To *Operator
	// Input is the number of the input of To that the edge feeds. The main input is zero.
	Input   int
	Routing weirpb.Edge_Routing
	// Timed says that the records have event time.
	Timed bool
	// Lineage is set on an edge between two tasks.
	Lineage eventtime.Lineage
}

// Compile links up a stored plan, which may be nil. It leaves out an edge that does not lead from one operator to a later one.
func Compile(stored *weirpb.Plan) *Plan {
	p := &Plan{Proto: stored, byID: map[string]*Operator{}}
	tasks, positions := map[uint32]*Task{}, map[*Operator]int{}
	for position, operator := range stored.GetOperators() {
		t := tasks[operator.GetTask()]
		if t == nil {
			t = &Task{Number: len(p.Tasks)}
			tasks[operator.GetTask()], p.Tasks = t, append(p.Tasks, t)
		}
		o := &Operator{Operator: operator, Chain: t}
		p.Operators, t.Operators = append(p.Operators, o), append(t.Operators, o)
		p.byID[o.GetId()], positions[o] = o, position
	}
	for _, edge := range stored.GetEdges() {
		from, to := p.byID[edge.GetFrom()], p.byID[edge.GetTo()]
		if from == nil || to == nil || positions[from] >= positions[to] {
			continue
		}
		e := &Edge{Number: len(p.Edges), From: from, To: to, Input: int(edge.Input), Routing: edge.Routing, Timed: edge.Timed}
		p.Edges, from.Outputs, to.Inputs = append(p.Edges, e), append(from.Outputs, e), append(to.Inputs, e)
		if from.Chain != to.Chain {
			from.Chain.Outputs, to.Chain.Inputs = append(from.Chain.Outputs, e), append(to.Chain.Inputs, e)
		}
	}
	p.traceLineages()
	p.findFirstLoads()
	return p
}

// Operator returns the operator with that id, or nil.
func (p *Plan) Operator(id string) *Operator { return p.byID[id] }

// Keyed reports whether the operator has keyed state.
func (o *Operator) Keyed() bool { return o.GetKeySchema() != "" }

// Timed reports whether any input of the operator has event time.
func (o *Operator) Timed() bool {
	return slices.ContainsFunc(o.Inputs, func(e *Edge) bool { return e.Timed })
}

// UsesEventTime reports whether the watermark changes an operator's state, by firing timers or expiring entries.
func UsesEventTime(operator *weirpb.Operator) bool {
	return slices.ContainsFunc(operator.GetStates(), func(s *weirpb.State) bool {
		return s.Kind == weirpb.State_EVENT_TIMER || s.TtlByEventTime
	})
}

// Head returns the task's first operator. Only the head has inputs from other tasks, keyed state or timers.
func (t *Task) Head() *Operator { return t.Operators[0] }

// IsSource reports whether the task reads from outside the job.
func (t *Task) IsSource() bool { return len(t.Inputs) == 0 }

// Upstream returns the tasks that feed t, directly or not, the nearest first.
func (t *Task) Upstream() []*Task { return upstreamOf(t.Inputs) }

// Downstream returns the tasks that t feeds, directly or not, the nearest first.
func (t *Task) Downstream() []*Task {
	return reach(t.Outputs, func(e *Edge) (*Task, []*Edge) { return e.To.Chain, e.To.Chain.Outputs })
}

// upstreamOf returns the tasks that feed some edges, directly or not.
func upstreamOf(edges []*Edge) []*Task {
	return reach(edges, func(e *Edge) (*Task, []*Edge) { return e.From.Chain, e.From.Chain.Inputs })
}

// reach walks the graph breadth first from some edges. cross returns what lies across an edge, and the edges that lead on from there.
func reach[N comparable](start []*Edge, cross func(*Edge) (N, []*Edge)) (found []N) {
	seen := map[N]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if node, onward := cross(queue[0]); !seen[node] {
			seen[node] = true
			found, queue = append(found, node), append(queue, onward...)
		}
	}
	return found
}
