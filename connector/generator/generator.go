// Package generator is a source that computes its records, for tests, demos and benchmarks.
//
// Record i is made exactly once, through any crashes and rescales. At
// parallelism n, subtask p of a new job makes the records p, p+n, p+2n, … in that order.
package generator

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

// Endless is the count of a generator that never ends.
const Endless uint64 = math.MaxUint64

// batchSize spreads the cost of a handover to the subtask, while a batch still fits in the processor's cache.
const batchSize = 8192

// New returns a source of record(0) to record(count-1), as fast as the job takes
// them. All subtasks call record at once, and call it again after a crash.
func New[T any](count uint64, record func(i uint64) T) stream.Source[T, Lane] {
	return func(s *stream.Subtask) stream.Reader[T, Lane] {
		return &reader[T]{s: s, count: count, fill: func(batch []T, lane Lane, _ schedule) {
			for i := range batch {
				batch[i] = record(lane.Next)
				lane.Next += lane.Step
			}
		}}
	}
}

// Paced is like [New], but the whole job makes perSecond records a second, evenly spaced.
//
// Records that are due within a millisecond of each other may come together.
// Each record is told when it was due. A job that falls behind does not move
// the schedule, so latency measured from that time includes the wait. The
// schedule starts anew with each attempt.
func Paced[T any](count uint64, perSecond float64, record func(i uint64, due time.Time) T) stream.Source[T, Lane] {
	return func(s *stream.Subtask) stream.Reader[T, Lane] {
		if !(perSecond > 0) {
			s.Refuse(errors.New("a generator's rate must be above zero"))
		}
		return &reader[T]{s: s, count: count, perSecond: perSecond, fill: func(batch []T, lane Lane, plan schedule) {
			for i := range batch {
				batch[i] = record(lane.Next, plan.due(lane.Next))
				lane.Next += lane.Step
			}
		}}
	}
}

// tick is the least time for which a paced reader lets records gather once it has caught up. Without it, the reader
// would spend a whole core on handing its task a few records at a time.
const tick = time.Millisecond

type reader[T any] struct {
	s         *stream.Subtask
	count     uint64
	perSecond float64 // zero for no limit
	fill      func([]T, Lane, schedule)
	// first is the lowest record that any subtask had yet to make when the attempt began.
	first uint64
}

func (r *reader[T]) Read(ctx context.Context, split stream.Split[Lane], out *stream.Output[T, Lane]) error {
	lane, buffer := split.Position, make([]T, batchSize)
	plan := schedule{start: time.Now(), first: r.first, perSecond: r.perSecond}
	after := func(i int) Lane { return lane.skip(uint64(i) + 1) }
	var caughtUp time.Time // when the reader last took all the records that were due
	for lane.Next < min(lane.Until, r.count) {
		n := min(lane.countBelow(min(lane.Until, r.count)), batchSize)
		if r.perSecond > 0 {
			if wait := max(time.Until(plan.due(lane.Next)), time.Until(caughtUp.Add(tick))); wait > 0 {
				if err := errors.Join(out.CaughtUp(), retry.Sleep(ctx, wait)); err != nil {
					return err
				}
			}
			now := time.Now()
			if due := max(1, lane.countBelow(plan.reached(now))); due <= n {
				n, caughtUp = due, now
			}
		}
		r.fill(buffer[:n], lane, plan)
		if err := out.EmitAll(buffer[:n], after); err != nil {
			return err
		}
		lane = lane.skip(n)
	}
	return nil
}

// schedule says when records are due.
type schedule struct {
	start     time.Time
	first     uint64
	perSecond float64
}

func (s schedule) due(i uint64) time.Time {
	return s.start.Add(time.Duration(min(float64(i-s.first)/s.perSecond*1e9, 1<<62)))
}

// reached returns the first record that is not yet due.
func (s schedule) reached(now time.Time) uint64 {
	return s.first + uint64(min(now.Sub(s.start).Seconds()*s.perSecond, 1<<62)) + 1
}
