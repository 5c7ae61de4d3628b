package stream

// grid is the arithmetic of tumbling and sliding windows, in microseconds.
// Timestamps and durations are both so far inside int64 that none of it overflows.
type grid struct{ size, slide, offset int64 }

// startBy returns the start of the last window that starts at t or before.
func (g grid) startBy(t int64) int64 {
	into := (t - g.offset) % g.slide
	if into < 0 {
		into += g.slide
	}
	return t - into
}

// endAfter returns the end of the first window that ends after t.
func (g grid) endAfter(t int64) int64 { return g.startBy(t-g.size) + g.slide + g.size }

// pane is a stretch of time in which no window starts or ends. A slide is one
// pane, or two if the size is no multiple of it.
type pane struct {
	start, end int64
	// firstEnd and lastEnd are those of the windows that hold it.
	firstEnd, lastEnd int64
}

func (g grid) paneOf(t int64) pane {
	start, firstEnd := g.startBy(t), g.endAfter(t)
	return pane{max(start, firstEnd-g.slide), min(start+g.slide, firstEnd), firstEnd, start + g.size}
}

// panes keeps tumbling and sliding windows. A record changes the accumulator of
// its pane alone, and a window merges its panes as it fires.
type panes[T, Acc any] struct {
	grid
	lateness int64
	fold     fold[T, Acc]
	results  results[Acc]
	// guardedMerge calls mergeAndFire, unless the window is set aside.
	guardedMerge func(span)

	byStart    *MapState[int64, Acc]
	alarm      *alarm
	partlyLate Counter
	// recent is the pane of the last record, which is mostly that of the next.
	recent pane
}

func newPanes[K comparable, T, Acc any](s *Scope[K], w Windows, name string, f fold[T, Acc], r results[Acc]) *panes[T, Acc] {
	p := &panes[T, Acc]{
		grid:     grid{w.size.Microseconds(), w.slide.Microseconds(), w.offset.Microseconds()},
		lateness: w.lateness.Microseconds(), fold: f, results: r,
		byStart: NewMap[int64, Acc](s, name, keptFor(w.String())),
	}
	p.alarm, p.guardedMerge = newAlarm(s, p.ring), guardWindows(s, r.setAside, p.mergeAndFire)
	if w.merges() {
		p.partlyLate = s.Counter("partly_late")
	}
	return p
}

func (p *panes[T, Acc]) add(record T) bool {
	if t := p.alarm.clock.Record; t < p.recent.start || t >= p.recent.end {
		p.recent = p.paneOf(t)
	}
	if watermark := p.alarm.table.Watermark(); p.recent.firstEnd <= watermark {
		return p.addBehind(record, p.recent, watermark)
	}
	if p.update(p.recent.start, record) {
		p.alarm.by(p.recent.firstEnd)
	}
	return true
}

// update adds a record to a pane, and reports whether it is the first there.
func (p *panes[T, Acc]) update(start int64, record T) (first bool) {
	acc, ok := p.byStart.Get(start)
	if ok {
		acc = p.fold.add(acc, record)
	} else {
		acc = p.fold.first(record)
	}
	p.byStart.Set(start, acc)
	return !ok
}

// addBehind adds a record of which some windows have fired.
func (p *panes[T, Acc]) addBehind(record T, in pane, watermark int64) bool {
	if in.lastEnd+p.lateness <= watermark {
		return false
	}
	if in.firstEnd+p.lateness <= watermark {
		p.partlyLate.Add(1)
	}
	p.alarm.catchUp(watermark)
	p.update(in.start, record)
	end := max(in.firstEnd, p.endAfter(watermark-p.lateness))
	for ; end <= min(in.lastEnd, watermark); end += p.slide {
		p.fire(end, true)
	}
	if end <= in.lastEnd {
		p.alarm.by(end)
	}
	p.alarm.by(in.lastEnd + p.lateness)
	return true
}

// fire gives the result of the window with the given end, unless it is empty.
func (p *panes[T, Acc]) fire(end int64, late bool) {
	p.alarm.clock.Record = end - 1
	p.guardedMerge(span{end - p.size, end - 1, end, late})
}

func (p *panes[T, Acc]) mergeAndFire(at span) {
	var total Acc
	found := false
	for start, acc := range p.byStart.From(at.start) {
		if start >= at.end {
			break
		}
		if found {
			acc = p.fold.merge(total, acc)
		}
		total, found = acc, true
	}
	if found {
		p.results.fire(at, total)
	}
}

func (p *panes[T, Acc]) ring(at int64) (next int64) {
	if p.startBy(at-p.size) == at-p.size {
		p.fire(at, false)
	}
	oldest := p.forgetBefore(p.endAfter(at-p.lateness) - p.size)
	switch {
	case oldest == never:
		return never
	case p.lateness == 0:
		return p.endAfter(max(at, oldest))
	}
	next = p.paneOf(oldest).lastEnd + p.lateness
	if unfired, _, found := p.byStart.Ceiling(p.endAfter(at) - p.size); found {
		return min(next, p.endAfter(max(at, unfired)))
	}
	return next
}

// forgetBefore drops the panes before a time, and returns the start of the oldest that is left.
func (p *panes[T, Acc]) forgetBefore(horizon int64) int64 {
	if p.results.forget != nil {
		p.results.forget(horizon)
	}
	for start := range p.byStart.All() {
		if start >= horizon {
			return start
		}
		p.byStart.Delete(start)
	}
	return never
}
