// Package codec turns Go values and keys into bytes and back, with no code from the user.
//
// A type is compiled once into a tree of shapes. The tree holds memory offsets,
// which a [Codec] or a [Key] follows, and without them it is the type's [Schema],
// which is enough to convert stored bytes to a later type or to show them as JSON.
// The encodings are stored, so they never change; docs/reference/encoding.md describes them.
package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// Codec encodes and decodes values of one type. It is safe for concurrent use.
type Codec[T any] struct {
	root *shape
	traits
}

var codecs sync.Map // from reflect.Type to its *Codec

// For returns the codec of T, or an error that names the field that cannot be stored.
func For[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	if c, ok := codecs.Load(t); ok {
		return c.(*Codec[T]), nil
	}
	root, traits, err := compile(t, forValue)
	if err != nil {
		return nil, fmt.Errorf("type %s cannot be stored: %w", t, err)
	}
	c, _ := codecs.LoadOrStore(t, &Codec[T]{root, traits})
	return c.(*Codec[T]), nil
}

// Flat reports whether T holds no pointers of any kind, so that its bytes in memory are the value.
func (c *Codec[T]) Flat() bool { return !c.deep && !c.shares }

// Plain reports whether T is flat but for strings and times, so that assignment is as good as a deep copy.
func (c *Codec[T]) Plain() bool { return !c.deep }

// Transparent reports whether T has no marshalers and no fields that are left out. Encoding a value then runs no
// code of the user's, and loses no part of it.
func (c *Codec[T]) Transparent() bool {
	return c.root.every(func(s *shape) bool { return s.Kind != kindBinary && s.Kind != kindProto && !skipsFields(s) })
}

// Schema describes the encoding of T.
func (c *Codec[T]) Schema() *Schema { return &Schema{c.root} }

// Append appends the encoding of *v, which is at least one byte long. On error it returns dst as it was.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	switch c.root.Kind {
	case kindString:
		return appendString(dst, *(*string)(unsafe.Pointer(v))), nil
	case kindInt64:
		return binary.AppendVarint(dst, *(*int64)(unsafe.Pointer(v))), nil
	case kindUint64:
		return binary.AppendUvarint(dst, *(*uint64)(unsafe.Pointer(v))), nil
	}
	p := hide(unsafe.Pointer(v))
	if c.lends {
		onHeap := *v
		p = unsafe.Pointer(&onHeap)
	}
	out, err := c.root.encode(dst, p, 0)
	if err != nil {
		return dst, fmt.Errorf("encode %s: %w", c.root.typ, err)
	}
	return out, nil
}

// Decode decodes all of src into *v. It overwrites *v wholly, reuses nothing
// that *v pointed to, and keeps no reference to src. The strings of a small value share one allocation.
func (c *Codec[T]) Decode(src []byte, v *T) error {
	r := newReader(src)
	return c.decode(&r, v)
}

// DecodeImmutable is [Codec.Decode] for bytes that never change again. The strings of a small value point into
// src, and so take no allocation.
func (c *Codec[T]) DecodeImmutable(src []byte, v *T) error {
	r := newReader(src)
	if len(src) <= smallValue {
		r.shared = unsafe.String(unsafe.SliceData(src), len(src))
	}
	return c.decode(&r, v)
}

func (c *Codec[T]) decode(r *reader, v *T) error {
	var zero T
	if c.lends {
		onHeap := new(T)
		c.root.decode(r, unsafe.Pointer(onHeap))
		*v = *onHeap
	} else {
		*v = zero
		c.root.decode(r, hide(unsafe.Pointer(v)))
	}
	return c.finish(r)
}

// DecodeBatch decodes len(into) values that were appended back to back and fill src.
// Their strings share one allocation, so any one of them keeps all alive. Short slices share too.
func (c *Codec[T]) DecodeBatch(src []byte, into []T) error {
	r := newReader(src)
	r.batch = true
	if c.root.Kind == kindString {
		r.strings(unsafe.Slice((*string)(unsafe.Pointer(unsafe.SliceData(into))), len(into)))
		return c.finish(&r)
	}
	clear(into)
	for i := 0; i < len(into) && r.err == nil; i++ {
		c.root.decode(&r, unsafe.Pointer(&into[i]))
	}
	return c.finish(&r)
}

func (c *Codec[T]) finish(r *reader) error {
	if err := r.finish(); err != nil {
		return fmt.Errorf("decode %s: %w", c.root.typ, err)
	}
	return nil
}

// hide conceals p from escape analysis, so that a caller's value can stay on its stack.
// The result must never be stored on the heap, which holds for every type whose
// traits do not include lends. What *p points to is on the heap already: the
// compiler sees Append copy it there for the types that do.
//
// The stack must not move while the address is a number, so instrumented builds may add no call here.
//
//go:nocheckptr
//go:norace
func hide(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}
