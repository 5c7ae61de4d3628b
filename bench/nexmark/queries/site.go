// Package queries has the queries of the Nexmark benchmark, github.com/nexmark/nexmark, on the events of an auction site.
// Each query means the same as its SQL in bench/flink/nexmark/queries.sql, and is an example of the stream API.
// Its rows go to a checksum, except that q10 writes them to files.
package queries

import (
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// Names returns the names of all queries.
func Names() []string { return slices.Sorted(maps.Keys(queries)) }

// Add makes a job run the query that has one of [Names] on the first count events, and write its answer to the folder output.
func Add(job *stream.Job, name string, count uint64, event func(uint64) events.Event, output string) {
	queries[name](site{job, stream.Read(job, "events", generator.New(count, event))}, output)
}

// site is what a query reads: one stream with all three kinds of event.
type site struct {
	job    *stream.Job
	events stream.Stream[events.Event]
}

// timed gives the events their times, and allows the disorder that the benchmark does.
func (s site) timed() site {
	s.events = s.events.WithEventTime(func(e events.Event) time.Time {
		switch {
		case e.Person != nil:
			return e.Person.Time.Time()
		case e.Auction != nil:
			return e.Auction.Time.Time()
		}
		return e.Bid.Time.Time()
	}, stream.MaxDisorder(4*time.Second))
	return s
}

// fromBids returns whatever f emits for each bid.
func fromBids[T any](s site, f func(b events.Bid, emit func(T))) stream.Stream[T] {
	return stream.FlatMap(s.events, func(e events.Event, emit func(T)) {
		if e.IsBid() {
			f(e.Bid, emit)
		}
	})
}

// split makes the two sides of a join in one pass over the events.
func split[L, R any](s site, f func(e events.Event, left func(L), right func(R))) (stream.Stream[L], stream.Stream[R]) {
	rights := stream.NewSide[R](s.job)
	lefts := stream.ProcessUnkeyed(s.events, "split", func(sub *stream.Subtask, left func(L)) func(events.Event) error {
		right := rights.Emitter(sub)
		return func(e events.Event) error {
			f(e, left, right)
			return nil
		}
	})
	return lefts, rights.Stream()
}

func itself[T any](value T) T { return value }
