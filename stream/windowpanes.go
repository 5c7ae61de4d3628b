package stream

import "github.com/weirstream/weir/internal/eventtime"

// cuts says where windows that are made of panes start and end, in microseconds.
type cuts interface {
	paneOf(t int64) pane
	// endAfter returns the end of the first window that ends after t, and endBy that of the one before.
	endAfter(t int64) int64
	endBy(t int64) int64
	// startOf returns the start of the window with the given end.
	startOf(end int64) int64
}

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

func (g grid) endAfter(t int64) int64  { return g.endBy(t) + g.slide }
func (g grid) endBy(t int64) int64     { return g.startBy(t-g.size) + g.size }
func (g grid) startOf(end int64) int64 { return end - g.size }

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

// recentPane remembers the pane of the last record, which is mostly that of the next.
type recentPane struct {
	cuts
	recent pane
}

// at returns the pane that holds t. It is valid until the next call.
func (r *recentPane) at(t int64) *pane {
	if t < r.recent.start || t >= r.recent.end {
		r.recent = r.paneOf(t)
	}
	return &r.recent
}

// panes keeps tumbling, sliding and calendar windows. A record changes the accumulator of
// its pane alone, and a window merges its panes as it fires.
type panes[T, Acc any] struct {
	recentPane
	lateness int64
	fold     fold[T, Acc]
	results  results[Acc]
	// guardedMerge calls mergeAndFire, unless the window is set aside.
	guardedMerge func(span)

	byStart    *MapState[int64, Acc]
	alarm      *alarm
	partlyLate Counter
	// addInPlace adds the record in adding to an accumulator. It is set if accumulators can grow, so that copying them would be slow.
	addInPlace func(*Acc)
	adding     T
}

func newPanes[K comparable, T, Acc any](s *Scope[K], w Windows, name string, f fold[T, Acc], r results[Acc]) *panes[T, Acc] {
	p := &panes[T, Acc]{
		recentPane: recentPane{cuts: w.cuts()}, lateness: w.lateness.Microseconds(), fold: f, results: r,
		byStart: NewMap[int64, Acc](s, name, keptFor(f.settings+w.String())),
	}
	p.alarm, p.guardedMerge = newNamedAlarm(s, "due", w.wall, p.ring), guardWindows(s, r.setAside, p.mergeAndFire)
	if w.merges() {
		p.partlyLate = s.Counter("partly_late")
	}
	if f.fromZero && canGrow[Acc]() {
		own := f.owner(s.Subtask)
		p.addInPlace = func(acc *Acc) { *acc = f.add(*acc, own(p.adding)) }
	}
	return p
}

func (p *panes[T, Acc]) add(record T) bool {
	in := p.at(p.alarm.clock.Record)
	if watermark := p.alarm.watermark(); in.firstEnd <= watermark {
		return p.addBehind(record, *in, watermark)
	}
	if p.update(in.start, record) {
		p.alarm.by(in.firstEnd)
	}
	return true
}

// update adds a record to a pane, and reports whether it may be the first there.
func (p *panes[T, Acc]) update(start int64, record T) (first bool) {
	if p.addInPlace != nil {
		p.adding = record
		p.byStart.Update(start, p.addInPlace)
		return true
	}
	acc, ok := p.byStart.Get(start)
	if ok {
		acc = p.fold.add(acc, record)
	} else {
		acc = p.fold.first(record)
	}
	p.byStart.Set(start, acc)
	return !ok
}

// addPart merges what a sender has combined. A sender combines no record that could be late.
func (p *panes[T, Acc]) addPart(part Acc) {
	in := p.at(p.alarm.clock.Record)
	if acc, ok := p.byStart.Get(in.start); ok {
		part = p.fold.merge(acc, part)
	} else {
		p.alarm.by(in.firstEnd)
	}
	p.byStart.Set(in.start, part)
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
	for ; end <= min(in.lastEnd, watermark); end = p.endAfter(end) {
		p.fire(span{end: end, late: true})
	}
	if end <= in.lastEnd {
		p.alarm.by(end)
	}
	p.alarm.by(in.lastEnd + p.lateness)
	return true
}

// fire gives the result of a window, unless it is empty. It needs no other bound than the window's end.
func (p *panes[T, Acc]) fire(at span) {
	at.start, at.last, at.wall = p.startOf(at.end), at.end-1, p.alarm.wall
	p.alarm.stamp(at.last)
	p.guardedMerge(at)
}

// fireOpen gives an early result for each window that ends after a time, and has records.
func (p *panes[T, Acc]) fireOpen(after int64) {
	after = min(max(after, eventtime.Earliest), eventtime.Latest)
	for end := p.nextEnd(after); end != never; end = p.nextEnd(end) {
		p.fire(span{end: end, early: true})
	}
}

// nextEnd returns the end of the first window that ends after a time and has records, or never.
func (p *panes[T, Acc]) nextEnd(after int64) int64 {
	if start, _, found := p.byStart.Ceiling(p.startOf(p.endAfter(after))); found {
		return p.endAfter(max(after, start))
	}
	return never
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
	// With no lateness, at is the end of a window, unless a time zone's rules have changed since the alarm was set.
	if end := p.endBy(at); end == at || p.lateness == 0 {
		p.fire(span{end: end})
	}
	oldest := p.forgetBefore(p.startOf(p.endAfter(at - p.lateness)))
	switch {
	case oldest == never:
		return never
	case p.lateness == 0:
		return p.endAfter(max(at, oldest))
	}
	return min(p.paneOf(oldest).lastEnd+p.lateness, p.nextEnd(at))
}

// forgetBefore drops the panes before a time, and returns the start of the oldest that is left.
func (p *panes[T, Acc]) forgetBefore(horizon int64) int64 {
	if p.results.forget != nil {
		p.results.forget(horizon)
	}
	for start := range p.byStart.Keys() {
		if start >= horizon {
			return start
		}
		p.byStart.Delete(start)
	}
	return never
}
