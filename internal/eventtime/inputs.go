package eventtime

import (
	"slices"
	"time"
)

// Channel describes one channel into a subtask.
type Channel struct {
	// Input is the number of the operator's input that the channel feeds.
	Input int
	// Timed says that the channel's records have timestamps. Only then does its watermark count.
	Timed   bool
	Lineage Lineage
}

// Lineage says which sources a channel's event time comes from.
type Lineage struct {
	// Origin numbers the set of those sources. The origins of one subtask count from zero.
	Origin int
	// HearsAll says that the channel's sender gets watermarks from every subtask of those sources.
	//
	// Such a sender is idle only if all those subtasks are idle. So if another channel of the same origin
	// is ahead of it, the news has merely not reached it yet, and it may have timers to fire when it does.
	// Time must therefore wait for it even while it says that it is idle.
	HearsAll bool
}

// Inputs follows the progress of all the channels into one subtask.
type Inputs struct {
	channels []channelProgress
	// origins is scratch space for merging.
	origins []origin
}

type channelProgress struct {
	Channel
	progress   Progress
	advancedAt time.Time
	// closing says that the channel is or has been [Closing].
	closing bool
}

// NewInputs returns channels that have carried nothing yet. The methods name a channel by its position in the slice.
func NewInputs(channels []Channel, now time.Time) *Inputs {
	in, origins := &Inputs{}, 0
	for _, c := range channels {
		in.channels = append(in.channels, channelProgress{Channel: c, progress: Start(), advancedAt: now})
		origins = max(origins, c.Lineage.Origin+1)
	}
	in.origins = make([]origin, origins)
	return in
}

// Advance takes in the progress that came with a batch, once the batch's records are handled.
func (in *Inputs) Advance(channel int, to Progress, now time.Time) {
	c := &in.channels[channel]
	if to.Watermark > c.progress.Watermark {
		c.advancedAt = now
	}
	c.progress = to
	c.closing = c.closing || to.Activity == Closing
}

// Timed returns how far the channels with event time have come together.
func (in *Inputs) Timed() Progress { return in.merged(func(c Channel) bool { return c.Timed }) }

// Loaded reports whether one input has had all that its sources held at the start.
func (in *Inputs) Loaded(input int) bool {
	return in.merged(func(c Channel) bool { return c.Input == input }).Loaded
}

func (in *Inputs) all() Progress { return in.merged(func(Channel) bool { return true }) }

func (in *Inputs) anyTimed() bool {
	return slices.ContainsFunc(in.channels, func(c channelProgress) bool { return c.Timed })
}

func (in *Inputs) merged(chosen func(Channel) bool) Progress {
	for i := range in.origins {
		in.origins[i] = origin{nothing(), nothing()}
	}
	for i := range in.channels {
		if c := &in.channels[i]; chosen(c.Channel) {
			in.origins[c.Lineage.Origin].add(c.progress, c.Lineage.HearsAll)
		}
	}
	merged := nothing()
	for _, o := range in.origins {
		merged = merge(merged, o.progress())
	}
	return merged
}

// origin is the progress of the channels that have the same sources behind them, in two groups: see [Lineage].
type origin struct{ hearingAll, others Progress }

func (o *origin) add(p Progress, hearsAll bool) {
	if hearsAll {
		o.hearingAll = mergeInStep(o.hearingAll, p)
	} else {
		o.others = merge(o.others, p)
	}
}

func (o origin) progress() Progress {
	if o.others.Activity == Active || o.hearingAll.Activity == Ended {
		return mergeInStep(o.hearingAll, o.others)
	}
	p := merge(o.hearingAll, o.others)
	p.Watermark = o.hearingAll.Watermark
	return p
}

// Pace returns the pace of the channels. For each one, look says whether
// the subtask takes its records at present, and whether it has any waiting.
func (in *Inputs) Pace(now time.Time, look func(channel int) (taken, hasRecords bool)) Pace {
	pace := Pace{now: now}
	for i := range in.channels {
		c := &in.channels[i]
		if !c.Timed {
			continue
		}
		if taken, hasRecords := look(i); taken {
			pace.include(c.progress, hasRecords, c.advancedAt)
		}
	}
	return pace
}

// MayGoOn reports whether the subtask may handle a channel's records at this pace.
func (in *Inputs) MayGoOn(channel int, pace Pace) bool {
	c := &in.channels[channel]
	return !c.Timed || pace.allows(c.progress.Watermark)
}

// Stale is the set of timestamps that a subtask must replace on the records of one channel,
// because the sender could not know how far time had gone on without it.
type Stale struct{ from, to int64 }

// Stale returns a channel's stale timestamps, given the earliest time that is not late for the subtask.
//
// [Unstamped] is always stale. On a channel that is closing, so is every time that has become late here. A record
// that is behind the sender's own watermark was stamped so on purpose, and keeps its timestamp.
func (in *Inputs) Stale(channel int, earliestOnTime int64) Stale {
	if c := &in.channels[channel]; c.closing {
		return Stale{c.progress.Watermark, earliestOnTime}
	}
	return Stale{}
}

// Contains reports whether a timestamp must be replaced.
func (s Stale) Contains(stamp int64) bool {
	return stamp == Unstamped || s.from <= stamp && stamp < s.to
}
