package why

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/wallclock"
	"github.com/weirstream/weir/jobmanager/flow"
)

// The causes that have to do with timestamps.
const (
	FutureTime Cause = "future-time"
	Ahead      Cause = "ahead"
	Late       Cause = "late"
	Quiet      Cause = "quiet"
)

// quietAfter is how long all input must have been quiet before that is reported.
const quietAfter = 2 * time.Second

// futureTime reports a watermark or a TTL clock that is ahead of the wall clock, and returns whether it
// found one.
func (q *inquiry) futureTime() (found bool) {
	now := q.job.Now.AsTime().UnixMicro()
	for _, s := range flow.Subtasks(q.tasks) {
		limit := now + wallclock.MaxSkew.Microseconds()
		watermark := max(orNever(s.LateBeforeMicros), orNever(s.WatermarkMicros))
		var text string
		switch {
		case !s.Of.Head().Keyed():
			continue
		case watermark > limit+maxAhead(s.Of) && watermark != math.MaxInt64:
			text = fmt.Sprintf("The watermark of %s is at %s, in the future, so every record is late and event-time TTLs keep nothing.", chain(s.Of), instant(watermark))
		case orNever(s.TtlClockMicros) > limit:
			text = fmt.Sprintf("The TTLs of %s stand still at %s, because a clock was once that far ahead.", chain(s.Of), instant(*s.TtlClockMicros))
		default:
			continue
		}
		q.add(Finding{Cause: FutureTime, Operators: operatorIDs(s.Of), Text: text, Advice: fmt.Sprintf(
			"`weir upgrade %s JOB --rewind-time %s` sets its time back. With --dry-run it says which windows may then fire again.",
			q.job.Name, instant(earliestToCome(s.Of, now)))})
		return true
	}
	return false
}

// sourcesOf returns the subtasks of the sources that feed a task.
func sourcesOf(t *flow.Task) []*flow.Subtask {
	return slices.DeleteFunc(flow.Subtasks(t.Upstream()), func(s *flow.Subtask) bool { return !s.Source })
}

func eventTimeOf(source *flow.Subtask) *weirpb.EventTime { return source.Of.Head().EventTime }

// maxAhead returns how far ahead of the wall clock a task's sources let its watermark go.
func maxAhead(t *flow.Task) int64 {
	furthest := eventtime.DefaultMaxAhead.Microseconds()
	for _, source := range sourcesOf(t) {
		furthest = max(furthest, eventTimeOf(source).GetMaxAheadMicros())
	}
	return furthest
}

// earliestToCome estimates the earliest timestamp that a task has yet to get.
func earliestToCome(t *flow.Task, now int64) int64 {
	earliest := now
	for _, source := range sourcesOf(t) {
		for _, latest := range []*int64{source.SlowestSplitMicros, source.LatestMicros} {
			if latest != nil {
				earliest = min(earliest, *latest-eventTimeOf(source).GetMaxDisorderMicros())
			}
		}
	}
	return earliest
}

// A tally compares a counter, such as "late", with the number of records that some subtasks took in.
type tally struct{ counted, of int64 }

func tallyOf(name string, stats ...*weirpb.Stats_Task) (t tally) {
	for _, s := range stats {
		t.of += int64(s.GetRecordsIn())
		t.counted += flow.Count(s, name)
	}
	return t
}

// many reports whether the counter is worth reporting: it has at least ten records and 1% of all, or else
// half of all.
func (t tally) many() bool {
	return t.counted >= 10 && 100*t.counted >= t.of || t.counted > 0 && 2*t.counted >= t.of
}

// manyOf describes one counter of some subtasks. It also reports whether the counter has counted many
// records, either in the last few seconds or in the whole attempt.
func manyOf(name string, subtasks ...*flow.Subtask) (words string, many bool) {
	var latest, earlier []*weirpb.Stats_Task
	for _, s := range subtasks {
		latest, earlier = append(latest, s.Stats_Task), append(earlier, s.Recent.Earlier)
	}
	all, before := tallyOf(name, latest...), tallyOf(name, earlier...)
	words = fmt.Sprintf("%s of the %s records", humanize.Comma(all.counted), humanize.Comma(max(all.of, all.counted)))
	return words, all.many() || tally{all.counted - before.counted, all.of - before.of}.many()
}

// aheadRecords finds sources with many timestamps that are ahead of the wall clock, and returns their subtasks.
func (q *inquiry) aheadRecords() (blamed []*flow.Subtask) {
	for _, s := range flow.Subtasks(q.tasks) {
		records, many := manyOf("ahead", s)
		if !many || s.Ahead == nil {
			continue
		}
		if !slices.ContainsFunc(blamed, func(other *flow.Subtask) bool { return other.Of == s.Of }) {
			q.blame(s, Finding{
				Cause: Ahead,
				Text: fmt.Sprintf("%s that subtask %d of %q has read were dated ahead of the wall clock, so they did not move the watermark. The last was in the split %q, and %s ahead.",
					records, s.Subtask, s.Of.Head().Id, s.Ahead.Split, spanOf(s.Ahead)),
				Advice: "Check the clock, the time zone and the unit of whatever writes them. If they are meant to be in the future, give the source stream.MaxAhead.",
			})
		}
		blamed = append(blamed, s)
	}
	return blamed
}

// lateRecords finds operators to which many records have come late.
func (q *inquiry) lateRecords() {
	for _, t := range q.tasks {
		records, many := manyOf(flow.LateCounter, t.Subtasks...)
		if !many || !t.Head().Keyed() {
			continue
		}
		text := []string{fmt.Sprintf("%s that reached %q were late.", records, t.Head().Id)}
		var advice []string
		if s := greatest(sourcesOf(t), (*flow.Subtask).GetDisorder); s != nil {
			text = append(text, fmt.Sprintf("The split %q of %q has had a record %s behind its latest, and allows %v.",
				s.Disorder.Split, s.Of.Head().Id, spanOf(s.Disorder), time.Duration(eventTimeOf(s).GetMaxDisorderMicros())*time.Microsecond))
			advice = append(advice, "Give the source a longer stream.MaxDisorder. If a wrong timestamp took time too far, set it back with "+q.command("upgrade", "JOB --rewind-time TIME")+".")
		}
		if s := greatest(sourcesOf(t), (*flow.Subtask).GetWoke); s != nil {
			text = append(text, fmt.Sprintf("Time had gone on without the split %q of %q, which was new or idle.", s.Woke.Split, s.Of.Head().Id))
			advice = append(advice, "To wait longer for quiet splits, lengthen stream.IdleAfter or stream.AdvanceWhenIdle.")
		}
		if len(advice) == 0 {
			text = append(text, slowestSource(t))
			advice = append(advice, "If the job was given input from before its watermark, set that back with "+q.command("upgrade", "JOB --rewind-time TIME")+".")
		}
		q.add(Finding{Cause: Late, Operators: operatorIDs(t)[:1], Text: strings.TrimSpace(strings.Join(text, " ")), Advice: strings.Join(advice, " ")})
	}
}

// greatest returns the subtask that reports the longest span of one kind, or nil.
func greatest(subtasks []*flow.Subtask, span func(*flow.Subtask) *weirpb.Stats_SplitSpan) (found *flow.Subtask) {
	for _, s := range subtasks {
		if span(s) != nil && (found == nil || span(s).Micros > span(found).Micros) {
			found = s
		}
	}
	return found
}

func slowestSource(t *flow.Task) string {
	slowest, _ := extremes(sourcesOf(t))
	if slowest == nil || slowest.SlowestSplitMicros == nil {
		return ""
	}
	return fmt.Sprintf("The slowest split is %q of %q, at %s.", slowest.SlowestSplit, slowest.Of.Head().Id, instant(*slowest.SlowestSplitMicros))
}

// quietInput finds a window or timer that is due by the wall clock, and that waits only because no record comes.
func (q *inquiry) quietInput() {
	for _, s := range flow.Subtasks(q.tasks) {
		last := lastToSpeak(sourcesOf(s.Of))
		if last == nil || s.NextTimerMicros == nil || *s.NextTimerMicros > q.job.Now.AsTime().UnixMicro() || *s.NextTimerMicros <= orNever(s.LateBeforeMicros) {
			continue
		}
		q.blame(last, Finding{
			Cause: Quiet,
			Text: fmt.Sprintf("Event time stands still, because all splits are quiet: the last record came %s ago, in the split %q of %q. A window or timer of %q waits for %s.",
				spanOf(last.Quiet), last.Quiet.Split, last.Of.Head().Id, s.Of.Head().Id, instant(*s.NextTimerMicros)),
			Advice: "It fires when a later record comes. To close windows on quiet input, give the source stream.AdvanceWhenIdle, or a shorter lag if it has that.",
		})
		return
	}
}

// lastToSpeak returns the source subtask that read the latest record. It returns nil unless all that are
// still reading have been quiet since.
func lastToSpeak(sources []*flow.Subtask) (last *flow.Subtask) {
	for _, s := range sources {
		switch {
		case s.Quiet == nil && s.SlowestSplit == "":
			// It has ended, has no split, or has no event time.
		case s.Quiet.GetMicros() < quietAfter.Microseconds():
			return nil
		case last == nil || s.Quiet.Micros < last.Quiet.Micros:
			last = s
		}
	}
	return last
}

// spanOf formats a span of time. It rounds up, so that the result can be copied into a setting.
func spanOf(s *weirpb.Stats_SplitSpan) string {
	const year = 365 * 24 * time.Hour / time.Microsecond
	if years := s.Micros / int64(year); years >= 2 {
		return fmt.Sprintf("%d years", years)
	}
	return (time.Duration(s.Micros)*time.Microsecond + time.Second - 1).Truncate(time.Second).String()
}
