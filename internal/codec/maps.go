package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

var errRepeatedKey = errors.New("a map has the same key twice")

// An entry is where a map's key and value lie in a buffer.
type entry struct{ start, keyEnd, end int }

func (s *shape) encodeMap(dst []byte, p unsafe.Pointer, depth int) (_ []byte, err error) {
	m := s.valueAt(p)
	key, value := reflect.New(s.Key.typ), reflect.New(s.Elem.typ)
	entries := make([]entry, 0, m.Len())
	dst = appendCount(dst, m.Len())
	for it := m.MapRange(); it.Next(); {
		key.Elem().SetIterKey(it)
		value.Elem().SetIterValue(it)
		start := len(dst)
		dst, err = s.Key.encode(dst, key.UnsafePointer(), depth)
		if err != nil {
			return nil, err
		}
		keyEnd := len(dst)
		if s.checkKeys && !s.Key.decodesTo(dst[start:], key.Elem()) {
			return nil, fmt.Errorf("a key of a %s would not be found again once stored; "+
				"avoid NaN, and call UTC on times", s.typ)
		}
		dst, err = s.Elem.encode(dst, value.UnsafePointer(), depth)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{start, keyEnd, len(dst)})
	}
	return sortEntries(dst, entries)
}

func (s *shape) decodesTo(src []byte, want reflect.Value) bool {
	r, got := newReader(src), reflect.New(s.typ)
	s.decode(&r, got.UnsafePointer())
	return r.finish() == nil && got.Elem().Equal(want)
}

// sortEntries puts the entries, which fill the end of buf, in order of their keys' bytes.
func sortEntries(buf []byte, entries []entry) ([]byte, error) {
	if len(entries) < 2 {
		return buf, nil
	}
	start, end := entries[0].start, len(buf)
	compare := func(a, b entry) int { return bytes.Compare(buf[a.start:a.keyEnd], buf[b.start:b.keyEnd]) }
	slices.SortFunc(entries, compare)
	for i, e := range entries {
		if i > 0 && compare(entries[i-1], e) == 0 {
			return nil, errRepeatedKey
		}
		buf = append(buf, buf[e.start:e.end]...)
	}
	return append(buf[:start], buf[end:]...), nil
}

func (s *shape) decodeMap(r *reader, p unsafe.Pointer, n int) {
	m := reflect.MakeMapWithSize(s.typ, n)
	s.valueAt(p).Set(m)
	key, value := reflect.New(s.Key.typ), reflect.New(s.Elem.typ)
	for i := 0; i < n && r.err == nil; i++ {
		key.Elem().SetZero()
		value.Elem().SetZero()
		s.Key.decode(r, key.UnsafePointer())
		s.Elem.decode(r, value.UnsafePointer())
		m.SetMapIndex(key.Elem(), value.Elem())
	}
	if m.Len() != n {
		r.fail(errRepeatedKey)
	}
}
