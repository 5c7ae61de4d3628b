package graph

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/exchange"
)

// Port is one output of an operator.
type Port[T any] struct {
	node    *Node
	readers []reader[T]
}

// reader is an input that a port feeds.
type reader[T any] struct {
	*edge
	// group gives a record's key group, on a keyed edge.
	group func(T) uint16
	// combiner is nil unless the operator can take combined records.
	combiner Combiner[T]
	// setUp sets the operator up if the edge is chained, and returns its handler.
	setUp func(*Instance) func(T)
}

// NewPort gives an operator an output.
func NewPort[T any](n *Node) *Port[T] { return &Port[T]{node: n} }

// Stream returns the port's records.
func (p *Port[T]) Stream() Stream[T] {
	return Stream[T]{p.node.graph, []feed[T]{{port: p, routing: weirpb.Edge_FORWARD}}}
}

// MustBeRead makes it a mistake to leave the port unread, and returns the port.
func (p *Port[T]) MustBeRead() *Port[T] {
	p.node.graph.checks = append(p.node.graph.checks, func() {
		if len(p.readers) == 0 {
			p.node.Mistakef("nothing reads the result of %s: write it to a sink", p.node.Kind)
		}
	})
	return p
}

// Emitter sets up all that follows the port in its task, and returns the function that feeds it.
func (p *Port[T]) Emitter(from *Instance) func(T) {
	if from.Rehearsing() || len(p.readers) == 0 {
		return func(T) {}
	}
	from.emits = true
	var senders, chained []func(T)
	for _, r := range p.readers {
		if r.chained() {
			from.chain.setUp(r.to, func(i *Instance) { chained = append(chained, r.setUp(i)) })
		} else {
			senders = append(senders, p.sender(from, r))
		}
	}
	// Senders only read a record, so they go first. A chained operator may change it, so all but the last get a copy.
	for i := range len(chained) - 1 {
		if clone, handle := exchange.Copier(from.Op, CodecOf[T]()), chained[i]; clone != nil {
			chained[i] = func(record T) { handle(clone(record)) }
		}
	}
	all := slices.Concat(senders, chained)
	if len(all) == 1 {
		return all[0]
	}
	clock := from.Op.Clock
	return func(record T) {
		stamp := clock.Record
		for _, emit := range all {
			emit(record)
			clock.Record = stamp
		}
	}
}

// sender returns the function that sends a record along an edge that leaves the task.
func (p *Port[T]) sender(from *Instance, r reader[T]) func(T) {
	edge := from.chain.plan.Edges[r.number]
	send := exchange.NewSender(from.Op, edge, CodecOf[T](), r.group, r.to.hasFailureStream)
	if p.mayCombine(r) {
		return r.combiner(from.Op, edge, send)
	}
	return send
}
