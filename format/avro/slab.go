package avro

import (
	"reflect"
	"unsafe"
)

// slabBytes is the size of a slab's arrays. A slice that a job keeps holds one of them in memory.
const slabBytes = 512

// A slab cuts the short slices of several records from one array, which spares an allocation for each.
type slab struct {
	// array is the type of the arrays, and size that of one element.
	array reflect.Type
	size  uintptr
	// start is the latest array, of which used elements have been given out.
	start        unsafe.Pointer
	used, length int
}

func newSlab(element reflect.Type) *slab {
	length := max(slabBytes/max(int(element.Size()), 1), 1)
	return &slab{array: reflect.ArrayOf(length, element), size: element.Size(), used: length, length: length}
}

// cut returns the first of n zero elements. n is from 1 to the slab's length.
func (s *slab) cut(n int) unsafe.Pointer {
	if s.used+n > s.length {
		s.start, s.used = reflect.New(s.array).UnsafePointer(), 0
	}
	s.used += n
	return unsafe.Add(s.start, uintptr(s.used-n)*s.size)
}

// mayShare reports whether the slice that is being read may come from a slab. A slice that a job keeps holds its neighbours
// in memory, with all that they refer to. So they must be from small messages, and must not lead on to the slab's next array,
// as the nested slices of a recursive type would.
func (d *decoder) mayShare() bool { return len(d.message) <= smallMessage && d.depth <= 1 }
