package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/taskmanager/task"
)

// Compile builds a job and checks it, without running it. Swaps may be nil.
func Compile(name string, swaps Swaps, build func(*Graph)) (*task.Graph, error) {
	g := &Graph{swaps: maps.Clone(swaps)}
	err := task.Protect(func() error {
		build(g)
		return nil
	})
	if err != nil {
		g.Refuse(err)
		return nil, g.err()
	}
	g.closed = true
	heads := g.assignTasks()
	compiled := plan.Compile(g.describe(name))
	g.check(compiled)
	if err := g.err(); err != nil {
		return nil, err
	}
	return &task.Graph{Plan: compiled, SetUp: func(t *plan.Task, add func(id string) *task.Operator) {
		head := heads[t.Number]
		(&chain{plan: compiled, add: add}).setUp(head, head.setUpAsHead)
	}}, nil
}

// assignTasks chains the operators, and returns the head of each chain.
func (g *Graph) assignTasks() (heads []*Node) {
	for _, n := range g.nodes {
		if caller := n.chainedTo(); caller != nil {
			n.task = caller.task
		} else {
			n.task, heads = len(heads), append(heads, n)
		}
	}
	return heads
}

// check looks for the mistakes that only the whole graph shows.
func (g *Graph) check(compiled *plan.Plan) {
	if len(g.nodes) == 0 && len(g.mistakes) == 0 {
		g.Refuse(errors.New("the job is empty: start it with stream.Read"))
	}
	for _, id := range slices.Sorted(maps.Keys(g.swaps)) {
		g.Refuse(fmt.Errorf("the job has no source or sink with the id %q to swap", id))
	}
	for _, check := range g.checks {
		check()
	}
	for _, o := range compiled.Deadlocked() {
		g.Mistake(o.Site, fmt.Errorf("operator %q: LoadFirst would hold an input that a table's first load comes from: give the table a source of its own", o.Id))
	}
}

// describe returns the plan as it is stored and sent.
func (g *Graph) describe(name string) *weirpb.Plan {
	described := &weirpb.Plan{Name: name, DescribesRecords: true, RestartPolicy: g.restartPolicy}
	for _, n := range g.nodes {
		operator := &weirpb.Operator{
			Id: n.ID, Kind: n.Kind, Site: n.Site, Task: uint32(n.task), KeySchema: n.KeySchema, States: n.states,
			InputSchemas: n.inputSchemas, CommitSchema: n.CommitSchema, StagedSchema: n.StagedSchema, LoadFirstInputs: n.loadFirst,
		}
		if n.EventTime != nil {
			operator.EventTime = &weirpb.EventTime{MaxDisorderMicros: n.EventTime.MaxDisorder, MaxAheadMicros: n.EventTime.MaxAhead}
		}
		described.Operators = append(described.Operators, operator)
	}
	for _, e := range g.edges {
		described.Edges = append(described.Edges, &weirpb.Edge{From: e.from.ID, To: e.to.ID, Routing: e.routing, Input: uint32(e.input), Timed: e.timed})
	}
	return described
}
