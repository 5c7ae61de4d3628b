package graph

import (
	"errors"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Side is a side output: a stream with one port for each operator that emits to it.
type Side[T any] struct {
	graph *Graph
	ports []*Port[T]
	// taken is set once its stream is known, after which no port may be added.
	taken bool
}

// NewSide returns a side output that no operator emits to yet.
func NewSide[T any](g *Graph) *Side[T] {
	side, site := &Side[T]{graph: g}, CallSite()
	g.checks = append(g.checks, func() {
		if len(side.ports) > 0 && len(side.ports[0].readers) == 0 {
			g.Mistake(site, errors.New("nothing reads this side output, so its records would be lost"))
		}
	})
	return side
}

// Emitter returns the function with which an operator emits to the side output. In a rehearsal it adds the operator's port.
func (side *Side[T]) Emitter(from *Instance) func(T) {
	from.MustBeSettingUp("a side output")
	if i := slices.IndexFunc(side.ports, func(p *Port[T]) bool { return p.node == from.Node }); i >= 0 {
		if from.Rehearsing() {
			from.RefuseHere(errors.New("it asks twice for an emitter of the same side output"))
		}
		return side.ports[i].Emitter(from)
	}
	if side.taken {
		from.RefuseHere(errors.New("it emits to a side output whose Stream was already taken: call Stream after all its operators"))
	}
	side.ports = append(side.ports, NewPort[T](from.Node))
	return func(T) {}
}

// Stream returns all that is emitted to the side output.
func (side *Side[T]) Stream() Stream[T] {
	side.taken = true
	if len(side.ports) == 0 {
		side.graph.Mistake(CallSite(), errors.New("no operator emits to this side output yet: call Stream after all its operators"))
	}
	s := Stream[T]{graph: side.graph}
	for _, p := range side.ports {
		s.feeds = append(s.feeds, feed[T]{port: p, routing: weirpb.Edge_FORWARD})
	}
	return s
}
