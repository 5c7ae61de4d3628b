package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/jobmanager/flow"
)

// These are fractions of a subtask's time, or of its records.
const (
	// A subtask is slow if it is busy for this share of the time, or for half of it with backpressure before it.
	// A key is hot whenever it has this share of a slow subtask's records.
	saturated = 0.8
	half      = 0.5
	// A key with this share is hot, if its subtask is busier than the others.
	skewed = 0.25
)

// tables finds operators that take no records until a broadcast table is loaded.
func (q *inquiry) tables() {
	for _, t := range q.tasks {
		var feeders []string
		var held bool
		for _, in := range t.Inputs {
			if in.Routing == weirpb.Edge_BROADCAST {
				feeders = append(feeders, chain(t.Sender(in)))
			} else {
				held = held || slices.ContainsFunc(t.Sender(in).Subtasks, (*flow.Subtask).GetHeld)
			}
		}
		if held && len(feeders) > 0 {
			q.add(Finding{
				Cause: Table, Operators: operatorIDs(t)[:1],
				Text:   fmt.Sprintf("%q takes no records until its broadcast table is loaded from %s.", t.Head().Id, strings.Join(feeders, " and ")),
				Advice: "The first load is over when every split of that source has ended or caught up.",
			})
		}
	}
}

// bottleneck finds the subtask that sets the job's pace.
func (q *inquiry) bottleneck() {
	var slowest *flow.Subtask
	var most float64
	for _, t := range q.tasks {
		least, waitsCount := saturated, !slices.ContainsFunc(flow.Subtasks(t.Downstream()), occupied)
		if slices.ContainsFunc(flow.Subtasks(t.Upstream()), backpressured) {
			least = half
		}
		for _, s := range t.Subtasks {
			// If nothing downstream is busy, time under backpressure counts as this task's own.
			share := s.Recent.Busy
			if waitsCount && !s.Held {
				share += s.Recent.Backpressured
			}
			if share >= least && share > most {
				slowest, most = s, share
			}
		}
	}
	switch {
	case slowest == nil:
	case slowest.Recent.In == 0 && q.holdsBarrier(slowest): // That finding says all that there is to say.
	case slowest.Recent.Backpressured > slowest.Recent.Busy:
		q.blame(slowest, waiting(slowest))
	case hot(slowest):
		q.blame(slowest, hotKey(slowest))
	default:
		q.blame(slowest, q.slow(slowest))
	}
}

func (q *inquiry) holdsBarrier(s *flow.Subtask) bool {
	return slices.ContainsFunc(q.findings, func(f Finding) bool { return f.Cause == Barrier }) && q.barrierBlocker() == s
}

func occupied(s *flow.Subtask) bool { return s.Recent.Idle < half }

func backpressured(s *flow.Subtask) bool { return !s.Held && s.Recent.Backpressured >= half }

func hot(s *flow.Subtask) bool {
	idlest := slices.MinFunc(s.Of.Subtasks, func(a, b *flow.Subtask) int { return cmp.Compare(a.Recent.Busy, b.Recent.Busy) })
	return s.Recent.In > 0 && (s.HotKeyShare >= saturated || s.HotKeyShare >= skewed && idlest.Recent.Busy < half*s.Recent.Busy)
}

func hotKey(s *flow.Subtask) Finding {
	return Finding{
		Cause:  HotKey,
		Text:   fmt.Sprintf("The key %s is hot: it has about %s of the records in %s, which is busy %s of the time.", s.HotKey, percent(s.HotKeyShare), place(s), percent(s.Recent.Busy)),
		Advice: "One key is always handled by one subtask, so rescaling cannot spread it. Choose a finer key, or aggregate in two steps.",
	}
}

func (q *inquiry) slow(s *flow.Subtask) Finding {
	if s.Recent.In == 0 && s.Recent.Out == 0 {
		return Finding{
			Cause:  Slow,
			Text:   fmt.Sprintf("For at least %s, %s has been busy, and has not got to its next batch of records.", span(s.Recent.Window), place(s)),
			Advice: fmt.Sprintf("`weir profile %s --subtask %d --kind goroutine` shows where it is.", q.job.Name, s.Subtask),
		}
	}
	return Finding{
		Cause:  Slow,
		Text:   fmt.Sprintf("The slowest step is %s: subtask %d on %s is busy %s of the time, at %s.", chain(s.Of), s.Subtask, s.TaskManager, percent(s.Recent.Busy), rate(s.Recent.In)),
		Advice: fmt.Sprintf("`weir profile %s --subtask %d` shows where the time goes, and `weir rescale %[1]s N` adds subtasks.", q.job.Name, s.Subtask),
	}
}

func waiting(s *flow.Subtask) Finding {
	share := percent(s.Recent.Backpressured)
	if i := slices.IndexFunc(s.Of.Operators, func(o *plan.Operator) bool { return o.Kind == "MapAsync" }); i >= 0 {
		return Finding{
			Cause:  Slow,
			Text:   fmt.Sprintf("The slowest step is %q: subtask %d on %s waits for its calls %s of the time.", s.Of.Operators[i].Id, s.Subtask, s.TaskManager, share),
			Advice: "Raise its stream.Concurrency, if the service can take more.",
		}
	}
	return Finding{
		Cause:  Slow,
		Text:   fmt.Sprintf("For %s of the time, %s waits to send, though nothing after it is busy.", share, place(s)),
		Advice: "The network may be the limit. A task also stops reading an input that is far ahead in event time, or that has passed a barrier.",
	}
}
