package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

// Peeked is a value, a list's element or a map's entry, in its stored encoding.
type Peeked struct {
	MapKey, Value []byte
	Expires       int64
}

// Peek visits what a value, list or map holds for an encoded key, in order, until visit returns false. The bytes
// that visit gets are valid only during its call.
//
// Unlike a handle, Peek changes nothing: it adds no row, and does not bring what it reads from the store into the
// table. Its errors are its caller's alone, and do not fail the task.
func (t *Table) Peek(state string, key []byte, visit func(Peeked) bool) error {
	c, ok := t.column(state).(interface{ peek(*peek) })
	if !ok {
		return fmt.Errorf("no value, list or map is named %q", state)
	}
	p := &peek{declaration: t.column(state).declared(), key: key, group: keygroup.Of(key), now: math.MinInt64, visit: visit}
	switch {
	case !t.groups.Contains(p.group):
		return fmt.Errorf("key %s belongs to another subtask", t.showKey(key))
	case len(key) > MaxKeyBytes:
		return nil
	case p.TtlByEventTime:
		p.now = min(max(t.clock.Watermark, entries.WatermarkOf(t.restored, p.group)), entries.Never-1)
	case p.ttl != 0:
		p.now = t.WallTime()
	}
	p.row = t.rows.existing(key)
	c.peek(p)
	return p.err
}

// existing returns the row of key, or noRow.
func (r *rows) existing(key []byte) uint32 {
	id := r.identify(key)
	for i := r.probe(id, r.home(id)); r.slots[i].tag != 0; i = r.probe(id, i+1) {
		if row := r.slots[i].ref; !id.long() || bytes.Equal(r.longKey(row), key) {
			return row
		}
	}
	return noRow
}

// A peek is one call of [Table.Peek].
type peek struct {
	*declaration
	key   []byte
	group uint16
	row   uint32
	// now is the time up to which entries have expired.
	now   int64
	visit func(Peeked) bool

	// stopped says that visit wants no more, or that err is set.
	stopped bool
	err     error
	buf     []byte
}

// cellOf returns the key's cell. A key with no row has the zero cell.
func cellOf[V any](p *peek, column *cells[V]) cell[V] {
	if p.row == noRow {
		return cell[V]{}
	}
	return *column.at(p.row)
}

func (p *peek) yield(entry Peeked) {
	if !p.stopped && entry.Expires > p.now {
		p.stopped = !p.visit(entry)
	}
}

func (p *peek) fail(err error) {
	if err != nil {
		p.stopped, p.err = true, fmt.Errorf("state %q: %w", p.Name, err)
	}
}

// yieldFromMemory encodes an entry of the table for a peek.
func (f *form[C]) yieldFromMemory(p *peek, mapKey []byte, value *C, expires int64) {
	var err error
	p.buf, err = f.encode(p.buf[:0], value)
	p.fail(err)
	p.yield(Peeked{mapKey, p.buf, expires})
}

// eachStored visits the key's entries in the store, until the peek stops.
func (p *peek) eachStored(visit func(sub []byte, e *entries.Entry)) {
	address := entries.AppendGroupAndKey(bytes.Clone(p.prefix), p.group, p.key)
	p.fail(p.t.store.Seek(address, func(e *entries.Entry) bool {
		visit(e.Key[len(address):], e)
		return !p.stopped
	}))
}

func (v *values[C]) peek(p *peek) {
	switch c := cellOf(p, &v.cells); {
	case !v.t.knows(c.stamp):
		p.eachStored(func(_ []byte, e *entries.Entry) { p.yield(Peeked{nil, e.Value, e.Expires}) })
	case c.stamp&present == 0:
	case v.ttl == 0:
		v.yieldFromMemory(p, nil, &c.val, entries.Never)
	default:
		v.yieldFromMemory(p, nil, &c.val, *v.expires.at(p.row))
	}
}

func (l *lists[C]) peek(p *peek) {
	c := cellOf(p, &l.cells)
	if !l.t.knows(c.stamp) {
		p.eachStored(func(position []byte, e *entries.Entry) {
			// A checkpoint may have saved later elements too, but the cell still has those.
			if len(position) == 8 && binary.BigEndian.Uint64(position) < l.t.coldPosition {
				p.yield(Peeked{nil, e.Value, e.Expires})
			}
		})
	}
	for i := 0; i < len(c.val.items) && !p.stopped; i++ {
		l.yieldFromMemory(p, nil, &c.val.items[i], c.val.expiry(i))
	}
}

// peek merges the entries in the store with those in memory, and of two with the same key takes the one in memory.
func (m *maps[C]) peek(p *peek) {
	c := cellOf(p, &m.cells)
	var first mapKey
	if !m.integerKeys {
		first = textKey(nil)
	}
	leaf, i := c.val.seek(first, false)
	yieldNext := func() {
		k := leaf.key(i)
		m.yieldFromMemory(p, k.append(nil), &leaf.items[i].val, leaf.expiry(i))
		leaf, i = c.val.seek(k, true)
	}
	if !m.t.knows(c.stamp) || c.stamp&partial != 0 {
		p.eachStored(func(sub []byte, e *entries.Entry) {
			k, err := m.storedKey(sub)
			p.fail(err)
			for leaf != nil && !p.stopped && leaf.key(i).compare(k) < 0 {
				yieldNext()
			}
			if leaf == nil || leaf.key(i).compare(k) != 0 {
				p.yield(Peeked{sub, e.Value, e.Expires})
			}
		})
	}
	for leaf != nil && !p.stopped {
		yieldNext()
	}
}
