package eventtime

// Span is a length of time that one split is to blame for.
type Span struct {
	Split  SplitID
	Micros int64
}

// Report describes a source's event time, so that `weir why` can name the split at fault.
type Report struct {
	// Latest is the latest timestamp of all the subtask's splits, or NoWatermark.
	Latest int64
	// Slowest is the split that holds the watermark back, or nil.
	Slowest *Split
	// Quiet is set while all splits have caught up. It names the split that gave the last record, if there is one.
	Quiet *Span
	// Ahead is the last timestamp that was too far ahead of the wall clock.
	Ahead *Span
	// Disorder is the greatest disorder that was more than the source allows.
	Disorder *Span
	// Woke is the last split that gave records after time had gone on without it, and how long it was quiet.
	Woke *Span
}

// clues is what a source remembers for its report.
type clues struct {
	latest int64
	// last is the split that gave the last record.
	last                  *Split
	ahead, disorder, woke *Span
}

// noteClues must be called before the run moves its split.
func (s *Source) noteClues(sp *Split, run *Run) {
	c := &s.clues
	if run.ahead > 0 {
		c.ahead = &Span{sp.ID, run.ahead}
	}
	if run.disorder > s.settings.MaxDisorder && (c.disorder == nil || run.disorder > c.disorder.Micros) {
		c.disorder = &Span{sp.ID, run.disorder}
	}
	// A new split that starts behind the finished ones is as late as a split that wakes.
	if sp.Latest == NoWatermark && run.latest != NoWatermark && run.latest < s.finished.Watermark && !sp.loading {
		c.woke = &Span{Split: sp.ID}
	}
	c.latest, c.last = max(c.latest, run.latest), sp
}

// Report describes the source as it is now.
func (s *Source) Report() Report {
	c := &s.clues
	r := Report{Latest: c.latest, Slowest: s.slowest(), Ahead: c.ahead, Disorder: c.disorder, Woke: c.woke}
	for _, sp := range s.turns.open {
		r.Latest = max(r.Latest, sp.Latest)
	}
	if !s.caughtUp() {
		return r
	}
	r.Quiet = &Span{Micros: s.quiet.Microseconds()}
	if c.last != nil {
		r.Quiet.Split = c.last.ID
	} else if len(s.turns.open) > 0 {
		r.Quiet.Split = s.turns.open[0].ID
	}
	return r
}

func (s *Source) slowest() (slowest *Split) {
	t := &s.turns
	if len(t.waiting) > 0 {
		return t.waiting[0]
	}
	for _, sp := range t.open {
		if s.progressOf(sp).Activity == Active && (slowest == nil || sp.Latest < slowest.Latest) {
			slowest = sp
		}
	}
	if len(t.parked) > 0 && (slowest == nil || t.parked[0].Latest < slowest.Latest) {
		return t.parked[0]
	}
	return slowest
}
