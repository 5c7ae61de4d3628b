package eventtime

import "time"

// Source works out the progress of one subtask of a source, and decides which of its splits are read when.
// Its driver (package taskmanager/source) tells it of listings, records, ticks and barriers, and does what it answers.
//
// It keeps these promises:
//
//   - The watermark passes no split that may still give an earlier record. A split holds it back while it
//     is waiting, parked or open, unless it is idle. A split that is not found yet does so too: see [discovery] and [series].
//   - No timestamp that is too far ahead of the wall clock moves the watermark: see [Run].
//   - A split that has records to give is never idle, and time under backpressure does not count as quiet.
//
// A source with no event time has a Source too, for its turns and to say when it has ended.
type Source struct {
	settings Settings
	timed    bool

	splits map[SplitID]*Split
	turns  turns
	// finished is the progress of all finished splits together.
	finished Progress
	// loading counts the splits whose flag of that name is set.
	loading int

	listings listings
	// With event time, one of these keeps the watermark from passing splits that are not found yet.
	discovery *discovery
	series    *series

	// quiet is how long all splits have been caught up with no record, and lastTick the wall time of the last tick.
	quiet    time.Duration
	lastTick int64
	clues    clues
}

// NewSource returns a source with no splits. Settings are nil if its records have no event time.
// isSeries says that this subtask, or else another one, reads all the splits, each of which is later than the one before.
func NewSource(settings *Settings, isSeries bool) *Source {
	s := &Source{splits: map[SplitID]*Split{}, finished: nothing(), clues: clues{latest: NoWatermark}}
	if settings == nil {
		return s
	}
	s.settings, s.timed, s.turns.timed = *settings, true, true
	if isSeries {
		s.series = &series{cleared: NoWatermark}
	} else {
		s.discovery = newDiscovery()
	}
	return s
}

// Restore adds a split of this subtask from a snapshot. The first listing gives it a turn.
func (s *Source) Restore(id SplitID, latest int64, finished bool) *Split {
	sp := &Split{Listed: Listed{ID: id}, Latest: latest}
	if finished {
		s.finish(sp)
	}
	s.splits[id] = sp
	return sp
}

// RestoreOther notes that the snapshot has a split that belongs to another subtask.
func (s *Source) RestoreOther(id SplitID) {
	if s.discovery != nil {
		s.discovery.others[id] = true
	}
}

// Split returns the split with that id, or nil.
func (s *Source) Split(id SplitID) *Split { return s.splits[id] }

// Progress returns how far the subtask may say that it has come.
func (s *Source) Progress() Progress {
	switch {
	case s.discovering():
		return s.discovery.limit(s.progressOfSplits())
	case s.series != nil:
		return s.series.limit(s.progressOfSplits())
	}
	return s.progressOfSplits()
}

// Ended reports whether all splits are finished, and no more will be found.
func (s *Source) Ended() bool { return s.progressOfSplits().Activity == Ended }

// progressOfSplits looks only at the known splits. The slowest that is not idle sets the watermark.
func (s *Source) progressOfSplits() Progress {
	if !s.listings.done {
		return Start()
	}
	p := Start()
	if len(s.turns.waiting) == 0 && (s.timed || len(s.turns.open) == 0) {
		p = s.progressOfStarted()
	}
	p.Loaded = s.loading == 0
	return p
}

// progressOfStarted merges the splits that are finished, open or parked.
func (s *Source) progressOfStarted() Progress {
	p := s.finished
	if s.listings.again {
		p.Activity = Idle
	}
	for _, sp := range s.turns.open {
		p = merge(p, s.progressOf(sp))
	}
	if len(s.turns.parked) > 0 {
		p = merge(p, s.progressOf(s.turns.parked[0]))
	}
	return p
}

func (s *Source) progressOf(sp *Split) Progress {
	p := Start()
	if sp.Latest != NoWatermark {
		p.Watermark = sp.Latest - s.settings.MaxDisorder
	}
	if sp.Finished {
		p.Activity = Ended
	} else if s.settings.idle(sp.quiet) {
		p.Activity = Idle
	}
	return p
}

// Pace returns the pace of the open splits. One that has caught up holds no other back.
func (s *Source) Pace(now time.Time) Pace {
	pace := Pace{now: now}
	if !s.timed || len(s.turns.open) < 2 {
		return pace
	}
	for _, sp := range s.turns.open {
		if !sp.caughtUp {
			pace.include(s.progressOf(sp), sp.offering, sp.advancedAt)
		}
	}
	return pace
}

// MayGoOn reports whether the subtask may emit a split's records at this pace.
func (s *Source) MayGoOn(sp *Split, pace Pace) bool { return pace.allows(s.progressOf(sp).Watermark) }

// Offered notes that a split's reader waits for the task to take something, which may be records.
func (s *Source) Offered(sp *Split, records bool) {
	sp.offering = true
	if !records {
		return
	}
	if s.settings.idle(sp.quiet) || s.settings.followsClock(sp.quiet) {
		s.clues.woke = &Span{sp.ID, sp.quiet.Microseconds()}
	}
	sp.caughtUp, sp.quiet, s.quiet = false, 0, 0
}

// Taken notes that the task has taken all that a split's reader offered.
func (s *Source) Taken(sp *Split) { sp.offering = false }

// CaughtUp notes that a split has nothing more for now.
func (s *Source) CaughtUp(sp *Split) {
	sp.caughtUp = true
	s.markLoaded(sp)
}

// Behind notes that a split may have records that cannot be read yet.
func (s *Source) Behind(sp *Split) { sp.caughtUp, sp.quiet = false, 0 }

// Promise moves a split's watermark with no record.
func (s *Source) Promise(sp *Split, watermark int64, now time.Time) {
	sp.reach(watermark+s.settings.MaxDisorder, now)
}

func (s *Source) finish(sp *Split) {
	sp.Finished = true
	s.markLoaded(sp)
	s.finished = merge(s.finished, s.progressOf(sp))
}

func (s *Source) markLoaded(sp *Split) {
	if sp.loading {
		sp.loading = false
		s.loading--
	}
}
