package stream

import (
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

// timeReport is what a source remembers of its timestamps, so that `weir why` can name the split at fault.
type timeReport[T, P any] struct {
	// latest is the latest timestamp of all the subtask's splits.
	latest int64
	// last is the split that gave the last record.
	last                  *split[T, P]
	ahead, disorder, woke *weirpb.Stats_SplitSpan
}

func (sp *split[T, P]) span(micros int64) *weirpb.Stats_SplitSpan {
	return &weirpb.Stats_SplitSpan{Split: sp.describe(), Micros: micros}
}

// noteRun takes in the timestamps of a run, before the split does.
func (r *reading[T, P]) noteRun(sp *split[T, P], run *stamps) {
	report := &r.report
	if run.ahead > 0 {
		report.ahead = sp.span(run.ahead)
	}
	if run.disorder > max(r.time.disorder, report.disorder.GetMicros()) {
		report.disorder = sp.span(run.disorder)
	}
	// A new split that starts behind those that have ended is as late as one that wakes.
	if sp.latest == network.NoWatermark && run.latest != network.NoWatermark && run.latest < r.finished.Watermark && !sp.unloaded {
		report.woke = sp.span(0)
	}
	report.latest, report.last = max(report.latest, run.latest), sp
}

// noteRecords is called when a split offers records, before its quiet time starts again.
func (r *reading[T, P]) noteRecords(sp *split[T, P]) {
	if r.time.idle(sp.quiet) || r.time.follows(sp.quiet) {
		r.report.woke = sp.span(sp.quiet.Microseconds())
	}
}

// tick does the source's housekeeping of event time, and describes it.
func (r *reading[T, P]) tick(stats *weirpb.Stats_Task) {
	if !r.timed {
		return
	}
	r.collect()
	r.countQuiet()
	r.advanceWhenIdle(time.Now())

	var slowest *split[T, P]
	latest, last := r.report.latest, r.report.last
	for _, sp := range r.open {
		latest = max(latest, sp.latest)
		if last == nil {
			last = sp
		}
		if r.progressOf(sp).Activity == network.Active && (slowest == nil || sp.latest < slowest.latest) {
			slowest = sp
		}
	}
	if len(r.parked) > 0 && (slowest == nil || r.parked[0].latest < slowest.latest) {
		slowest = r.parked[0]
	}
	if len(r.waiting) > 0 {
		slowest = r.waiting[0]
	}
	if slowest != nil {
		stats.SlowestSplit, stats.SlowestSplitMicros = slowest.describe(), knownTime(slowest.latest)
	}
	if r.caughtUp() {
		stats.Quiet = &weirpb.Stats_SplitSpan{Micros: r.quiet.Microseconds()}
		if last != nil {
			stats.Quiet.Split = last.describe()
		}
	}
	stats.LatestMicros = knownTime(latest)
	stats.Ahead, stats.Disorder, stats.Woke = r.report.ahead, r.report.disorder, r.report.woke
}

func knownTime(t int64) *int64 {
	if t == network.NoWatermark {
		return nil
	}
	return &t
}
