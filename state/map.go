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
	encoded *maps[[]byte]
	coder   coder[T]
	state   *declaration
	key     *codec.Key[MK]
	buf     []byte
	// plain says that keys are integers and values flat, with no TTL.
	plain bool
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
	m.encoded = newMaps(d, encodedForm, integer)
	m.state = m.encoded.declared()
	m.coder = coder[T]{codec: s.Codec, state: m.state}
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
	if encoded, ok := m.encoded.get(m.encode(key)); ok {
		return m.coder.decode(encoded), true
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
		m.encoded.set(m.encode(key), m.coder.encode(value))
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
			m.each(mapKey{}, false, yield)
		}
	}
}

// From is like [Map.All], but starts at the first key that is not below first.
func (m *Map[MK, T]) From(first MK) iter.Seq2[MK, T] {
	return func(yield func(MK, T) bool) {
		if word, _ := m.key.Word(first); m.plain {
			m.eachSmall(word, yield)
		} else {
			m.each(m.encode(first).clone(), false, yield)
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
	return m.ceiling(m.encode(first).clone())
}

func (m *Map[MK, T]) ceiling(first mapKey) (key MK, value T, ok bool) {
	m.each(first, false, func(k MK, v T) bool {
		key, value, ok = k, v, true
		return false
	})
	return key, value, ok
}

// each yields the entries from first on, or after it if past is set.
func (m *Map[MK, T]) each(first mapKey, past bool, yield func(MK, T) bool) {
	if m.flat != nil {
		for w := (walk[T]{key: first, begun: past}); m.flat.step(&w); {
			if !yield(m.decode(w.key), w.val) {
				return
			}
		}
		return
	}
	for w := (walk[[]byte]{key: first, begun: past}); m.encoded.step(&w); {
		if !yield(m.decode(w.key), m.coder.decode(w.val)) {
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
