package state

import (
	"iter"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
)

// Map holds a sorted map for each key. Its methods act on the current key.
// Any TTL applies to each entry alone.
type Map[MK comparable, T any] struct {
	flat    *maps[T]
	encoded *maps[packed]
	coder   opener[T]
	state   *declaration
	key     *codec.Key[MK]
	buf     []byte
	// plain says that keys are integers and values flat, with no TTL.
	plain bool
	// lent is what Update lends to a change that is not made in place.
	lent T
}

// NewMap declares a map state.
func NewMap[MK comparable, T any](t *Table, key *codec.Key[MK], s Spec[T]) *Map[MK, T] {
	m, d := &Map[MK, T]{key: key}, s.declare(t, weirpb.State_MAP)
	d.MapKeySchema = key.Schema().String()
	_, integer := key.Word(*new(MK))
	if s.flat() {
		m.flat = newMaps(d, flatForm(s.Codec), integer)
		m.state, m.plain = m.flat.declared(), integer && d.ttl == 0
		return m
	}
	m.encoded = newMaps(d, packedForm, integer)
	m.state = m.encoded.declared()
	m.coder = newOpener(s.Codec, m.state, m.encoded.locate)
	return m
}

// Get returns a copy of the value under key, and whether there is one.
func (m *Map[MK, T]) Get(key MK) (value T, ok bool) {
	if word, _ := m.key.Word(key); m.plain {
		return m.flat.getSmall(word)
	}
	if m.flat != nil {
		return m.flat.get(m.encode(key))
	}
	if p, ok := m.encoded.get(m.encode(key)); ok {
		return m.unpack(p), true
	}
	return value, false
}

// Set stores a copy of value under key, without reading or saving the other entries again.
func (m *Map[MK, T]) Set(key MK, value T) {
	if word, _ := m.key.Word(key); m.plain {
		m.flat.setSmall(word, value)
	} else if m.flat != nil {
		m.flat.set(m.encode(key), value)
	} else {
		m.encoded.set(m.encode(key), packed{bytes: m.coder.encode(value)})
	}
}

// Delete removes the entry under key, if there is one.
func (m *Map[MK, T]) Delete(key MK) {
	if word, _ := m.key.Word(key); m.plain {
		m.flat.deleteSmall(word)
	} else if m.flat != nil {
		m.flat.delete(m.encode(key))
	} else {
		m.encoded.delete(m.encode(key))
	}
}

// Replace deletes the entry under old, and then stores value under key.
func (m *Map[MK, T]) Replace(old, key MK, value T) {
	from, _ := m.key.Word(old)
	if to, _ := m.key.Word(key); m.plain && m.flat.replaceSmall(from, to, value) {
		return
	}
	if old != key {
		m.Delete(old)
	}
	m.Set(key, value)
}

// Clear removes all entries.
func (m *Map[MK, T]) Clear() {
	if m.flat != nil {
		m.flat.clear()
	} else {
		m.encoded.clear()
	}
}

// All yields copies of the entries in rising order of key. The loop may change
// the map: each step yields the entry that then follows the one before.
func (m *Map[MK, T]) All() iter.Seq2[MK, T] {
	return func(yield func(MK, T) bool) {
		if m.plain {
			m.eachSmall(0, yield)
		} else {
			m.each(course{}, true, yield)
		}
	}
}

// From is like [Map.All], but starts at the first key that is not below first.
func (m *Map[MK, T]) From(first MK) iter.Seq2[MK, T] {
	return func(yield func(MK, T) bool) {
		if word, _ := m.key.Word(first); m.plain {
			m.eachSmall(word, yield)
		} else {
			m.each(m.from(first), true, yield)
		}
	}
}

// Ceiling returns the first entry that [Map.From] would yield, and whether there is one.
func (m *Map[MK, T]) Ceiling(first MK) (key MK, value T, ok bool) {
	if word, _ := m.key.Word(first); m.plain {
		if c := m.flat.small(); c != nil {
			items := c.val.items
			if i := position(items, word); i < len(items) {
				return m.key.FromWord(items[i].word), items[i].val, true
			}
			return key, value, false
		}
	}
	return m.first(m.from(first))
}

// Keys yields the keys that [Map.All] would, and decodes no value.
func (m *Map[MK, T]) Keys() iter.Seq[MK] {
	return func(yield func(MK) bool) {
		visit := func(key MK, _ T) bool { return yield(key) }
		if m.plain {
			m.eachSmall(0, visit)
		} else {
			m.each(course{}, false, visit)
		}
	}
}

// Backward is like [Map.All], in falling order of key.
func (m *Map[MK, T]) Backward() iter.Seq2[MK, T] {
	return func(yield func(MK, T) bool) { m.each(course{backward: true, fromEnd: true}, true, yield) }
}

// Last returns the entry with the highest key, and whether there is one.
func (m *Map[MK, T]) Last() (key MK, value T, ok bool) {
	return m.first(course{backward: true, fromEnd: true})
}

// Floor returns the last entry whose key is not above last, and whether there is one.
func (m *Map[MK, T]) Floor(last MK) (key MK, value T, ok bool) {
	return m.first(course{key: m.encode(last).clone(), backward: true})
}

// Len returns the number of entries.
func (m *Map[MK, T]) Len() int {
	if m.flat != nil {
		return m.flat.len()
	}
	return m.encoded.len()
}

// DeleteRange removes the entries whose keys are at least first and below end.
func (m *Map[MK, T]) DeleteRange(first, end MK) {
	from := m.encode(first).clone()
	if m.flat != nil {
		m.flat.deleteRange(from, m.encode(end))
	} else {
		m.encoded.deleteRange(from, m.encode(end))
	}
}

// Update has change alter the value under key, which starts as the zero value if there is none.
func (m *Map[MK, T]) Update(key MK, change func(*T)) {
	if !m.coder.inPlace {
		m.lent, _ = m.Get(key)
		change(&m.lent)
		m.Set(key, m.lent)
		return
	}
	k := m.encode(key)
	old, _ := m.encoded.get(k)
	changed := m.coder.update(old, change)
	m.encoded.set(k, changed)
	m.coder.stored(changed.open, k)
}

func (m *Map[MK, T]) unpack(p packed) T {
	if p.open != nil {
		return m.coder.copyOf(p.open)
	}
	return m.coder.decodeImmutable(p.bytes)
}

func (m *Map[MK, T]) from(first MK) course { return course{key: m.encode(first).clone()} }

// first returns the first entry of a walk.
func (m *Map[MK, T]) first(c course) (key MK, value T, ok bool) {
	m.each(c, true, func(k MK, v T) bool {
		key, value, ok = k, v, true
		return false
	})
	return key, value, ok
}

// each yields the entries of a walk. It decodes their values only if withValues is set.
func (m *Map[MK, T]) each(c course, withValues bool, yield func(MK, T) bool) {
	if m.flat != nil {
		for w := (walk[T]{course: c}); m.flat.step(&w); {
			if !yield(m.decode(w.key), w.val) {
				return
			}
		}
		return
	}
	for w := (walk[packed]{course: c}); m.encoded.step(&w); {
		var value T
		if withValues {
			value = m.unpack(w.val)
		}
		if !yield(m.decode(w.key), value) {
			return
		}
	}
}

// encode returns a key that is valid until the next use of the map.
func (m *Map[MK, T]) encode(key MK) mapKey {
	if word, integer := m.key.Word(key); integer {
		return mapKey{word: word}
	}
	m.buf = m.key.Append(m.buf[:0], key)
	if len(m.buf) > MaxKeyBytes {
		m.state.failWith(keyTooLong(m.buf))
	}
	return textKey(m.buf)
}

func (m *Map[MK, T]) decode(k mapKey) MK {
	if k.text == nil {
		return m.key.FromWord(k.word)
	}
	key, err := m.key.Decode(k.text)
	m.state.check(err)
	return key
}
