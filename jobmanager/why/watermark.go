package why

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/jobmanager/flow"
)

// A split that is farBehind the others in event time is reported even while it advances.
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

// slowSplits reports the splits that keep event time from following the rest of the input. It skips the
// subtasks in blamed, which have a finding already.
func (q *inquiry) slowSplits(blamed []*flow.Subtask) {
	for _, t := range q.tasks {
		if len(t.Outputs) > 0 {
			continue
		}
		// Only sources whose records meet can hold each other back.
		sources := flow.Subtasks(append(t.Upstream(), t))
		if slowest, front := extremes(sources); slowest != nil && front != nil && lagsBehind(slowest, front) && !slices.Contains(blamed, slowest) {
			blamed = append(blamed, slowest)
			q.blame(slowest, slowSplit(slowest, front))
		}
	}
}

// extremes returns the subtask whose split is furthest behind in event time, and the subtask that is
// furthest ahead.
func extremes(subtasks []*flow.Subtask) (slowest, front *flow.Subtask) {
	for _, s := range subtasks {
		if s.SlowestSplit != "" && (slowest == nil || orNever(s.SlowestSplitMicros) < orNever(slowest.SlowestSplitMicros)) {
			slowest = s
		}
		if s.LatestMicros != nil && (front == nil || *s.LatestMicros > *front.LatestMicros) {
			front = s
		}
	}
	return slowest, front
}

func orNever(micros *int64) int64 {
	if micros == nil {
		return math.MinInt64
	}
	return *micros
}

// lagsBehind reports whether the slowest split is far behind the front, or stands still while the front advances.
func lagsBehind(slowest, front *flow.Subtask) bool {
	// A source that waits to send has records to read, so its splits are not at fault.
	if slowest.Held || backpressured(slowest) || slowest.Recent.Window == 0 || front.Recent.Window == 0 {
		return false
	}
	at, furthest := orNever(slowest.SlowestSplitMicros), *front.LatestMicros
	stands := slowest.Recent.Earlier.SlowestSplit == slowest.SlowestSplit && orNever(slowest.Recent.Earlier.SlowestSplitMicros) == at
	return at < furthest-farBehind.Microseconds() || stands && at < furthest && orNever(front.Recent.Earlier.LatestMicros) < furthest
}

func slowSplit(slowest, front *flow.Subtask) Finding {
	where := "has given no record yet"
	if slowest.SlowestSplitMicros != nil {
		where = "is at " + instant(*slowest.SlowestSplitMicros)
	}
	return Finding{
		Cause: Watermark,
		Text: fmt.Sprintf("The split %q of %q holds the watermark: it %s, while others have reached %s.",
			slowest.SlowestSplit, slowest.Of.Head().Id, where, instant(*front.LatestMicros)),
		Advice: "Windows and event timers wait for it. If it can be quiet for long, give the source stream.IdleAfter.",
	}
}
