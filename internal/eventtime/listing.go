package eventtime

import (
	"maps"
	"slices"
	"time"
)

// Listing is the result of one look at a source's input.
type Listing struct {
	// Own holds the splits that belong to this subtask.
	Own []Listed
	// Others holds the splits that belong to other subtasks. It may be left empty unless [Source.WatchesOthers] is true.
	Others map[SplitID]bool
	// Forgotten names the splits to drop, unless they are open. One that is also in Own starts anew.
	Forgotten []SplitID
	// Again asks for another listing, After so long. Without it, the source ends when its splits do.
	Again bool
	After time.Duration
}

// listings says when a source looks for splits. One listing is under way at a time.
type listings struct {
	// done says that the first listing has ended.
	done bool
	// again says that the last listing asked for another, at the time due.
	again bool
	due   time.Time
	// underWay is how things stood when the listing that is under way began, or nil. last is the same for the one before.
	underWay *outset
	last     outset
}

// outset is how things stood when a listing began.
type outset struct {
	at   time.Time
	wall int64
	// watermark is how far the splits had come, and barriers how many periodic barriers had begun to pass.
	watermark int64
	barriers  int
	// opening says that the attempt's first checkpoint waits for the listing.
	opening bool
}

// WatchesOthers reports whether the watermark depends on the splits of other subtasks.
func (s *Source) WatchesOthers() bool { return s.discovery != nil }

// Listed reports whether the first listing has ended.
func (s *Source) Listed() bool { return s.listings.done }

// ListingDue reports whether another listing must begin.
func (s *Source) ListingDue(now time.Time) bool {
	l := &s.listings
	if l.underWay != nil || !l.again {
		return false
	}
	return !now.Before(l.due) || s.discovering() && s.discovery.wantsListing(s.progressOfSplits(), now)
}

// BeginListing notes that a listing begins. opening says that the attempt's first checkpoint waits for it.
func (s *Source) BeginListing(now time.Time, wall int64, opening bool) {
	s.listings.underWay = &outset{at: now, wall: wall, watermark: s.progressOfSplits().Watermark, opening: opening}
	if s.discovery != nil {
		s.listings.underWay.barriers = s.discovery.barriers
	}
}

// EndListing takes in the result of the listing that is under way.
func (s *Source) EndListing(found Listing, now time.Time) {
	l := &s.listings
	first, before := !l.done, s.progressOfSplits()
	if first {
		s.enqueueRestored(found)
	}
	s.forget(found.Forgotten)
	foundNew := s.add(found.Own) || first
	if first {
		for _, sp := range slices.Concat(s.turns.waiting, s.turns.parked) {
			sp.loading = true
		}
		s.loading = s.turns.queued()
	}

	*l = listings{done: true, again: found.Again, due: now.Add(found.After), last: *l.underWay}
	if s.series != nil {
		if pause := s.series.listed(before, foundNew && found.Again, now.Sub(l.last.at)); pause > 0 {
			l.due = now.Add(min(pause, found.After))
		}
	}
	if s.discovery != nil {
		s.discovery.listed(l.last, found, now)
	}
}

// enqueueRestored gives a turn to each split of the snapshot, in the order of the first listing.
func (s *Source) enqueueRestored(found Listing) {
	unlisted := maps.Clone(s.splits)
	for _, listed := range found.Own {
		if sp := unlisted[listed.ID]; sp != nil && !slices.Contains(found.Forgotten, listed.ID) {
			sp.Listed = listed
			s.turns.enqueue(sp)
			delete(unlisted, listed.ID)
		}
	}
	// A split that is no longer listed is opened all the same, and at once, so that the reader says what became of it.
	for _, sp := range unlisted {
		sp.Endless = true
		s.turns.enqueue(sp)
	}
}

func (s *Source) forget(ids []SplitID) {
	for _, id := range ids {
		if sp := s.splits[id]; sp != nil && !slices.Contains(s.turns.open, sp) {
			s.markLoaded(sp)
			delete(s.splits, id)
		}
	}
	if len(ids) > 0 {
		s.turns.dequeue(func(sp *Split) bool { return s.splits[sp.ID] != sp })
	}
}

// add gives a turn to each split that is new, and reports whether there was one.
func (s *Source) add(own []Listed) (foundNew bool) {
	for _, listed := range own {
		if s.splits[listed.ID] == nil {
			foundNew = true
			s.splits[listed.ID] = &Split{Listed: listed, Latest: NoWatermark}
			s.turns.enqueue(s.splits[listed.ID])
		}
	}
	s.turns.putEndlessFirst()
	return foundNew
}
