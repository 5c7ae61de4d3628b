package stream

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

// Compile builds a job and checks it, without running it. [Main] and package
// streamtest call it; a job has no need to.
func Compile(name string, build func(*Job), swaps ...Swap) (*task.Graph, error) {
	j := &Job{swaps: map[string]Swap{}}
	for _, swap := range swaps {
		j.swaps[swap.id] = swap
	}
	if err := task.Protect(func() error { build(j); return nil }); err != nil {
		j.mistakes = append(j.mistakes, err)
		return nil, j.err()
	}
	j.closed = true
	if len(j.nodes) == 0 && len(j.mistakes) == 0 {
		j.mistakes = append(j.mistakes, errors.New("the job is empty: start it with stream.Read"))
	}
	for _, id := range slices.Sorted(maps.Keys(j.swaps)) {
		j.mistakes = append(j.mistakes, fmt.Errorf("the job has no source or sink with the id %q to swap", id))
	}
	heads := j.assignTasks()
	for _, check := range j.checks {
		check()
	}
	if err := j.err(); err != nil {
		return nil, err
	}
	return &task.Graph{
		Plan:  j.plan(name),
		SetUp: func(t *task.Task) { heads[t.Number].head(&chain{task: t}) },
	}, nil
}

// assignTasks chains the operators, and returns the head of each chain.
func (j *Job) assignTasks() (heads []*node) {
	for _, n := range j.nodes {
		if n.chained() {
			n.task = n.inputs[0].from.task
		} else {
			n.task, heads = len(heads), append(heads, n)
		}
	}
	return heads
}

func (j *Job) plan(name string) *weirpb.Plan {
	plan := &weirpb.Plan{Name: name, DescribesRecords: true}
	for _, n := range j.nodes {
		plan.Operators = append(plan.Operators, &weirpb.Operator{
			Id: n.id, Kind: n.kind, Site: n.site, Task: uint32(n.task), KeySchema: n.keySchema, States: n.states,
			InputSchemas: n.inputSchemas, CommitSchema: n.commitSchema, StagedSchema: n.stagedSchema,
			EventTime: n.eventTime.describe(),
		})
	}
	for _, e := range j.edges {
		plan.Edges = append(plan.Edges, &weirpb.Edge{From: e.from.id, To: e.to.id, Routing: e.routing, Input: uint32(e.input), Timed: e.timed})
	}
	return plan
}

// chain is a task that is being set up.
type chain struct {
	task *task.Task
	// planning says that the task will never run: its set-up only shows what an operator declares.
	planning bool
	stamps   stamps
	// emitting holds, for each MapAsync, the lane of the result that it is emitting.
	emitting map[*node]*task.Lane
}

// rehearse runs an operator's set-up for the plan.
func (n *node) rehearse() {
	env := &task.Env{Parallelism: 1, Now: time.Now, Log: zap.NewNop()}
	n.job.closed = true
	defer func() { n.job.closed = false }()
	err := task.Protect(func() error {
		n.head(&chain{task: task.New(env, 0, 0), planning: true})
		return nil
	})
	if err != nil {
		n.mistakef("setting up %q: %w", n.id, err)
	}
}

// setUp adds the operator to a chain, and runs its set-up function.
func (c *chain) setUp(n *node, declare func(*Subtask)) {
	s := &Subtask{op: c.task.AddOperator(n.id, n.site), node: n, chain: c, inputs: 1, names: map[string]bool{}}
	s.op.Busy = true
	declare(s)
	s.op.Busy, s.running = false, true
	s.op.EmitsAtBarrier = s.emits && len(s.op.OnCheckpoint) > 0

	if c.planning {
		n.states = s.op.Declared()
		return
	}
	inputs := 1
	for _, e := range n.inputs {
		inputs = max(inputs, e.input+1)
	}
	if s.inputs != inputs || !slices.EqualFunc(s.op.Declared(), n.states, func(a, b *weirpb.State) bool { return proto.Equal(a, b) }) {
		s.op.Fail(task.Fatal(errors.New("its set-up function declared other state or inputs than at planning: declare the same every time")))
	}
}
