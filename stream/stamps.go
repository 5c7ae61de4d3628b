package stream

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// stamps follows the timestamps of the run of records that a source is emitting. The source
// and its WithEventTime step share it. A watermark never goes back, so no doubtful timestamp may move it.
type stamps struct {
	// latest is the latest timestamp of the run's split that counts toward the watermark.
	latest int64
	// disorder is the furthest that a record of the run has been behind latest.
	disorder int64
	// ahead is how far the run's last record that did not count was ahead of the wall clock, or zero.
	ahead int64

	// A new latest timestamp from floor to horizon needs no closer look. The horizon may be out of date.
	floor, horizon int64
	// examine takes that closer look, and reports whether the timestamp counts.
	examine func(stamp int64) bool
	// reject gives up the current record.
	reject func(reason string, data []byte)
}

func (s *stamps) add(stamp int64) {
	switch {
	case stamp <= s.latest:
		s.disorder = max(s.disorder, s.latest-stamp)
	case s.floor <= stamp && stamp <= s.horizon || s.examine(stamp):
		s.latest = stamp
	}
}

// dataOf returns a record as JSON, or as Go prints it if it has no JSON form.
func dataOf[T any](record T) []byte {
	data, err := json.Marshal(record)
	if err != nil {
		return fmt.Appendf(nil, "%+v", record)
	}
	return data
}

// watchStamps sets up the checks on a source's timestamps. It runs once the source's splits are restored.
func (r *reading[T, P]) watchStamps() {
	op, stamps := r.s.op, &r.s.chain.stamps
	ahead := r.s.Counter("ahead")
	// Time went on without a source that had ended, so the input that it has gained since may all be late.
	furthest, floor := op.FurthestDownstream()
	if !r.hadEnded && floor != task.EndOfTime {
		floor = network.NoWatermark
	}
	stamps.latest, stamps.floor, stamps.horizon = network.NoWatermark, floor, r.horizon()
	stamps.reject = r.rejectCurrent
	stamps.examine = func(stamp int64) bool {
		if stamp < floor {
			op.Fail(task.Fatal(behindEndedInput(op.Job, furthest, floor, stamp)))
		}
		stamps.horizon = r.horizon()
		if stamp <= stamps.horizon {
			return true
		}
		stamps.ahead = stamp - (stamps.horizon - r.time.maxAhead)
		ahead.Add(1)
		return false
	}
}

// horizon returns the latest timestamp that may move the watermark now.
func (r *reading[T, P]) horizon() int64 {
	if r.s.op.TrustsTimestamps {
		return math.MaxInt64
	}
	return r.s.op.Now().UnixMicro() + r.time.maxAhead
}

func behindEndedInput(job, operator string, watermark, stamp int64) error {
	reached := "run to its end"
	if watermark != task.EndOfTime {
		reached = "gone on to " + timeOf(watermark).Format(time.RFC3339)
	}
	return fmt.Errorf("this record of %s would be late: the input had ended, and event time in operator %q has since %s. "+
		"To take the new input, run `weir upgrade %s PROGRAM --rewind-time TIME`, with a TIME no later than its earliest record",
		timeOf(stamp).Format(time.RFC3339), operator, reached, job)
}

// rejectCurrent gives up the record that the source is emitting.
func (r *reading[T, P]) rejectCurrent(reason string, data []byte) {
	current, position := r.current, r.locate()
	// The reject has the position, so an error need not give it again.
	r.current = nil
	r.s.check(r.s.Reject(Reject{Position: position, Reason: reason, Data: data}))
	r.current = current
}

// restoredLatest returns the latest timestamp that a restored split goes on from.
func (r *reading[T, P]) restoredLatest(saved *item) int64 {
	if saved.Latest == nil || !saved.LatestChecked && *saved.Latest > r.horizon() {
		return network.NoWatermark
	}
	if rewindTo := r.s.op.Restore.RewindTo; rewindTo != nil {
		return min(*saved.Latest, *rewindTo)
	}
	return *saved.Latest
}
