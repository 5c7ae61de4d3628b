package why

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/jobmanager/flow"
)

// farBehind is the distance in event time at which a split is worth a word even while it advances.
const farBehind = 5 * time.Minute

// watermarks finds all that is wrong with the job's time.
func (q *inquiry) watermarks() {
	if q.futureTime() {
		return // Every split would seem to be at fault.
	}
	ahead := q.aheadRecords()
	q.lateRecords()
	q.slowSplits(slices.DeleteFunc(ahead, func(s *flow.Subtask) bool { return s.Ahead.Split != s.SlowestSplit }))
	q.quietInput()
}

// slowSplits finds splits that keep event time from following the rest of the input, but for those of subtasks that are already blamed.
func (q *inquiry) slowSplits(blamed []*flow.Subtask) {
	for _, t := range q.tasks {
		if len(t.Outputs) > 0 {
			continue
		}
		// Only sources whose records meet can hold each other back.
		sources := flow.Subtasks(append(t.Upstream(), t))
		if holder, front := extremes(sources); holder != nil && front != nil && holds(holder, front) && !slices.Contains(blamed, holder) {
			blamed = append(blamed, holder)
			q.blame(holder, heldWatermark(holder, front))
		}
	}
}

// extremes returns the subtasks with the slowest split, and with the furthest.
func extremes(subtasks []*flow.Subtask) (holder, front *flow.Subtask) {
	for _, s := range subtasks {
		if s.SlowestSplit != "" && (holder == nil || orNever(s.SlowestSplitMicros) < orNever(holder.SlowestSplitMicros)) {
			holder = s
		}
		if s.LatestMicros != nil && (front == nil || *s.LatestMicros > *front.LatestMicros) {
			front = s
		}
	}
	return holder, front
}

func orNever(micros *int64) int64 {
	if micros == nil {
		return math.MinInt64
	}
	return *micros
}

func holds(holder, front *flow.Subtask) bool {
	// A source that waits to send has records to read, so its splits are not at fault.
	if holder.Held || backpressured(holder) || holder.Recent.Window == 0 || front.Recent.Window == 0 {
		return false
	}
	at, furthest := orNever(holder.SlowestSplitMicros), *front.LatestMicros
	stands := holder.Recent.Earlier.SlowestSplit == holder.SlowestSplit && orNever(holder.Recent.Earlier.SlowestSplitMicros) == at
	return at < furthest-farBehind.Microseconds() || stands && at < furthest && orNever(front.Recent.Earlier.LatestMicros) < furthest
}

func heldWatermark(holder, front *flow.Subtask) Finding {
	where := "has given no record yet"
	if holder.SlowestSplitMicros != nil {
		where = "is at " + instant(*holder.SlowestSplitMicros)
	}
	return Finding{
		Cause: Watermark,
		Text: fmt.Sprintf("The split %q of %q holds the watermark: it %s, while others have reached %s.",
			holder.SlowestSplit, holder.Of.Operators[0].Id, where, instant(*front.LatestMicros)),
		Advice: "Windows and event timers wait for it. If it can be quiet for long, give the source stream.IdleAfter.",
	}
}
