package codec

import (
	"fmt"
	"unsafe"
)

// AppendFlat appends the memory of v, whose type must be flat. The bytes mean
// something only to the same binary, so they are sent but never stored.
func AppendFlat[T any](buf []byte, v T) []byte {
	start, size := len(buf), int(unsafe.Sizeof(v))
	if size == 0 || size > cap(buf)-start {
		return append(buf, unsafe.Slice((*byte)(unsafe.Pointer(&v)), size)...)
	}
	// A store goes straight from registers, where append would call memmove on a copy.
	buf = buf[:start+size]
	*(*T)(unsafe.Pointer(&buf[start])) = v
	return buf
}

// ViewFlat returns the n values that AppendFlat wrote, which must fill buf.
// They share its memory, unless it is not aligned for T.
func ViewFlat[T any](buf []byte, n int) ([]T, error) {
	var zero T
	size := int(unsafe.Sizeof(zero))
	if n < 0 || n*size != len(buf) || size > 0 && n > len(buf) {
		return nil, fmt.Errorf("%d bytes are not %d values of %d bytes each", len(buf), n, size)
	}
	p := unsafe.Pointer(unsafe.SliceData(buf))
	if len(buf) == 0 || uintptr(p)%unsafe.Alignof(zero) != 0 {
		values := make([]T, n)
		copy(BytesOf(values), buf)
		return values, nil
	}
	return unsafe.Slice((*T)(p), n), nil
}

// BytesOf returns the memory of values, whose type must be flat, without copying it.
func BytesOf[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}
