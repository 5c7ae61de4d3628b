package state

import (
	"errors"
	"fmt"

	"github.com/weirstream/weir/state/entries"
)

// Store holds the entries that do not fit in a table. It is used on the task's goroutine.
//
// A read must see all that was saved up to the last Flush. It does not matter whether it also sees the images
// of later checkpoints, since the table keeps their changes in memory until the next Flush.
type Store interface {
	// Seek visits the entries of one state and key, starting at the encoded
	// [entries.Address] from, until visit returns false.
	Seek(from []byte, visit func(*entries.Entry) bool) error
	// SeekBack visits the entries whose keys start with owner, which is the prefix of one state and key, in falling
	// order until visit returns false. Unless last is nil, it leaves out the entries whose Sub is above last.
	SeekBack(owner, last []byte, visit func(*entries.Entry) bool) error
	// MayHave sets may[i] to false only if the store has no entry whose key starts with owners[i]. It reads no disk.
	MayHave(owners [][]byte, may []bool)
	// Timers visits the timers of from.State in order of time, group and key,
	// starting at those given, until visit returns false.
	Timers(at int64, from entries.Address, visit func(at int64, key entries.Address) bool) error
	// Borrow lends the table some more bytes of memory until the next Flush. It returns zero if there are none to spare.
	Borrow() int
	// Flush returns when the changes of image, and of all before it, are saved.
	Flush(image *Image) error
	// Scan visits all entries of a state.
	Scan(state string, visit func(*entries.Entry)) error
	// Tick reports a failure of background work.
	Tick() error
}

// cache is the part of a table that deals with a store.
//
// The table fetches a cell from the store when it is asked for one that it does not know. When the table is
// full, it saves its changes and starts again empty. So a hot key is fetched again after each spill, but no
// access has to keep track of which key to evict next.
type cache struct {
	store Store
	// cold says that the store may hold entries that the table does not.
	cold bool
	// bytes estimates the table's memory, and the table is full once that passes limit. The limit is what the table
	// owns, what it has borrowed, and the memory for the keys that the last spill carried over.
	bytes, limit, owned int
	// budget is the limit that the table can expect if all tables grow alike.
	budget int
	// The list elements with positions below coldPosition are in the store.
	coldPosition uint64
	// spills counts the times that the table was emptied.
	spills  int
	address []byte
	lookups lookups
}

// Attach makes an empty table a cache in front of store. The table owns some bytes, and can expect to have budget
// with what it borrows. If the store is empty, the table reads nothing from it until it first fills.
func (t *Table) Attach(store Store, owned, budget int, empty bool) {
	t.store, t.owned, t.budget, t.limit = store, owned, budget, owned
	if !empty {
		t.startCold()
	}
}

// makeRoom spills the table if it is full. Row numbers and cells that were found before the call may be invalid
// after it.
func (t *Table) makeRoom() {
	if t.bytes > t.limit {
		t.borrowOrSpill()
	}
}

func (t *Table) borrowOrSpill() {
	for t.bytes > t.limit {
		more := t.store.Borrow()
		if more == 0 {
			t.spill()
			return
		}
		t.limit += more
	}
}

// spill saves the table to its store and empties it. The resolved keys and the current key get new rows.
func (t *Table) spill() {
	t.check(t.store.Flush(t.Freeze()))
	old := t.rows.rowKeys
	t.startCold()
	for i, row := range t.run {
		t.run[i] = t.rows.of(old.appendKey(t.address[:0], row))
	}
	if t.row != noRow {
		t.row = t.rows.of(old.appendKey(t.address[:0], t.row))
	}
	t.limit += t.bytes
}

// startCold empties the table, and has it ask the store from now on.
func (t *Table) startCold() {
	t.rows.init(t)
	for _, c := range t.columns {
		c.reset()
		c.declared().dropTrials()
	}
	t.cold, t.coldPosition = true, t.position
	t.bytes, t.limit, t.size, t.sweeper = 0, t.owned, 0, sweeper{}
	t.spills++
}

// ErrStore marks a failure of a table's [Store]. The record that met it is not its cause.
var ErrStore = errors.New("state on disk")

// ofStore marks an error with [ErrStore]. It leaves nil alone.
func ofStore(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrStore, err)
}

func (t *Table) check(err error) {
	if err != nil {
		t.fail(ofStore(err))
	}
}

// seek visits the stored entries of the current key, from the given Sub on.
func (d *declaration) seek(from []byte, visit func(sub []byte, e *entries.Entry) bool) {
	t := d.t
	prefix := len(d.owner(t.row))
	t.address = append(t.address, from...)
	d.check(ofStore(t.store.Seek(t.address, func(e *entries.Entry) bool { return visit(e.Key[prefix:], e) })))
}

// seekBack visits the stored entries of the current key in falling order, from the Sub last or, if that is nil,
// from the end.
func (d *declaration) seekBack(last []byte, visit func(sub []byte, e *entries.Entry) bool) {
	owner := d.owner(d.t.row)
	d.check(ofStore(d.t.store.SeekBack(owner, last, func(e *entries.Entry) bool { return visit(e.Key[len(owner):], e) })))
}

// owner returns what the keys of a row's entries start with. It is valid until the next call.
func (d *declaration) owner(row uint32) []byte {
	d.t.address = d.appendOwner(d.t.address[:0], row)
	return d.t.address
}

func (d *declaration) appendOwner(dst []byte, row uint32) []byte {
	var short [16]byte
	rows := &d.t.rows
	return entries.AppendGroupAndKey(append(dst, d.prefix...), rows.group(row), rows.appendKey(short[:0], row))
}

// A read of a list or map takes at most this much from the store at a time.
const (
	chunkEntries = 128
	chunkBytes   = 64 << 10
)
