package state

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// Value holds one value for each key. Its methods act on the current key.
type Value[T any] struct {
	flat    values[T] // has no pages if the values are encoded
	encoded *values[packed]
	coder   opener[T]
	// lent is what Update lends to a change that is not made in place.
	lent T
}

// NewValue declares a value state.
func NewValue[T any](t *Table, s Spec[T]) *Value[T] {
	v, d := &Value[T]{}, s.declare(t, weirpb.State_VALUE)
	if s.flat() {
		v.flat = newValues(d, flatForm(s.Codec))
		t.declare(&v.flat)
		return v
	}
	v.flat.t, v.encoded = t, new(newValues(d, packedForm))
	v.coder = newOpener(s.Codec, v.encoded.declared(), func(row uint32, _ mapKey) *packed { return &v.encoded.own(row).val })
	t.declare(v.encoded)
	return v
}

// Get returns a copy of the value, and whether there is one. Changing the copy does not change the state.
func (v *Value[T]) Get() (T, bool) {
	if row := v.flat.t.row; int(row/pageRows) < len(v.flat.pages) && v.flat.ttl == 0 {
		if c := v.flat.at(row); c.stamp&present != 0 {
			return c.val, true
		}
	}
	return v.get()
}

func (v *Value[T]) get() (value T, ok bool) {
	if v.encoded == nil {
		return v.flat.get()
	}
	switch p, ok := v.encoded.get(); {
	case !ok:
		return value, false
	case p.open != nil:
		return v.coder.copyOf(p.open), true
	default:
		return v.coder.decode(p.bytes), true
	}
}

// Set stores a copy of value. Any TTL starts again.
func (v *Value[T]) Set(value T) {
	t := v.flat.t
	if row, pages := t.row, v.flat.pages; int(row/pageRows) < len(pages) && v.flat.ttl == 0 {
		if c := v.flat.at(row); pages[row/pageRows].epoch == t.epoch && c.stamp&present != 0 {
			c.val, c.stamp = value, max(c.stamp, t.epoch|present|known)
			return
		}
	}
	v.set(value)
}

func (v *Value[T]) set(value T) {
	if v.encoded == nil {
		v.flat.set(value)
	} else {
		v.encoded.set(packed{bytes: v.coder.encodeOver(v.encoded.unshared().bytes, value)})
	}
}

// Update has change alter the value, which starts as the zero value if there is none.
func (v *Value[T]) Update(change func(*T)) {
	if !v.coder.inPlace {
		v.lent, _ = v.Get()
		change(&v.lent)
		v.Set(v.lent)
		return
	}
	old, _ := v.encoded.get()
	changed := v.coder.update(old, change)
	v.encoded.set(changed)
	v.coder.stored(changed.open, mapKey{})
}

// Clear removes the value.
func (v *Value[T]) Clear() {
	if v.encoded == nil {
		v.flat.clear(v.flat.current())
	} else {
		v.encoded.clear(v.encoded.current())
	}
}

// values is the column of a value state.
type values[C any] struct {
	cells[C]
	declaration
	form[C]
	expires paged[int64] // has no pages if there is no TTL
}

func newValues[C any](d declaration, f form[C]) values[C] {
	return values[C]{newCells[C](d.t), d, f, paged[int64]{table: d.t}}
}

func (v *values[C]) get() (value C, ok bool) {
	if !v.t.knows(v.at(v.current()).stamp) {
		v.fetch()
	}
	row := v.t.row
	if c := v.at(row); c.stamp&present != 0 && (v.ttl == 0 || *v.expires.at(row) > v.now(row)) {
		return c.val, true
	}
	return value, false
}

// fetch reads the current key's cell from the store.
func (v *values[C]) fetch() {
	v.t.makeRoom()
	v.demand()
	v.load()
}

func (v *values[C]) load() {
	v.own(v.t.row).stamp = known
	v.seek(nil, func(_ []byte, e *entries.Entry) bool {
		v.check(v.restore(v.t.row, nil, e))
		return false
	})
}

// unshared returns the current key's value if no image refers to it, so that its memory
// may be written over. Otherwise it returns the zero value. A call of set must follow.
func (v *values[C]) unshared() (value C) {
	t := v.t
	t.makeRoom() // Otherwise set might save the cell after its memory has changed.
	if c := v.at(v.current()); c.stamp >= t.epoch || !t.shared() {
		return c.val
	}
	return value
}

func (v *values[C]) set(value C) {
	t := v.t
	t.makeRoom()
	c := v.own(v.current())
	if c.stamp&present == 0 {
		t.size++
	}
	t.bytes -= v.weigh(&c.val)
	c.val, c.stamp = value, t.changed(c.stamp)|present|known
	t.bytes += v.weigh(&c.val)
	if v.ttl != 0 {
		*v.expires.own(t.row) = v.expiry()
	}
}

func (v *values[C]) clear(row uint32) {
	t := v.t
	if s := v.at(row).stamp; s&present != 0 {
		t.size--
	} else if t.knows(s) {
		return
	}
	c := v.own(row)
	t.bytes -= v.weigh(&c.val)
	*c = cell[C]{stamp: emptied(t.changed(c.stamp))}
}

func (v *values[C]) restore(row uint32, _ []byte, e *entries.Entry) error {
	c := v.own(row)
	c.stamp = present | known
	if v.ttl != 0 {
		*v.expires.own(row) = e.Expires
	}
	err := v.decode(e.Value, &c.val)
	v.t.size++
	v.t.bytes += v.weigh(&c.val)
	return err
}

func (v *values[C]) grow(n int) {
	v.cells.grow(n)
	if v.ttl != 0 {
		v.expires.grow(n)
	}
}

func (v *values[C]) reset() {
	v.cells.reset()
	v.expires.reset()
}

func (v *values[C]) touch(rows []uint32) uint64 {
	sum := v.cells.touch(rows)
	if v.touchOutside != nil {
		for _, row := range rows {
			sum += v.touchOutside(&v.at(row).val)
		}
	}
	if v.ttl != 0 {
		for _, row := range rows {
			sum += uint64(*v.expires.at(row))
		}
	}
	return sum
}

func (v *values[C]) expire(page int) int {
	for row := range v.presentRows(page) {
		if *v.expires.at(row) <= v.now(row) {
			v.clear(row)
		}
	}
	return 0
}

func (v *values[C]) freeze() frozenColumn {
	expires := v.expires.frozen()
	frozen := freezeCells(&v.cells, v.touchOutside, func(w *imageWriter, row uint32, c *cell[C]) {
		switch {
		case c.stamp&present == 0:
			w.remove(entries.Delete, nil)
		case v.ttl == 0:
			v.put(w, nil, &c.val, entries.Never)
		default:
			v.put(w, nil, &c.val, *expires.at(row))
		}
	})
	if v.ttl != 0 {
		frozen.expires = &expires
	}
	return frozen
}
