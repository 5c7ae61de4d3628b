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

// Table holds the keyed state of a range of key groups.
type Table struct {
	row   uint32 // of the selected key
	epoch stamp
	run   []uint32 // the rows of the resolved keys

	rows      rows
	columns   []column
	keySchema *codec.Schema
	groups    keygroup.Range
	fail      func(error)

	// position rises by one for each list element, so no list has a higher one. It was frozenPosition when the epoch began.
	position, frozenPosition uint64
	// images counts those still in use. With none, pages can change in place.
	images atomic.Int32
	// size counts entries, including those that have expired and await the sweep.
	size int

	times
	sweeper
	cache

	// touched takes the results of loads whose purpose is to fill the processor's cache.
	touched uint64
}

// NewTable returns an empty table. It calls fail, which must not return, when state cannot be read or written.
func NewTable(groups keygroup.Range, clock *Clock, fail func(error)) *Table {
	t := &Table{row: noRow, epoch: firstEpoch, groups: groups, fail: fail}
	t.times = times{clock: clock, wall: math.MinInt64, highestRestored: math.MinInt64}
	t.limit = math.MaxInt
	t.rows.init(t)
	return t
}

// Groups returns the key groups that the table holds.
func (t *Table) Groups() keygroup.Range { return t.groups }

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
	// grow adds blank pages until there are n, and reset drops all.
	grow(n int)
	reset()
	// touch reads from the cells of rows, so that their cache misses overlap.
	touch(rows []uint32) uint64
	// restore adds an entry that is already saved. Those of one row come in order.
	restore(row uint32, sub []byte, e *entries.Entry) error
	// expire removes the expired entries of a page, and returns how many it looked at.
	expire(page int) int
	lastWrite(page int) stamp
	// markBusy marks the rows of a page that hold something, or a removal not yet frozen.
	markBusy(page int, busy *[pageRows]bool)
	freeze() frozenColumn
}

// A declaration is what all kinds of column have in common.
type declaration struct {
	*weirpb.State
	t         *Table
	ttl       int64
	prefix    []byte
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
