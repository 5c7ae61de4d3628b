package state

const (
	// Each new row, and each new entry with a TTL, earns the sweeper the credit to look at sweepPace old ones. So
	// garbage stays in proportion to what is live, at any rate of input.
	sweepPace = 4
	// With no input, the sweeper visits the whole table in about lapTicks ticks, or sooner if the table is small.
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

// Maintain sweeps as many pages as the sweeper has credit for, and spills a table that is full. It does nothing
// while a key is selected or a run is resolved.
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
		return work // No row can be freed: an empty one hides what the store may still show.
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
