package streamtest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/stream"
)

// Sink stands in for one of the job's sinks. It is exactly once: it never shows what a crash undid.
type Sink[T any] struct {
	job *Job
	id  string

	mu sync.Mutex
	// pending awaits its checkpoint.
	pending []Timed[T]
	// step is what the current step has committed, and unseen what the test has yet to look at.
	step, unseen []Timed[T]
}

// Timed is a record and its event time, which is the zero time if its stream has none.
type Timed[T any] struct {
	Record T
	Time   time.Time
}

// sink is a [Sink] of any type.
type sink interface {
	name() string
	commit()
	abort()
	takeStep() records
}

// Output replaces the sink with the given id, whose records are of type T.
func Output[T any](job *Job, id string) *Sink[T] {
	job.t.Helper()
	s := &Sink[T]{job: job, id: id}
	job.claim(id)
	job.swaps[id] = stream.Sink[T](func(subtask *stream.Subtask) func(T) error {
		return func(record T) error { return s.write(record, subtask) }
	})
	job.sinks = append(job.sinks, s)
	return s
}

// Take returns what was written since the last Take or [Sink.Expect], step by
// step. Within a step, the order of different keys is not fixed.
func (s *Sink[T]) Take() []T { return untimed(s.TakeTimed()) }

func untimed[T any](timed []Timed[T]) (values []T) {
	for _, t := range timed {
		values = append(values, t.Record)
	}
	return values
}

// TakeTimed is [Sink.Take] with each record's event time.
func (s *Sink[T]) TakeTimed() []Timed[T] {
	taken := s.unseen
	s.unseen = nil
	return taken
}

// Expect fails the test unless [Sink.Take] returns just these records, in any
// order. With no arguments it expects that nothing was written. A value
// whose type has a method Equal is compared by that, wherever it is in a record.
func (s *Sink[T]) Expect(want ...T) {
	s.job.t.Helper()
	s.expect(recordsOf(s.job.t, s.Take()), recordsOf(s.job.t, want))
}

// ExpectTimed is [Sink.Expect] with each record's event time.
func (s *Sink[T]) ExpectTimed(want ...Timed[T]) {
	s.job.t.Helper()
	s.expect(recordsOf(s.job.t, s.TakeTimed()), recordsOf(s.job.t, want))
}

func (s *Sink[T]) expect(got, want records) {
	s.job.t.Helper()
	if !got.same(want) {
		s.job.t.Fatalf("wrong output of %q\ngot:%v\nwant:%v", s.id, got, want)
	}
}

func (s *Sink[T]) write(record T, subtask *stream.Subtask) (err error) {
	var kept Timed[T]
	kept.Record, err = clone(record)
	if s.job.graph.Plan.Operator(s.id).Timed() {
		kept.Time = subtask.Time()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, kept)
	return err
}

func (s *Sink[T]) name() string { return s.id }

func (s *Sink[T]) commit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.step, s.pending = append(s.step, s.pending...), nil
}

func (s *Sink[T]) abort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = nil
}

func (s *Sink[T]) takeStep() records {
	step := s.step
	s.unseen, s.step = append(s.unseen, step...), nil
	return recordsOf(s.job.t, untimed(step))
}

// recordsOf returns copies of some values, without the fields that no edge between tasks would carry.
func recordsOf[T any](t testing.TB, values []T) (copies records) {
	t.Helper()
	for _, value := range values {
		kept, err := clone(value)
		if err != nil {
			t.Fatalf("%+v: %v", value, err)
		}
		copies = append(copies, kept)
	}
	return copies
}

// clone copies a record as an edge between tasks would. One of a type that no edge can carry stays as it is.
func clone[T any](record T) (copied T, err error) {
	c, err := codec.For[T]()
	if err != nil {
		return record, nil
	}
	encoded, err := c.Append(nil, &record)
	if err == nil {
		err = c.Decode(encoded, &copied)
	}
	return copied, err
}

// records are some of one sink's records, whose order does not count.
type records []any

func (r records) same(other records) bool {
	unmatched := slices.Clone(other)
	for _, record := range r {
		i := slices.IndexFunc(unmatched, func(o any) bool { return reflect.DeepEqual(record, o) })
		if i < 0 { // This is far slower.
			i = slices.IndexFunc(unmatched, func(o any) bool { return cmp.Equal(record, o, byOwnEqual) })
		}
		if i < 0 {
			return false
		}
		unmatched = slices.Delete(unmatched, i, i+1)
	}
	return len(unmatched) == 0
}

// String lists the records, each on a new line.
func (r records) String() string {
	if len(r) == 0 {
		return " nothing"
	}
	lines := make([]string, len(r))
	for i, record := range r {
		lines[i] = fmt.Sprintf("\n\t%+v", record)
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
