package stream

import (
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
)

// Stream is a flow of records of type T. Any number of operators may read it,
// and each gets every record.
type Stream[T any] struct {
	job   *Job
	feeds []feed[T]
}

// feed is one of the outputs that a stream unites, and how its records reach a reader.
type feed[T any] struct {
	port    *port[T]
	routing weirpb.Edge_Routing
}

// Union returns the records of all the streams, in no particular order between them.
func Union[T any](first Stream[T], others ...Stream[T]) Stream[T] {
	union := Stream[T]{first.owner(), slices.Clone(first.feeds)}
	for _, other := range others {
		other.owner()
		union.feeds = append(union.feeds, other.feeds...)
	}
	return union
}

// Rebalance deals the records out evenly among the subtasks of the next
// operator. Without it, each stays with the subtask that emitted it.
func Rebalance[T any](in Stream[T]) Stream[T] { return in.routed(weirpb.Edge_REBALANCE) }

func (s Stream[T]) routed(routing weirpb.Edge_Routing) Stream[T] {
	routed := Stream[T]{s.owner(), slices.Clone(s.feeds)}
	for i := range routed.feeds {
		routed.feeds[i].routing = routing
	}
	return routed
}

func (s Stream[T]) owner() *Job {
	if s.job == nil {
		panic(fmt.Sprintf("the stream at %s is used before it is made", callSite()))
	}
	return s.job
}

// timed reports whether the records have event time.
func (s Stream[T]) timed() bool {
	return slices.ContainsFunc(s.feeds, func(f feed[T]) bool { return f.port.node.timed })
}

// port is one output of an operator.
type port[T any] struct {
	node    *node
	readers []reader[T]
}

// reader is an input that a port feeds.
type reader[T any] struct {
	*edge
	// group gives a record's key group, on a keyed edge.
	group func(T) uint16
	// start sets the operator up in the feeding one's chain, and returns its handler.
	start func(*chain) func(T)
}

func (p *port[T]) stream(n *node) Stream[T] {
	p.node = n
	return Stream[T]{n.job, []feed[T]{{p, weirpb.Edge_FORWARD}}}
}

// mustBeRead makes it a mistake to leave the port unread, and returns its stream.
func (p *port[T]) mustBeRead(n *node) Stream[T] {
	n.job.checks = append(n.job.checks, func() {
		if len(p.readers) == 0 {
			n.mistakef("nothing reads the result of %s: write it to a sink", n.kind)
		}
	})
	return p.stream(n)
}

// connect makes the stream one of an operator's inputs.
func (s Stream[T]) connect(to *node, input int, group func(T) uint16, start func(*chain) func(T)) {
	j := s.owner()
	if c := codecOf[T](); group != nil && c != nil {
		to.inputSchemas = append(to.inputSchemas, make([]string, input+1-len(to.inputSchemas))...)
		to.inputSchemas[input] = c.Schema().String()
	}
	for _, f := range s.feeds {
		// A table's updates are applied as they come, so they hold no watermark back.
		timed := f.port.node.timed && f.routing != weirpb.Edge_BROADCAST
		if f.routing != weirpb.Edge_BROADCAST && timed != s.timed() {
			to.mistakef("%s reads a union of streams with and without event time: give all of them WithEventTime", to.kind)
		}
		e := &edge{from: f.port.node, to: to, number: len(j.edges), input: input, routing: f.routing, timed: timed}
		j.edges, to.inputs, to.timed = append(j.edges, e), append(to.inputs, e), to.timed || timed
		f.port.readers = append(f.port.readers, reader[T]{e, group, start})
		j.checks = append(j.checks, func() {
			if _, err := codec.For[T](); err != nil && (!e.chained() || len(f.port.readers) > 1) {
				to.mistakef("the input of %s must be encoded: %w", to.kind, err)
			}
		})
	}
}

// emitter sets up all that follows the port in its chain, and returns the function that feeds it.
func (p *port[T]) emitter(s *Subtask) func(T) {
	if s.chain.planning || len(p.readers) == 0 {
		return func(T) {}
	}
	s.emits = true
	// Senders only read a record, so they go first. Of the chained operators, which
	// may change it, all but the last get a copy.
	var senders, chained []func(T)
	for _, r := range p.readers {
		if r.chained() {
			chained = append(chained, r.start(s.chain))
		} else {
			senders = append(senders, newSender(s.op, r))
		}
	}
	for i := range len(chained) - 1 {
		chained[i] = copying(s, chained[i])
	}
	all := slices.Concat(senders, chained)
	if len(all) == 1 {
		return all[0]
	}
	clock := &s.op.Clock
	return func(record T) {
		stamp := clock.Record
		for _, emit := range all {
			emit(record)
			clock.Record = stamp
		}
	}
}

func copying[T any](s *Subtask, emit func(T)) func(T) {
	c := codecOf[T]()
	if c.Plain() {
		return emit
	}
	var encoded []byte
	return func(record T) {
		var err error
		var clone T
		if encoded, err = c.Append(encoded[:0], &record); err == nil {
			err = c.Decode(encoded, &clone)
		}
		s.check(err)
		emit(clone)
	}
}

// codecOf returns a codec that planning has shown to exist. At planning it may return nil.
func codecOf[T any]() *codec.Codec[T] {
	c, _ := codec.For[T]()
	return c
}
