package source

import (
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/task"
)

// Stamps carries timestamps back to a source from its WithEventTime step, which comes later in the same chain.
type Stamps struct {
	run     eventtime.Run
	examine func(stamp int64)
	reject  func(reason string, data []byte)
}

// Add takes the timestamp of the record that the source is emitting.
func (s *Stamps) Add(stamp int64) {
	if !s.run.Add(stamp) {
		s.examine(stamp)
	}
}

// Reject gives up the record that the source is emitting.
func (s *Stamps) Reject(reason string, data []byte) { s.reject(reason, data) }

// watchStamps sets up the checks on the source's timestamps. It runs once the source's splits are restored.
func (d *driver[T, P]) watchStamps() {
	// Time went on without a source that had ended, so the input that it has gained since may all be late.
	furthest, floor := d.op.Origin.Furthest, eventtime.NoWatermark
	if d.hadEnded || furthest.Watermark == eventtime.EndOfTime {
		floor = furthest.Watermark
	}
	ahead := d.op.Counter("ahead", false)
	d.Stamps.run, d.Stamps.reject = d.rules.NewRun(floor), d.rejectCurrent
	d.Stamps.examine = func(stamp int64) {
		switch d.Stamps.run.Examine(stamp, d.op.Present()) {
		case eventtime.Ahead:
			ahead.Add(1)
		case eventtime.BelowFloor:
			d.op.Fail(task.Fatal(behindEndedInput(d.op.Place.Job, furthest, stamp)))
		}
	}
}

func behindEndedInput(job string, furthest task.Reached, stamp int64) error {
	reached := "run to its end"
	if furthest.Watermark != eventtime.EndOfTime {
		reached = "gone on to " + eventtime.Time(furthest.Watermark).Format(time.RFC3339)
	}
	return fmt.Errorf("this record of %s would be late: the input had ended, and event time in operator %q has since %s. "+
		"To take the new input, run `weir upgrade %s PROGRAM --rewind-time TIME`, with a TIME no later than its earliest record",
		eventtime.Time(stamp).Format(time.RFC3339), furthest.Operator, reached, job)
}

func (d *driver[T, P]) rejectCurrent(reason string, data []byte) {
	current, position := d.current, d.locate()
	d.current = nil // The reject has the position, so a failure need not give it again.
	d.op.Check(d.Reject(position, reason, data))
	d.current = current
}

// tick lets time pass for quiet splits, and describes the source's event time.
func (d *driver[T, P]) tick(stats *weirpb.Stats_Task) {
	d.collectOffers() // A split whose reader waits for the loop is not quiet.
	d.rules.Tick(time.Now(), d.op.Clock.Wall)

	report := d.rules.Report()
	if report.Slowest != nil {
		stats.SlowestSplit, stats.SlowestSplitMicros = describe(report.Slowest.ID), knownTime(report.Slowest.Latest)
	}
	stats.LatestMicros = knownTime(report.Latest)
	stats.Quiet, stats.Ahead, stats.Disorder, stats.Woke = spanOf(report.Quiet), spanOf(report.Ahead), spanOf(report.Disorder), spanOf(report.Woke)
}

func spanOf(span *eventtime.Span) *weirpb.Stats_SplitSpan {
	switch {
	case span == nil:
		return nil
	case span.Split == eventtime.SplitID{}:
		return &weirpb.Stats_SplitSpan{Micros: span.Micros}
	}
	return &weirpb.Stats_SplitSpan{Split: describe(span.Split), Micros: span.Micros}
}

func knownTime(t int64) *int64 {
	if t == eventtime.NoWatermark {
		return nil
	}
	return &t
}
