package stream

import (
	"errors"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Side is a stream that operators emit to beside their main output.
type Side[T any] struct {
	job   *Job
	site  string
	ports []*port[T]
	taken bool
}

// NewSide returns a side output. Give it to one or more operators, and then read its [Side.Stream].
func NewSide[T any](job *Job) *Side[T] {
	side := &Side[T]{job: job, site: callSite()}
	job.checks = append(job.checks, func() {
		if len(side.ports) > 0 && len(side.ports[0].readers) == 0 {
			job.mistake(side.site, errors.New("nothing reads this side output, so its records would be lost"))
		}
	})
	return side
}

// Emitter declares that an operator emits to the side output, and returns the function that does.
func (side *Side[T]) Emitter(scope AnyScope) func(T) {
	s := scope.subtask()
	s.mustBeSettingUp("a side output")
	for _, p := range side.ports {
		if p.node != s.node {
			continue
		}
		if s.chain.planning {
			s.refuseHere(errors.New("it asks twice for an emitter of the same side output"))
		}
		return p.emitter(s)
	}
	if side.taken {
		s.refuseHere(errors.New("it emits to a side output whose Stream was already taken: call Stream after all its operators"))
	}
	side.ports = append(side.ports, &port[T]{node: s.node})
	return func(T) {}
}

// Stream returns all that is emitted to the side output.
func (side *Side[T]) Stream() Stream[T] {
	side.taken = true
	if len(side.ports) == 0 {
		side.job.mistake(callSite(), errors.New("no operator emits to this side output yet: call Stream after all its operators"))
	}
	s := Stream[T]{job: side.job}
	for _, p := range side.ports {
		s.feeds = append(s.feeds, feed[T]{p, weirpb.Edge_FORWARD})
	}
	return s
}
