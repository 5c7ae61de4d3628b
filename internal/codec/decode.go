package codec

import (
	"reflect"
	"time"
	"unsafe"
)

// decode reads a value into the memory at p, which holds the zero value.
func (s *shape) decode(r *reader, p unsafe.Pointer) {
	switch s.Kind {
	case kindBool:
		*(*bool)(p) = r.bool()
	case kindInt64:
		*(*int64)(p) = r.varint()
	case kindUint64:
		*(*uint64)(p) = r.uvarint()
	case kindInt8, kindInt16, kindInt32:
		storeInteger(p, s.Kind, uint64(r.int(s.Kind)))
	case kindUint8, kindUint16, kindUint32:
		storeInteger(p, s.Kind, r.uint(s.Kind))
	case kindFloat32:
		*(*float32)(p) = r.float32()
	case kindFloat64:
		*(*float64)(p) = r.float64()
	case kindComplex64:
		*(*complex64)(p) = complex(r.float32(), r.float32())
	case kindComplex128:
		*(*complex128)(p) = complex(r.float64(), r.float64())
	case kindString:
		*(*string)(p) = r.string()
	case kindTime:
		*(*time.Time)(p) = r.time()
	case kindBinary:
		s.decodeBinary(r, p)
	case kindProto:
		s.decodeProto(r, p)
	case kindStruct:
		s.decodeStruct(r, p)
	case kindArray:
		if s.hollow() {
			r.upTo(0)
		}
		s.Elem.decodeRun(r, p, s.Len)
	case kindPointer, kindSlice, kindMap:
		s.decodeIndirect(r, p)
	case kindCycle:
		s.target.decode(r, p)
	}
}

// decodeStruct reads short strings and small numbers by itself, with its position in a register.
func (s *shape) decodeStruct(r *reader, p unsafe.Pointer) {
	if len(s.members) == 0 {
		r.upTo(0)
	}
	src, pos := r.src, r.pos
	for _, m := range s.members {
		at := unsafe.Add(p, m.offset)
		if pos < len(src) && src[pos] < 0x80 {
			first := int(src[pos])
			if end := pos + 1 + first; m.kind == kindString && end <= len(r.shared) {
				*(*string)(at), pos = r.shared[pos+1:end], end
				continue
			} else if m.kind == kindInt64 {
				*(*int64)(at), pos = int64(first>>1^-(first&1)), pos+1
				continue
			}
		}
		r.pos = pos
		switch m.kind {
		case kindInt64:
			*(*int64)(at) = r.varint()
		case kindUint64:
			*(*uint64)(at) = r.uvarint()
		default:
			m.shape.decode(r, at)
		}
		pos = r.pos
	}
	r.pos = pos
}

// nothing is what an empty slice points to, so that it is not nil.
var nothing [0]uint64

func (s *shape) decodeIndirect(r *reader, p unsafe.Pointer) {
	n, present := r.enter(s)
	switch {
	case !present:
		return
	case s.Kind == kindMap:
		s.decodeMap(r, p, n)
	case s.Kind == kindPointer:
		elem := reflect.New(s.Elem.typ).UnsafePointer()
		*(*unsafe.Pointer)(p) = elem
		s.Elem.decode(r, elem)
	case n == 0:
		(*sliceHeader)(p).data = unsafe.Pointer(&nothing)
	case s.Elem.Kind == kindUint8:
		*(*[]byte)(p) = r.keep(r.take(uint64(n)))
	default:
		r.makeSlice(s, p, n)
		s.Elem.decodeRun(r, (*sliceHeader)(p).data, n)
	}
	r.leave()
}

// decodeRun reads n values into the memory that starts at p.
func (s *shape) decodeRun(r *reader, p unsafe.Pointer, n int) {
	if s.Kind == kindUint8 {
		copy(unsafe.Slice((*byte)(p), n), r.take(uint64(n)))
		return
	}
	if s.Kind == kindStruct {
		for i := 0; i < n && r.err == nil; i++ {
			s.decodeStruct(r, unsafe.Add(p, uintptr(i)*s.size))
		}
		return
	}
	for i := 0; i < n && r.err == nil; i++ {
		s.decode(r, unsafe.Add(p, uintptr(i)*s.size))
	}
}

// valueAt returns the settable value at p, even if it is an unexported field.
func (s *shape) valueAt(p unsafe.Pointer) reflect.Value { return reflect.NewAt(s.typ, p).Elem() }

func storeInteger(p unsafe.Pointer, k kind, u uint64) {
	switch k.bits() {
	case 8:
		*(*uint8)(p) = uint8(u)
	case 16:
		*(*uint16)(p) = uint16(u)
	case 32:
		*(*uint32)(p) = uint32(u)
	default:
		*(*uint64)(p) = u
	}
}
