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
	case kindArray, kindStruct:
		s.decodeParts(r, p)
	case kindPointer, kindSlice, kindMap:
		s.decodeIndirect(r, p)
	case kindCycle:
		s.target.decode(r, p)
	}
}

func (s *shape) decodeParts(r *reader, p unsafe.Pointer) {
	switch {
	case s.hollow():
		r.upTo(0)
	case s.Kind == kindArray:
		s.Elem.decodeRun(r, p, s.Len)
	default:
		for i := range s.Fields {
			f := &s.Fields[i]
			switch at := unsafe.Add(p, f.offset); f.Type.Kind { // The commonest kinds are spared a call.
			case kindInt64:
				*(*int64)(at) = r.varint()
			case kindUint64:
				*(*uint64)(at) = r.uvarint()
			case kindString:
				*(*string)(at) = r.string()
			default:
				f.Type.decode(r, at)
			}
		}
	}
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
