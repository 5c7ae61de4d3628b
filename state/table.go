package state

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

// noRow is the current row while no key is selected. It lies beyond every page.
const noRow = math.MaxUint32

// Table holds the keyed state and timers of one subtask, which are those of a range of key groups. It is built
// so that a record costs one hash lookup however many states it touches, and so that a checkpoint stops the
// task only for as long as it takes to copy a list of pages.
//
// # Rows, columns and pages
//
// Each key has a row, which is a number that a hash index finds. Each declared state has a column. Where the
// two meet is a cell, which holds the key's value, list, map or timer:
//
//	key ─ index ─▶ row ─▶ one cell in each column
//
// [Keys.Resolve] finds the rows of a run of keys at once, and [Keys.Select] makes one of them the current row,
// on which all handles then act. A column is an array indexed by row, cut into pages of 256 rows. The sweeper
// visits the pages in turn, to remove expired entries and to free the rows that hold nothing.
//
// # Epochs and images
//
// The table's life is divided into epochs. [Table.Freeze] ends one, and returns an [Image]: the table as it was
// at that moment. The image shares the table's pages. Every page, cell and node of a map is stamped with the
// epoch in which it last changed, and the stamps serve two purposes. Before the task writes to a page or node
// of an earlier epoch, it copies it, unless all images have been released. And an image finds what changed
// since the image before it by looking for the stamps of its own epoch.
//
// # The cache
//
// With the heap backend, the table holds all the state. With the pebble backend, [Table.Attach] puts a [Store]
// behind it. When the table outgrows its budget it spills: it freezes, waits until the store has saved the
// image, and starts again empty. A table whose store may have entries is called cold. A cold table fetches a
// cell from the store when the cell is first read, and marks it as known. It fetches the cells that a run of records
// or timers is likely to read beforehand, in the store's order: see [forecast]. Appending to a list or setting a
// map's entry fetches nothing.
//
// # Following
//
// A follower restores a table from a checkpoint of a job that runs on, and keeps up with [Table.ApplyChanges].
// When its attempt starts, the operator's own table takes the contents with [Table.TakeOver].
//
// # Invariants
//
//   - Nothing that an unreleased image can reach is changed. So every write to a page goes through paged.own,
//     and every write to a node through node.own, unless the writer has seen that it is of this epoch already.
//     Lists and long keys are only appended to, past the length that an image has. An open value is copied
//     before its first change in an epoch, like a page.
//   - The changes of an epoch are in that epoch's image alone. So a backend must save every image, in order, or
//     else save a later one in full.
//   - A removal is a change too. An emptied cell keeps its row until its epoch has ended, unless the cell was
//     never saved. A cold table frees no rows, since an empty cell hides what the store may still show.
//   - A spill renumbers all rows. It updates the current row and the resolved run, but no other row number or
//     pointer to a cell is valid after a call of makeRoom.
//   - Every key in the table belongs to one of the table's groups.
//   - The times by which entries expire never go back, so an entry that has expired stays so. Only a restore
//     that the user asks to rewind sets them back.
//
// # Goroutines
//
// The task's goroutine owns the table, its handles, its [Clock] and the reads of its store, and there are no
// locks. An image may be handed to one other goroutine. The only field of the table that this goroutine writes
// is the atomic count of images, in [Image.Release].
type Table struct {
	row   uint32 // of the selected key
	epoch stamp
	run   []uint32 // the rows of the resolved keys

	rows      rows
	columns   []column
	keySchema *codec.Schema
	groups    keygroup.Range
	fail      func(error)

	// position numbers the list elements that are saved, and gives [Table.Serial]. It rises with each element
	// appended, so no saved element has a higher number. frozenPosition is what it was when the epoch began.
	position, frozenPosition uint64
	// images counts the images that are not yet released. While there is none, pages can change in place.
	images *atomic.Int32
	// size counts entries, including those that have expired and await the sweep.
	size int
	// intake counts the bytes that open values may have gained. See [opener].
	intake int64

	times
	sweeper
	cache

	// touched takes the results of reads whose only purpose is to fill the processor's cache, so that the compiler
	// keeps those reads. Every function named touch makes such reads for many rows in a row, so that their cache
	// misses overlap.
	touched uint64
}

// NewTable returns an empty table. It calls fail, which must not return, when state cannot be read or written.
func NewTable(groups keygroup.Range, clock *Clock, fail func(error)) *Table {
	t := &Table{row: noRow, epoch: firstEpoch, groups: groups, fail: fail, images: new(atomic.Int32)}
	t.times = times{clock: clock, wall: math.MinInt64, highestRestored: math.MinInt64}
	t.limit = math.MaxInt
	t.rows.init(t)
	return t
}

// Groups returns the key groups that the table holds.
func (t *Table) Groups() keygroup.Range { return t.groups }

// Serial returns a number above all that it has returned for the table's keys, before any restore or rescale too.
// The numbers keep up with the wall clock, so they are also above those in state that was imported from another job.
func (t *Table) Serial() int64 {
	t.position = max(t.position, uint64(max(t.clock.Wall, 0))) + 1
	return int64(t.position)
}

// Declared describes the table's states, in the order of their declaration.
func (t *Table) Declared() []*weirpb.State {
	states := make([]*weirpb.State, len(t.columns))
	for i, c := range t.columns {
		states[i] = c.declared().State
	}
	return states
}

// A column holds one state for all rows.
type column interface {
	declared() *declaration
	// grow adds blank pages until there are n.
	grow(n int)
	// reset drops all pages.
	reset()
	// touch reads from the cells of rows, so that their cache misses overlap.
	touch(rows []uint32) uint64
	// restore adds an entry that is already saved, and so does not count as a change. The entries of one row come
	// in order.
	restore(row uint32, sub []byte, e *entries.Entry) error
	// change makes the change that an entry describes to the current key.
	change(sub []byte, e entries.Entry) error
	// takeOver takes the contents of a column of the same type and declaration.
	takeOver(old column)
	// expire removes the expired entries of a page, and returns how many it looked at.
	expire(page int) int
	// lastWrite returns the epoch in which a page last changed.
	lastWrite(page int) stamp
	// markBusy marks the rows of a page that hold something, or a removal not yet frozen.
	markBusy(page int, busy *[pageRows]bool)
	// freeze returns the column as it is now, for an image.
	freeze() frozenColumn
}

// A declaration is what all kinds of column have in common.
type declaration struct {
	*weirpb.State
	t         *Table
	ttl       int64
	sparesOld bool // see [Spec]
	prefix    []byte
	forecasts [causes]forecast
	converter func(stored *weirpb.State) (func(dst, src []byte) ([]byte, error), error)
}

func (t *Table) newDeclaration(s *weirpb.State) declaration {
	return declaration{State: s, t: t, ttl: s.TtlMicros, prefix: entries.StatePrefix(s.Name)}
}

func (t *Table) declare(c column) {
	c.grow(len(t.rows.keys.pages))
	t.columns = append(t.columns, c)
}

func (d *declaration) declared() *declaration { return d }

var errNoKey = errors.New("no key is selected; use keyed state only while handling a record or a timer")

// current returns the row of the selected key.
func (d *declaration) current() uint32 {
	if d.t.row == noRow {
		d.failWith(errNoKey)
	}
	return d.t.row
}

func (d *declaration) check(err error) {
	if err != nil {
		d.failWith(err)
	}
}

//go:noinline
func (d *declaration) failWith(err error) { d.t.fail(fmt.Errorf("state %q: %w", d.Name, err)) }

// Size returns the number of entries in memory, including expired ones that are not yet removed.
func (t *Table) Size() int { return t.size }
