package main

import (
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// probes are jobs that time their own records.
var probes = map[string]func(job *stream.Job, n size, output string){
	"gaps":    gaps,
	"latency": latency,
	"pauses":  pauses,
}

const (
	latencyRate = 1_000_000
	bucketWidth = 10 * time.Microsecond
)

// bucket counts the records that took at most this long, and longer than the bucket before.
type bucket struct {
	Latency time.Duration
	Records uint64
}

// latency counts paced events by key, and writes how long after they were due they arrived at the end.
func latency(job *stream.Job, n size, output string) {
	paced := stream.Read(job, "events", generator.Paced(n.records, latencyRate, func(i uint64, due time.Time) event {
		return event{Key: (mix(i) >> 1) % n.keys, Amount: i % 1000, Time: uint64(due.UnixNano())}
	}))
	dues := stream.Process(byKey(paced), "count", func(s *stream.Scope[uint64], emit func(uint64)) func(event) error {
		handle := countEvents(s, func(uint64) {})
		return func(e event) error {
			err := handle(e)
			emit(e.Time)
			return err
		}
	})
	stream.ProcessUnkeyed(dues, "histogram", histogram).Write("out", file.JSONSink[bucket](output))
}

func histogram(s *stream.Subtask, emit func(bucket)) func(dueNanos uint64) error {
	var counts []uint64
	s.OnEnd(func() error {
		for i, n := range counts {
			if n > 0 {
				emit(bucket{time.Duration(i+1) * bucketWidth, n})
			}
		}
		return nil
	})
	return func(due uint64) error {
		i := int(max(time.Since(time.Unix(0, int64(due))), 0) / bucketWidth)
		if i >= len(counts) {
			counts = append(counts, make([]uint64, i+1-len(counts))...)
		}
		counts[i]++
		return nil
	}
}

// span is when a subtask handled its first and its last record of an attempt.
type span struct {
	Attempt     int
	First, Last time.Time
}

// pauses is count, and writes a span whenever a subtask is stopped.
func pauses(job *stream.Job, n size, output string) {
	spans := stream.ProcessUnkeyed(count(job, n), "spans", func(s *stream.Subtask, emit func(span)) func(uint64) error {
		var busy span
		s.OnCheckpoint(func(c stream.Checkpoint) error {
			if c.Last() && !busy.First.IsZero() {
				emit(busy)
			}
			return nil
		})
		return func(uint64) error {
			if busy.First.IsZero() {
				busy = span{Attempt: s.Attempt(), First: time.Now()}
			}
			// The start of the batch, which can only lengthen the pause.
			busy.Last = s.Now()
			return nil
		}
	})
	spans.Write("out", file.JSONSink[span](output))
}

// gap is a time in which a subtask handled no record.
type gap struct {
	End    time.Time
	Length time.Duration
}

// gaps is count, and writes each gap that lasts for minGap or more.
func gaps(job *stream.Job, n size, output string) {
	const minGap = 5 * time.Millisecond
	stream.ProcessUnkeyed(count(job, n), "gaps", func(s *stream.Subtask, emit func(gap)) func(uint64) error {
		var last time.Time
		return func(uint64) error {
			// Now is the start of the batch, so a gap includes the time for the batch before it.
			if now := s.Now(); now != last {
				if length := now.Sub(last); length >= minGap && !last.IsZero() {
					emit(gap{now, length})
				}
				last = now
			}
			return nil
		}
	}).Write("out", file.JSONSink[gap](output))
}

// addSilentSource keeps a job from finishing, with a source that makes one record a day.
func addSilentSource(job *stream.Job) {
	daily := generator.Paced(generator.Endless, 1/(24*time.Hour).Seconds(), func(i uint64, _ time.Time) uint64 { return i })
	stream.Read(job, "silence", daily).Write("nowhere", func(*stream.Subtask) func(uint64) error {
		return func(uint64) error { return nil }
	})
}
