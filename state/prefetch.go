package state

import (
	"bytes"
	"slices"
)

// A cause is what makes the table expect that some rows will be used.
type cause int

const (
	byRecords cause = iota
	byTimers
	causes
)

// A forecast says whether the handlers of one cause mostly read a column. If they do, the table fetches the column's
// cells for many rows beforehand. That is cheaper than fetching each as it is read, since the lookups come in
// the store's order, and the cache misses in its filter overlap.
//
// The forecast learns from one trial in each batch of rows: a cell that is left unfetched, to see whether it is read.
type forecast struct {
	// score rises with each trial that is read, and falls with each that is not.
	score    int
	trial    uint32
	trialSet bool
}

const (
	likelyScore = 4
	topScore    = 7
	// A column that is seldom read chooses its trial among the first trialChoice unknown cells.
	trialChoice = 16
)

// A loader is a column whose cells can be fetched before they are read.
type loader interface {
	declared() *declaration
	isKnown(row uint32) bool
	markKnown(row uint32)
	// load fetches the current key's cell, and never spills.
	load()
}

func (c *cells[V]) isKnown(row uint32) bool { return c.at(row).stamp&known != 0 }

func (c *cells[V]) markKnown(row uint32) { c.own(row).stamp |= known }

// demand notes that a handler reads the current key's cell, which is not known.
func (d *declaration) demand() {
	for i := range d.forecasts {
		if f := &d.forecasts[i]; f.trialSet && f.trial == d.t.row {
			f.score, f.trialSet = min(f.score+1, topScore), false
		}
	}
}

// dropTrials is for a spill, which renumbers the rows.
func (d *declaration) dropTrials() {
	for i := range d.forecasts {
		d.forecasts[i].trialSet = false
	}
}

// lookups is scratch space for asking the store about the cells of several rows.
type lookups struct {
	rows   []uint32
	owners [][]byte
	may    []bool
	bytes  []byte
	order  []int
}

func (l *lookups) reset() { l.rows, l.owners, l.bytes = l.rows[:0], l.owners[:0], l.bytes[:0] }

func (l *lookups) add(d *declaration, row uint32) {
	start := len(l.bytes)
	l.bytes = d.appendOwner(l.bytes, row)
	l.rows, l.owners = append(l.rows, row), append(l.owners, l.bytes[start:])
}

// ask fills may.
func (l *lookups) ask(store Store) {
	l.may = slices.Grow(l.may[:0], len(l.rows))[:len(l.rows)]
	store.MayHave(l.owners, l.may)
}

// mayBeStored reports whether the store may have entries of the current key. It reads no disk.
func (d *declaration) mayBeStored() bool {
	l := &d.t.lookups
	l.reset()
	l.add(d, d.t.row)
	l.ask(d.t.store)
	return l.may[0]
}

// prefetch fetches those cells of some rows that are likely to be read. It stops when the table is full, or
// has taken a quarter of the cache. Cells that filled the cache would be spilled before they were read.
func (t *Table) prefetch(rows []uint32, why cause) {
	current, stop := t.row, min(t.limit, t.bytes+t.budget/4)
	for _, c := range t.columns {
		if l, ok := c.(loader); ok {
			t.prefetchColumn(l, rows, &c.declared().forecasts[why], stop)
		}
	}
	t.row = current
}

func (t *Table) prefetchColumn(c loader, rows []uint32, f *forecast, stop int) {
	if f.trialSet {
		f.score, f.trialSet = max(f.score-1, 0), false
	}
	l, d, likely := &t.lookups, c.declared(), f.score >= likelyScore
	l.reset()
	for _, row := range rows {
		if !likely && len(l.rows) == trialChoice || len(l.bytes) > chunkBytes {
			break
		}
		if !c.isKnown(row) {
			l.add(d, row)
		}
	}
	if len(l.rows) == 0 {
		return
	}
	l.ask(t.store)
	// A cell that may be stored makes the better trial, since only those cost much to fetch in vain.
	f.trial, f.trialSet = l.rows[max(slices.Index(l.may, true), 0)], true
	if !likely {
		return
	}
	l.order = l.order[:0]
	for i, row := range l.rows {
		switch {
		case row == f.trial:
		case l.may[i]:
			l.order = append(l.order, i)
		default:
			c.markKnown(row)
		}
	}
	slices.SortFunc(l.order, func(a, b int) int { return bytes.Compare(l.owners[a], l.owners[b]) })
	for _, i := range l.order {
		if t.bytes < stop && !c.isKnown(l.rows[i]) { // A run may have a key twice.
			t.row = l.rows[i]
			c.load()
		}
	}
}
