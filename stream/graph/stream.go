package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/taskmanager/exchange"
)

// Stream is a set of outputs whose records are of type T, each with the way in which its records reach an operator that reads them.
type Stream[T any] struct {
	graph *Graph
	feeds []feed[T]
}

type feed[T any] struct {
	port     *Port[T]
	routing  Routing
	combiner Combiner[T]
}

// Graph returns the graph that the stream belongs to.
func (s Stream[T]) Graph() *Graph {
	if s.graph == nil {
		panic(fmt.Sprintf("the stream at %s is used before it is made", CallSite()))
	}
	return s.graph
}

// Union returns the stream that has the outputs of both.
func (s Stream[T]) Union(other Stream[T]) Stream[T] {
	other.Graph()
	return Stream[T]{s.Graph(), slices.Concat(s.feeds, other.feeds)}
}

// Routed returns the same stream with another routing.
func (s Stream[T]) Routed(routing Routing) Stream[T] {
	routed := Stream[T]{s.Graph(), slices.Clone(s.feeds)}
	for i := range routed.feeds {
		routed.feeds[i].routing = routing
	}
	return routed
}

// Timed reports whether the records have event time.
func (s Stream[T]) Timed() bool {
	return slices.ContainsFunc(s.feeds, func(f feed[T]) bool { return f.port.node.Timed })
}

// Attach makes the stream the main input of an operator with no keyed state, which may be chained to the operator before it.
// group is nil unless the stream is routed by key. setUp returns the handler of each record.
func (s Stream[T]) Attach(to *Node, group func(T) uint16, setUp func(*Instance) func(T)) {
	s.connect(to, 0, group, setUp)
	to.SetUpAsHead(func(i *Instance) { i.SetInput(0, exchange.NewInput(i.Op, CodecOf[T](), group, setUp(i))) })
}

// AttachKeyed makes the stream the main input of a keyed operator, which always starts a task.
func (s Stream[T]) AttachKeyed(to *Node, group func(T) uint16) { s.connect(to, 0, group, nil) }

// AddInput makes the stream a further input of an operator that is being set up, and returns the input's number.
func (s Stream[T]) AddInput(to *Instance, group func(T) uint16) int {
	to.MustBeSettingUp("an input")
	if to.Rehearsing() {
		if len(to.Node.inputs) == 0 {
			to.Refuse(errors.New("a source can have no input"))
		}
		s.connect(to.Node, to.inputs, group, nil)
	}
	to.inputs++
	return to.inputs - 1
}

// connect adds an edge from each of the stream's outputs to one input of an operator.
func (s Stream[T]) connect(to *Node, input int, group func(T) uint16, setUpChained func(*Instance) func(T)) {
	g := s.Graph()
	if c := CodecOf[T](); group != nil && c != nil {
		to.inputSchemas = append(to.inputSchemas, make([]string, input+1-len(to.inputSchemas))...)
		to.inputSchemas[input] = c.Schema().String()
	}
	for _, f := range s.feeds {
		if f.port.node == to {
			to.Mistakef("%s reads its own side output: records cannot flow in a circle", to.Kind)
		}
		// A table's updates are applied as they come, so they hold no watermark back.
		timed := f.port.node.Timed && f.routing != Broadcast
		if f.routing != Broadcast && timed != s.Timed() {
			to.Mistakef("%s reads a union of streams with and without event time: give all of them WithEventTime", to.Kind)
		}
		e := &edge{from: f.port.node, to: to, number: len(g.edges), input: input, routing: f.routing, timed: timed}
		g.edges, to.inputs, to.Timed = append(g.edges, e), append(to.inputs, e), to.Timed || timed
		f.port.readers = append(f.port.readers, reader[T]{e, group, f.combiner, setUpChained})
		g.checks = append(g.checks, func() {
			if _, err := codec.For[T](); err != nil && (!e.chained() || len(f.port.readers) > 1) {
				to.Mistakef("the input of %s must be encoded: %w", to.Kind, err)
			}
		})
	}
}

// CodecOf returns a codec that planning has shown to exist. During planning it may return nil.
func CodecOf[T any]() *codec.Codec[T] {
	c, _ := codec.For[T]()
	return c
}
