package codec

import (
	"encoding/binary"
	"math"
	"time"
	"unsafe"
)

// sliceHeader is the memory of any slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// encode appends the value at p, which lies within depth pointers, slices and maps.
func (s *shape) encode(dst []byte, p unsafe.Pointer, depth int) ([]byte, error) {
	switch s.Kind {
	case kindBool, kindUint8:
		dst = append(dst, *(*byte)(p))
	case kindInt8, kindInt16, kindInt32, kindInt64:
		dst = binary.AppendVarint(dst, loadInt(p, s.Kind))
	case kindUint16, kindUint32, kindUint64:
		dst = binary.AppendUvarint(dst, loadUint(p, s.Kind))
	case kindFloat32:
		dst = appendFloat32(dst, *(*float32)(p))
	case kindFloat64:
		dst = appendFloat64(dst, *(*float64)(p))
	case kindComplex64:
		dst = appendFloat32(appendFloat32(dst, real(*(*complex64)(p))), imag(*(*complex64)(p)))
	case kindComplex128:
		dst = appendFloat64(appendFloat64(dst, real(*(*complex128)(p))), imag(*(*complex128)(p)))
	case kindString:
		dst = appendString(dst, *(*string)(p))
	case kindTime:
		dst = appendTime(dst, *(*time.Time)(p))
	case kindBinary:
		return s.encodeBinary(dst, p)
	case kindProto:
		return s.encodeProto(dst, p)
	case kindStruct:
		return s.encodeStruct(dst, p, depth)
	case kindArray:
		if s.hollow() {
			return append(dst, 0), nil
		}
		return s.Elem.encodeRun(dst, p, s.Len, depth)
	case kindPointer, kindSlice, kindMap:
		return s.encodeIndirect(dst, p, depth)
	case kindCycle:
		return s.target.encode(dst, p, depth)
	}
	return dst, nil
}

func (s *shape) encodeStruct(dst []byte, p unsafe.Pointer, depth int) (_ []byte, err error) {
	if len(s.members) == 0 {
		return append(dst, 0), nil
	}
	for _, m := range s.members {
		at := unsafe.Add(p, m.offset)
		if m.kind == kindString { // The commonest kinds are spared a call.
			text, start := *(*string)(at), len(dst)
			if len(text) < 2 || len(text) > shortString || cap(dst)-start <= len(text) {
				dst = appendString(dst, text)
				continue
			}
			dst = dst[:start+1+len(text)]
			dst[start] = byte(len(text))
			switch to := dst[start+1:]; {
			case len(text) >= 8:
				copyEnds[[8]byte](to, text)
			case len(text) >= 4:
				copyEnds[[4]byte](to, text)
			default:
				copyEnds[[2]byte](to, text)
			}
			continue
		}
		switch m.kind {
		case kindInt64:
			dst = binary.AppendVarint(dst, *(*int64)(at))
		case kindUint64:
			dst = binary.AppendUvarint(dst, *(*uint64)(at))
		case kindFloat64:
			dst = appendFloat64(dst, *(*float64)(at))
		default:
			dst, err = m.shape.encode(dst, at, depth)
			if err != nil {
				return dst, err
			}
		}
	}
	return dst, nil
}

func (s *shape) encodeIndirect(dst []byte, p unsafe.Pointer, depth int) ([]byte, error) {
	data := *(*unsafe.Pointer)(p) // A pointer, slice or map is nil if its first word is.
	switch {
	case data == nil:
		return append(dst, 0), nil
	case depth == maxDepth:
		return nil, errTooDeep
	case s.Kind == kindPointer:
		return s.Elem.encode(append(dst, 1), data, depth+1)
	case s.Kind == kindSlice:
		n := (*sliceHeader)(p).len
		return s.Elem.encodeRun(appendCount(dst, n), data, n, depth+1)
	}
	return s.encodeMap(dst, p, depth+1)
}

// encodeRun appends the n values that start at p.
func (s *shape) encodeRun(dst []byte, p unsafe.Pointer, n, depth int) (_ []byte, err error) {
	if s.Kind == kindUint8 {
		return append(dst, unsafe.Slice((*byte)(p), n)...), nil
	}
	if s.Kind == kindStruct {
		for i := 0; i < n && err == nil; i++ {
			dst, err = s.encodeStruct(dst, unsafe.Add(p, uintptr(i)*s.size), depth)
		}
		return dst, err
	}
	for i := 0; i < n && err == nil; i++ {
		dst, err = s.encode(dst, unsafe.Add(p, uintptr(i)*s.size), depth)
	}
	return dst, err
}

// appendCount appends the length of something that is not nil.
func appendCount(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)+1) }

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// shortString is the longest string that encodeStruct copies by itself, in two words that may overlap.
const shortString = 16

func copyEnds[Word any](to []byte, s string) {
	var w Word
	from, last := unsafe.Pointer(unsafe.StringData(s)), len(s)-int(unsafe.Sizeof(w))
	*(*Word)(unsafe.Pointer(&to[0])) = *(*Word)(from)
	*(*Word)(unsafe.Pointer(&to[last])) = *(*Word)(unsafe.Add(from, last))
}

func appendFloat32(dst []byte, f float32) []byte {
	return binary.LittleEndian.AppendUint32(dst, math.Float32bits(f))
}

func appendFloat64(dst []byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
}

func loadInt(p unsafe.Pointer, k kind) int64 {
	switch k {
	case kindInt64:
		return *(*int64)(p)
	case kindInt32:
		return int64(*(*int32)(p))
	case kindInt16:
		return int64(*(*int16)(p))
	}
	return int64(*(*int8)(p))
}

func loadUint(p unsafe.Pointer, k kind) uint64 {
	switch k {
	case kindUint64:
		return *(*uint64)(p)
	case kindUint32:
		return uint64(*(*uint32)(p))
	case kindUint16:
		return uint64(*(*uint16)(p))
	}
	return uint64(*(*uint8)(p))
}
