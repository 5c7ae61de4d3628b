package graph

import (
	"slices"

	"github.com/weirstream/weir/taskmanager/task"
)

// Ordered reports whether the records that reach the operator's task have an order to keep.
func (n *Node) Ordered() bool {
	for n.chainedTo() != nil {
		n = n.chainedTo()
	}
	return len(n.inputs) == 0 || slices.ContainsFunc(n.inputs, func(e *edge) bool { return e.routing != Rebalance })
}

// LaneOfOutput returns where an operator that delays must put the lane of each result while it emits it.
func (i *Instance) LaneOfOutput() *task.Lane { return i.chain.delayedLane(i.Node) }

func (c *chain) delayedLane(n *Node) *task.Lane {
	if c.delayedLanes == nil {
		c.delayedLanes = map[*Node]*task.Lane{}
	}
	if c.delayedLanes[n] == nil {
		c.delayedLanes[n] = &task.Lane{}
	}
	return c.delayedLanes[n]
}

// LaneOfInput returns the lane of the record that the operator is being given, or no lane if that cannot be told.
func (i *Instance) LaneOfInput() task.Lane {
	for n := i.Node.chainedTo(); n != nil; n = n.chainedTo() {
		switch {
		case n.Delays:
			return *i.chain.delayedLane(n)
		case n.Regroups:
			return task.Lane{}
		}
	}
	if lanes := i.Op.Lanes(); lanes != nil {
		return lanes.Lane()
	}
	return task.Lane{}
}
