package graph

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/taskmanager/source"
	"github.com/weirstream/weir/taskmanager/task"
)

// chain is a task that is being set up.
type chain struct {
	// plan is nil in a rehearsal, whose task will never run.
	plan *plan.Plan
	add  func(id string) *task.Operator

	stamps source.Stamps
	// delayedLanes has, for each operator that delays, the lane of the result that it is emitting.
	delayedLanes map[*Node]*task.Lane
}

// Instance is one run of an operator's set-up function: its rehearsal, or one of its subtasks.
type Instance struct {
	Op   *task.Operator
	Node *Node

	chain *chain
	// names holds the states and timers that are declared, and inputs counts the inputs.
	names  map[string]bool
	inputs int
	emits  bool
	// setUpDone is set once the set-up function has returned.
	setUpDone bool
}

// SetUpAsHead gives the operator the set-up function to use if it starts a task, and rehearses it.
func (n *Node) SetUpAsHead(setUp func(*Instance)) {
	n.setUpAsHead = setUp
	n.graph.closed = true
	defer func() { n.graph.closed = false }()
	rehearsal := &chain{add: func(id string) *task.Operator { return task.Rehearsal(id, n.Site) }}
	err := task.Protect(func() error {
		rehearsal.setUp(n, setUp)
		return nil
	})
	if err != nil {
		n.Mistakef("setting up %q: %w", n.ID, err)
	}
}

// setUp adds an operator to the chain, and runs its set-up function.
func (c *chain) setUp(n *Node, setUp func(*Instance)) {
	op := c.add(n.ID)
	i := &Instance{Op: op, Node: n, chain: c, inputs: 1, names: map[string]bool{}}
	op.Busy = true
	setUp(i)
	op.Busy, i.setUpDone = false, true
	op.Hooks.EmitsAtCheckpoint = i.emits && len(op.Hooks.Checkpoint) > 0

	if i.Rehearsing() {
		n.states = op.Declared()
		return
	}
	inputs := 1
	for _, e := range n.inputs {
		inputs = max(inputs, e.input+1)
	}
	if i.inputs != inputs || !slices.EqualFunc(op.Declared(), n.states, func(a, b *weirpb.State) bool { return proto.Equal(a, b) }) {
		op.Fail(task.Fatal(errors.New("its set-up function declared other state or inputs than at planning: declare the same every time")))
	}
}

// Rehearsing reports whether the set-up function runs only to show what it declares.
func (i *Instance) Rehearsing() bool { return i.chain.plan == nil }

// Stamps returns what the chain's source shares with its WithEventTime step.
func (i *Instance) Stamps() *source.Stamps { return &i.chain.stamps }

// Refuse reports a mistake that the set-up function has found, at the line that made the operator.
func (i *Instance) Refuse(err error) { i.refuseAt(i.Node.Site, err) }

// RefuseHere is Refuse with the line of the user's present call.
func (i *Instance) RefuseHere(err error) { i.refuseAt(CallSite(), err) }

func (i *Instance) refuseAt(site string, err error) {
	if !i.Rehearsing() {
		i.Op.Fail(task.Fatal(err))
	}
	i.Node.graph.Mistake(site, fmt.Errorf("operator %q: %w", i.Node.ID, err))
}

// MustBeSettingUp fails the subtask if something is being declared after its set-up function has returned.
func (i *Instance) MustBeSettingUp(what string) {
	if i.setUpDone {
		i.Op.Fail(task.Fatal(fmt.Errorf("%s is declared at %s, after set-up: declare it in the set-up function", what, CallSite())))
	}
}

// Declare claims the name of a state or timer, and reports whether it is a good name.
func (i *Instance) Declare(name string) bool {
	i.MustBeSettingUp("state")
	switch {
	case !validName.MatchString(name):
		i.RefuseHere(fmt.Errorf("%q is no valid name for a state: %s", name, nameRule))
	case i.names[name]:
		i.RefuseHere(fmt.Errorf("state %q is declared twice", name))
	default:
		i.names[name] = true
		return true
	}
	return false
}

// NeedsEventTime refuses the job unless the operator has event time, once all its inputs are declared.
func (i *Instance) NeedsEventTime(what string) {
	if !i.Rehearsing() {
		return
	}
	site := CallSite()
	i.Node.graph.checks = append(i.Node.graph.checks, func() {
		if !i.Node.Timed {
			i.refuseAt(site, NoEventTime(what))
		}
	})
}

// NoEventTime is the mistake of giving a stream with no event time to something that needs it.
func NoEventTime(what string) error {
	return fmt.Errorf("%s needs event time, and the input has none: call WithEventTime after Read", what)
}

// SetInput gives the operator, as the head of a task, the receiving end of one of its inputs.
func (i *Instance) SetInput(number int, input task.Input) {
	inputs := &i.Op.Parts.Inputs
	for len(*inputs) <= number {
		*inputs = append(*inputs, nil)
	}
	(*inputs)[number] = input
}

// LoadFirst says that the operator takes no other records until the broadcast table on one of its inputs is loaded.
func (i *Instance) LoadFirst(input int) {
	if i.Rehearsing() {
		i.Node.loadFirst = append(i.Node.loadFirst, uint32(input))
	}
}
