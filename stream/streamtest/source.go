package streamtest

import (
	"context"
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
)

// Source stands in for one of the job's sources. It has one split, which never becomes idle.
type Source[T any] struct {
	job *Job
	id  string
	// log is all that the test has sent, for the job to read again after a crash.
	log      []event[T]
	requests chan request[T]
	loading  bool
}

// event is a record, unless it is a reject or a watermark.
type event[T any] struct {
	record    T
	reject    *stream.Reject
	watermark *time.Time
}

// request asks the running reader to read to the end of the log, and to close done then.
type request[T any] struct {
	log  []event[T]
	done chan struct{}
}

// source is a [Source] of any type.
type source interface {
	name() string
	promise(time.Time)
	// setLoading says whether the source fills a broadcast table.
	setLoading(bool)
	// feed returns when the job has read all that was sent, or has ended.
	feed(ended <-chan struct{})
}

// Input replaces the source with the given id, whose records are of type T.
func Input[T any](job *Job, id string) *Source[T] {
	job.t.Helper()
	s := &Source[T]{job: job, id: id, requests: make(chan request[T])}
	job.claim(id)
	job.swaps[id] = stream.Source[T, int](func(*stream.Subtask) stream.Reader[T, int] { return reader[T]{s} })
	job.sources = append(job.sources, s)
	return s
}

// claim fails the test unless the source or sink with that id can still be replaced.
func (j *Job) claim(id string) {
	j.t.Helper()
	if j.starts > 0 {
		j.t.Fatalf("%q is replaced after the job has started: call Input and Output before the first step", id)
	}
	if j.swaps[id] != nil {
		j.t.Fatalf("%q is replaced twice", id)
	}
}

// Send takes one step for each record, so the job has dealt with one, and with
// the watermark that it brings, before it gets the next.
func (s *Source[T]) Send(records ...T) {
	s.job.t.Helper()
	for _, record := range records {
		if err := s.TrySend(record); err != nil && !s.job.trying {
			s.job.t.Fatalf("%s: the job failed: %v", s.describe(record), err)
		}
	}
}

// TrySend is [Source.Send] for a record that may fail the job. It returns that failure, as [Job.Try] does.
func (s *Source[T]) TrySend(record T) error {
	s.job.t.Helper()
	kept, err := clone(record)
	if err != nil {
		s.job.t.Fatalf("%s: %v", s.describe(record), err)
	}
	return s.job.step(s.describe(record), weirpb.Barrier_SETTLED, func() { s.log = append(s.log, event[T]{record: kept}) })
}

// SendRaw is one step that puts text through the decoder of the job's real source, and sends the records and rejects that come of it.
// For a file source the text is a whole file, with its header. For Kafka it is one record's value. For others see [stream.Decoder].
func (s *Source[T]) SendRaw(raw string) {
	j := s.job
	j.t.Helper()
	if j.graph == nil {
		j.compile()
	}
	what := fmt.Sprintf("SendRaw(%q) on %q", raw, s.id)
	decoder, ok := j.built.ReplacedReader(s.id).(stream.Decoder[T])
	if !ok {
		j.t.Fatalf("%s: the job's real source has no stream.Decoder", what)
	}
	var events []event[T]
	err := decoder.Decode([]byte(raw), func(record T) { events = append(events, event[T]{record: record}) }, func(r stream.Reject) {
		r.Position = fmt.Sprintf("%s:%d", s.id, len(s.log)+len(events)+1)
		events = append(events, event[T]{reject: &r})
	})
	if err != nil {
		j.t.Fatalf("%s: the source cannot read it: %v", what, err)
	}
	j.mustStep(what, weirpb.Barrier_SETTLED, func() { s.log = append(s.log, events...) })
}

func (s *Source[T]) describe(record T) string { return fmt.Sprintf("Send(%+v) on %q", record, s.id) }

// AdvanceWatermark is [Job.AdvanceWatermark] for this input alone.
func (s *Source[T]) AdvanceWatermark(t time.Time) {
	s.job.t.Helper()
	s.job.mustStep(fmt.Sprintf("AdvanceWatermark(%v) on %q", t, s.id), weirpb.Barrier_SETTLED, func() { s.promise(t) })
}

func (s *Source[T]) name() string            { return s.id }
func (s *Source[T]) promise(t time.Time)     { s.log = append(s.log, event[T]{watermark: &t}) }
func (s *Source[T]) setLoading(loading bool) { s.loading = loading }

func (s *Source[T]) feed(ended <-chan struct{}) {
	r := request[T]{s.log, make(chan struct{})}
	select {
	case s.requests <- r:
	case <-ended:
	}
	select {
	case <-r.done:
	case <-ended:
	}
}

// reader reads a source's log. Its position is an index there.
type reader[T any] struct{ *Source[T] }

func (r reader[T]) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: r.id, Endless: true})
	return nil
}

func (r reader[T]) Read(ctx context.Context, split stream.Split[int], out *stream.Output[T, int]) error {
	// Only a table's source says so, since any other might then become idle by the real clock.
	if r.loading {
		if err := out.CaughtUp(); err != nil {
			return err
		}
	}
	for next := split.Position; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case request := <-r.requests:
			for ; next < len(request.log); next++ {
				if err := request.log[next].emit(out, next+1); err != nil {
					return err
				}
			}
			close(request.done)
		}
	}
}

func (e event[T]) emit(out *stream.Output[T, int], after int) error {
	if e.reject != nil {
		return out.Reject(*e.reject, after)
	}
	if e.watermark != nil {
		if err := out.Promise(*e.watermark); err != nil {
			return err
		}
		return out.Advance(after)
	}
	record, err := clone(e.record)
	if err != nil {
		return err
	}
	return out.Emit(record, after)
}
