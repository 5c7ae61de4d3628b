package state

const (
	// Each new row, and each new entry with a TTL, pays for looking at sweepPace
	// old ones. So garbage stays in proportion to what is live, at any rate of input.
	sweepPace = 4
	// Ticks alone go round the table in lapTicks, or sooner if it is small.
	lapTicks   = 100
	tickCredit = 4 * pageRows
)

// The sweeper goes round the pages, removing expired entries and freeing empty rows.
type sweeper struct {
	hand   int // the next page
	credit int // how many rows and entries it may look at
	// swept has the epoch in which each page last had its rows freed.
	swept []stamp
}

// Maintain does the housekeeping that the records so far have paid for. No key may be selected.
func (t *Table) Maintain() {
	if t.row != noRow || t.run != nil {
		return
	}
	t.makeRoom()
	for pages := len(t.rows.arenas); t.credit >= pageRows && pages > 0; pages-- {
		t.hand = (t.hand + 1) % len(t.rows.arenas)
		t.credit -= t.sweep(t.hand)
	}
	t.credit = min(t.credit, pageRows)
}

// Tick does the housekeeping that an idle task needs too. It is called five times a second.
func (t *Table) Tick() {
	if t.store != nil {
		t.check(t.store.Tick())
	}
	t.credit += max(tickCredit, int(t.rows.used)/lapTicks, t.size/(4*lapTicks))
	t.Maintain()
}

// sweep cleans a page, and returns how many rows and entries it looked at.
func (t *Table) sweep(page int) int {
	work := pageRows
	for _, c := range t.columns {
		if c.declared().ttl != 0 {
			work += c.expire(page)
		}
	}
	if t.cold {
		return work // An empty row hides what the store may still show.
	}
	if t.isSettled(page) {
		return work
	}
	t.swept[page] = t.epoch
	var busy [pageRows]bool
	for _, c := range t.columns {
		c.markBusy(page, &busy)
	}
	t.rows.release(page, &busy)
	return work
}

// isSettled reports whether a page has been swept since the epoch of its last change ended.
func (t *Table) isSettled(page int) bool {
	for len(t.swept) <= page {
		t.swept = append(t.swept, 0)
	}
	changed := t.rows.keys.lastWrite(page)
	for _, c := range t.columns {
		changed = max(changed, c.lastWrite(page))
	}
	return changed < t.swept[page]
}
