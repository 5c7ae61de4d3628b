package codec

import (
	"reflect"
	"slices"
	"unsafe"
)

// slabBytes is the most that the short slices of a batch take from one allocation.
const slabBytes = 4 << 10

// A slab is an array of elements, from which a batch cuts its slices of one shape.
type slab struct {
	shape        *shape
	start        unsafe.Pointer
	used, length int
}

// makeSlice sets the slice at p, of shape s, to n zero elements. It has no room to grow into its neighbour.
func (r *reader) makeSlice(s *shape, p unsafe.Pointer, n int) {
	slice, size := (*sliceHeader)(p), s.Elem.size
	if !r.batch || size == 0 || uintptr(n) > slabBytes/4/size {
		s.valueAt(p).Grow(n)
		slice.len = n
		return
	}
	from := r.slabOf(s)
	if from.used+n > from.length {
		// The input that is left limits how many elements can still come.
		length := max(n, min(int(slabBytes/size), r.left()/s.Elem.least))
		*from = slab{shape: s, start: reflect.MakeSlice(s.typ, length, length).UnsafePointer(), length: length}
	}
	*slice = sliceHeader{data: unsafe.Add(from.start, uintptr(from.used)*size), len: n, cap: n}
	from.used += n
}

func (r *reader) slabOf(s *shape) *slab {
	i := slices.IndexFunc(r.slabs, func(b slab) bool { return b.shape == s })
	if i < 0 {
		i, r.slabs = len(r.slabs), append(r.slabs, slab{shape: s})
	}
	return &r.slabs[i]
}
