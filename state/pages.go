package state

import (
	"iter"
	"reflect"
	"slices"
	"unsafe"
)

const pageRows = 256

// A stamp is the epoch of a cell's last change, with flags in its low bits.
// A cell is dirty if its stamp is not below the table's epoch.
type stamp uint64

const (
	// present means that the cell holds at least one entry, which may have expired.
	present stamp = 1 << iota
	// known means that the cell has been fetched or overwritten, so the store need not be asked for it.
	known
	// partial means that the cell is a map too large to fetch whole. The cell holds all its changes and some of its
	// other entries.
	partial
	// fresh means that nothing of the cell was saved before this epoch, so a checkpoint need not record its
	// removal.
	fresh
	// cleared means that this epoch removed all that was saved of a list or map.
	cleared

	// firstEpoch is the lowest bit above the flags. It is also the step from one epoch to the next.
	firstEpoch
)

// A cell is one row's part of a column.
type cell[V any] struct {
	stamp stamp
	val   V
}

// knows reports whether a cell can be read without asking the store.
func (t *Table) knows(s stamp) bool { return !t.cold || s&known != 0 }

// changed returns the stamp of a cell that is about to change.
func (t *Table) changed(s stamp) stamp {
	switch {
	case s >= t.epoch:
		return s
	case s&(present|partial) == 0 && t.knows(s):
		return t.epoch | known | fresh
	}
	return t.epoch | s&(present|known|partial)
}

// emptied returns the stamp of a changed cell that now holds nothing.
func emptied(s stamp) stamp {
	if s&fresh != 0 {
		return known
	}
	return s&^(present|partial) | known
}

// shared reports whether an image may refer to what earlier epochs wrote.
func (t *Table) shared() bool { return t.images.Load() > 0 }

// paged is an array by row that is copied on write, a page at a time.
type paged[E any] struct {
	pages []page[E]
	table *Table
	// blank stands in for every page that was never written.
	blank *[pageRows]E
}

type page[E any] struct {
	rows  *[pageRows]E
	epoch stamp // of the last write, or zero if blank
}

// at returns an element for reading. Indexing the page would check it for
// nil by reading its start, which costs a second cache miss.
func (p *paged[E]) at(row uint32) *E {
	rows := p.pages[row/pageRows].rows
	return (*E)(unsafe.Add(unsafe.Pointer(rows), uintptr(row%pageRows)*unsafe.Sizeof(rows[0])))
}

// own returns an element for writing. It may copy the page, so a pointer that at returned earlier may no longer
// point into the table.
func (p *paged[E]) own(row uint32) *E {
	if page := &p.pages[row/pageRows]; page.epoch != p.table.epoch {
		p.claim(page)
	}
	return p.at(row)
}

// claim makes a page writable in this epoch. It copies the page if an image may share it.
func (p *paged[E]) claim(page *page[E]) {
	switch {
	case page.epoch == 0:
		page.rows = new([pageRows]E)
		p.table.bytes += pageRows * sizeOf[E]()
	case p.table.shared():
		page.rows = (*[pageRows]E)(slices.Clone(page.rows[:]))
	}
	page.epoch = p.table.epoch
}

func (p *paged[E]) grow(n int) {
	for len(p.pages) < n {
		if p.blank == nil {
			p.blank = new([pageRows]E)
		}
		p.pages = append(p.pages, page[E]{rows: p.blank})
	}
}

// lastWrite returns the epoch in which a page last changed.
func (p *paged[E]) lastWrite(page int) stamp { return p.pages[page].epoch }

func (p *paged[E]) reset() { p.pages = nil }

// frozen returns the array as it is now, for reading only. The epoch must end next.
func (p *paged[E]) frozen() paged[E] { return paged[E]{pages: slices.Clone(p.pages)} }

// cells is the array of a column.
type cells[V any] struct{ paged[cell[V]] }

func newCells[V any](t *Table) cells[V] { return cells[V]{paged[cell[V]]{table: t}} }

func (c *cells[V]) touch(rows []uint32) (sum uint64) {
	for _, row := range rows {
		sum += uint64(c.at(row).stamp)
	}
	return sum
}

func (c *cells[V]) markBusy(page int, busy *[pageRows]bool) {
	p, epoch := c.pages[page], c.table.epoch
	if p.epoch == 0 {
		return
	}
	for i := range p.rows {
		if s := p.rows[i].stamp; s&present != 0 || s >= epoch {
			busy[i] = true
		}
	}
}

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }

// presentRows yields the rows of a page whose cells hold something.
func (c *cells[V]) presentRows(page int) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if p := c.pages[page]; p.epoch != 0 {
			for i := range p.rows {
				if p.rows[i].stamp&present != 0 && !yield(uint32(page*pageRows+i)) {
					return
				}
			}
		}
	}
}
