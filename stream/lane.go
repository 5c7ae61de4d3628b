package stream

import (
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/taskmanager/task"
)

// The names of lanes. A key group's has its number as the index, and a split's the split's own.
const (
	groupLane       = "group"
	splitLanePrefix = "split "
)

// Lane implements [task.Lanes].
func (r *keyedReceiver[K, T]) Lane() task.Lane {
	if !r.scope.keys.Selected() {
		return task.Lane{}
	}
	return task.Lane{Name: groupLane, Index: uint32(r.scope.keyCodec.Group(r.scope.Key()))}
}

// OwnsLane implements [task.Lanes].
func (r *keyedReceiver[K, T]) OwnsLane(lane task.Lane) bool {
	// After an upgrade, the lane may be a split's.
	return r.op.Groups().Contains(uint16(lane.Index % keygroup.Count))
}

// Lane implements [task.Lanes].
func (r *reading[T, P]) Lane() task.Lane {
	if r.current == nil {
		return task.Lane{}
	}
	return task.Lane{Name: splitLanePrefix + r.current.Name, Index: uint32(r.current.Index)}
}

// OwnsLane implements [task.Lanes].
func (r *reading[T, P]) OwnsLane(lane task.Lane) bool {
	return r.owns(splitID{strings.TrimPrefix(lane.Name, splitLanePrefix), int(lane.Index)})
}

// laneOfInput returns the lane of the record that the operator is being given, if that can be told.
func (s *Subtask) laneOfInput() task.Lane {
	for n := s.node; n.chained(); {
		n = n.inputs[0].from
		if emitting := s.chain.emitting[n]; emitting != nil {
			return *emitting
		} else if n.regroups {
			return task.Lane{}
		}
	}
	if lanes := s.op.Lanes(); lanes != nil {
		return lanes.Lane()
	}
	return task.Lane{}
}

// ordered reports whether the records that reach the operator's chain have an order to keep.
func (n *node) ordered() bool {
	for n.chained() {
		n = n.inputs[0].from
	}
	return len(n.inputs) == 0 || slices.ContainsFunc(n.inputs, func(e *edge) bool { return e.routing != weirpb.Edge_REBALANCE })
}
