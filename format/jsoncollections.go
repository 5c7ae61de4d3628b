package format

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"
)

// The functions here are the read functions of plans for slices, arrays and maps.

// sliceHeader is how Go lays out a slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// slicePlan makes the slices of one type. Elements are read in place, into an
// array whose size is guessed from the slices before.
type slicePlan struct {
	elemSize uintptr
	guess    int
	// holder is a slice variable, through which package reflect allocates arrays. It is nil between calls.
	holder reflect.Value
	held   *sliceHeader
	empty  sliceHeader
}

// spareBytes is how much unused room a slice may keep, if that is more than it uses.
const spareBytes = 256

func newSlicePlan(t reflect.Type) slicePlan {
	holder := reflect.New(t)
	return slicePlan{
		elemSize: t.Elem().Size(), guess: 1, holder: holder.Elem(), held: (*sliceHeader)(holder.UnsafePointer()),
		empty: sliceHeader{data: reflect.MakeSlice(t, 0, 0).UnsafePointer()},
	}
}

// moved returns a copy of s in a new array, with room for at least so many more elements.
func (pl *slicePlan) moved(s sliceHeader, more int) sliceHeader {
	*pl.held = sliceHeader{s.data, s.len, s.len}
	pl.holder.Grow(more)
	s, *pl.held = *pl.held, sliceHeader{}
	return s
}

// fitted learns from a complete slice, and moves it to a smaller array if most of its own is unused.
func (pl *slicePlan) fitted(s sliceHeader) sliceHeader {
	if uintptr(pl.guess)*pl.elemSize > spareBytes {
		pl.guess = s.len
	} else {
		pl.guess = max(pl.guess, s.len)
	}
	if spare := s.cap - s.len; spare > 2*s.len && uintptr(spare)*pl.elemSize > spareBytes {
		return pl.moved(s, 1)
	}
	return s
}

func readSlice(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if c := byteAt(b, i); c == '"' && pl.elem.typ.Kind() == reflect.Uint8 {
		return readBase64(d, p, b, i)
	} else if c != '[' {
		return readOther(d, pl, p, b, i)
	}
	if !d.enter() {
		return failed
	}
	s, elem := pl.slice.empty, pl.elem
	i, more := firstItem(b, i, ']')
	if more {
		// A guess is used once, so that slices which nest do not each take a large array.
		s = pl.slice.moved(s, pl.slice.guess)
		if uintptr(pl.slice.guess)*pl.slice.elemSize > spareBytes {
			pl.slice.guess = 1
		}
	}
	for more {
		if s.len == s.cap {
			s = pl.slice.moved(s, s.len)
		}
		end := elem.read(d, elem, unsafe.Add(s.data, uintptr(s.len)*pl.slice.elemSize), b, i)
		if d.faultSince(i) {
			d.fault.within(indexStep(s.len))
		}
		s.len++
		i, more = nextItem(b, end, ']')
	}
	if s.len > 0 {
		s = pl.slice.fitted(s)
	}
	*(*sliceHeader)(p) = s
	d.depth--
	return i
}

func indexStep(index int) string { return "[" + strconv.Itoa(index) + "]" }

func readBase64(d *jsonDecoder, p unsafe.Pointer, b []byte, i int) int {
	text, end := d.text(b, i)
	decoded, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		d.blame(i, fmt.Errorf("is not base64: %w", err))
	}
	*(*[]byte)(p) = decoded
	return end
}

var errArrayLength = errors.New("has more elements than the Go array has room for: make the field a slice")

func readArray(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, start int) int {
	if byteAt(b, start) != '[' {
		return readOther(d, pl, p, b, start)
	}
	if !d.enter() {
		return failed
	}
	length, size := pl.typ.Len(), pl.elem.typ.Size()
	i, more := firstItem(b, start, ']')
	for n := 0; more; n++ {
		var end int
		if n < length {
			end = pl.elem.read(d, pl.elem, unsafe.Add(p, uintptr(n)*size), b, i)
		} else {
			d.blame(start, errArrayLength)
			end = valueEnd(b, i, d.depth)
		}
		if d.faultSince(i) {
			d.fault.within(indexStep(n))
		}
		i, more = nextItem(b, end, ']')
	}
	d.depth--
	return i
}

// mapEntry is a pair of variables that a map's entries are read into.
type mapEntry struct {
	key, value     reflect.Value
	keyAt, valueAt unsafe.Pointer
}

// takeEntry returns zero variables. The caller puts them back in pl.spare.
func (pl *plan) takeEntry() *mapEntry {
	entry := pl.spare
	pl.spare = nil
	if entry == nil {
		key, value := reflect.New(pl.typ.Key()), reflect.New(pl.typ.Elem())
		entry = &mapEntry{key.Elem(), value.Elem(), key.UnsafePointer(), value.UnsafePointer()}
	}
	return entry
}

// readEntries reads the object at b[i] into entry, one member at a time, and calls store for each.
func (d *jsonDecoder) readEntries(pl *plan, entry *mapEntry, b []byte, i int, store func()) int {
	if !d.enter() {
		return failed
	}
	i, more := firstItem(b, i, '}')
	for more {
		if byteAt(b, i) != '"' {
			return failed
		}
		nameEnd := pl.key.read(d, pl.key, entry.keyAt, b, i)
		start := colonEnd(b, nameEnd)
		if start == failed {
			return failed
		}
		end := pl.elem.read(d, pl.elem, entry.valueAt, b, start)
		if d.faultSince(start) {
			d.fault.within("." + string(b[i+1:nameEnd-1]))
		}
		store()
		i, more = nextItem(b, end, '}')
	}
	d.depth--
	return i
}

func readMap(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if byteAt(b, i) != '{' {
		return readOther(d, pl, p, b, i)
	}
	m, entry := reflect.MakeMap(pl.typ), pl.takeEntry()
	end := d.readEntries(pl, entry, b, i, func() {
		m.SetMapIndex(entry.key, entry.value)
		entry.key.SetZero()
		entry.value.SetZero()
	})
	*(*unsafe.Pointer)(p) = m.UnsafePointer()
	if end != failed {
		pl.spare = entry
	}
	return end
}

// readMapOf is readMap for a map[string]V, without the cost of package reflect.
func readMapOf[V any](d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if byteAt(b, i) != '{' {
		return readOther(d, pl, p, b, i)
	}
	m, entry := make(map[string]V, pl.entries), pl.takeEntry()
	pl.entries = 0
	end := d.readEntries(pl, entry, b, i, func() {
		var zero V
		value := (*V)(entry.valueAt)
		m[*(*string)(entry.keyAt)], *value = *value, zero
	})
	*(*map[string]V)(p) = m
	pl.spare, pl.entries = entry, min(len(m), maxMapGuess)
	return end
}

// maxMapGuess bounds the room that a map is given because the last one needed it.
const maxMapGuess = 56
