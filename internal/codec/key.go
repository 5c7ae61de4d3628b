package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/weirstream/weir/internal/keygroup"
)

const (
	maxKeyParts = 4096
	signBit     = 1 << 63

	// Within an array or struct, a zero byte in a string is followed by
	// keyEscaped, and the string ends with a zero byte and keyEnd.
	keyEnd     = 0x01
	keyEscaped = 0xff
)

// Key encodes keys of one type, so that their bytes sort as they do. It is safe for concurrent use.
type Key[K comparable] struct {
	root  *shape
	parts []keyPart

	isString, isInteger bool
	// An integer's word is (its bits ^ flip) + bias, which extends any sign and then inverts it.
	flip, bias uint64
}

// A keyPart is a boolean, integer, string or array of bytes within a key.
type keyPart struct {
	kind   kind
	len    int
	offset uintptr
}

var keys sync.Map // from reflect.Type to its *Key

// KeyFor returns the encoder of K, which is a boolean, integer or string, or an array or struct of those.
func KeyFor[K comparable]() (*Key[K], error) {
	t := reflect.TypeFor[K]()
	if c, ok := keys.Load(t); ok {
		return c.(*Key[K]), nil
	}
	root, _, err := compile(t, forKey)
	if err == nil {
		err = root.checkKey()
	}
	if err != nil {
		return nil, fmt.Errorf("type %s cannot be a key: %w", t, err)
	}
	c := &Key[K]{root: root, parts: root.keyParts(nil, 0), isString: root.Kind == kindString, isInteger: root.Kind.integer()}
	if root.Kind.signed() {
		c.flip = 1 << (root.Kind.bits() - 1)
		c.bias = signBit - c.flip
	}
	keys.Store(t, c)
	return c, nil
}

func (k kind) inKeys() bool {
	return k == kindBool || k.integer() || k == kindString || k == kindArray || k == kindStruct
}

func (s *shape) checkKey() error {
	if !s.every(func(s *shape) bool { return s.Kind.inKeys() }) {
		return errors.New("it holds more than booleans, integers and strings")
	}
	if s.least > maxKeyParts {
		return fmt.Errorf("it has more than %d parts; use a string", maxKeyParts)
	}
	return nil
}

func (s *shape) byteArray() bool { return s.Kind == kindArray && s.Elem.Kind == kindUint8 }

func (s *shape) keyParts(parts []keyPart, offset uintptr) []keyPart {
	switch {
	case s.Kind == kindStruct:
		for _, f := range s.Fields {
			parts = f.Type.keyParts(parts, offset+f.offset)
		}
	case s.Kind == kindArray && !s.byteArray():
		for i := range uintptr(s.Len) {
			parts = s.Elem.keyParts(parts, offset+i*s.Elem.size)
		}
	case !s.hollow():
		parts = append(parts, keyPart{s.Kind, s.Len, offset})
	}
	return parts
}

// Schema describes K.
func (c *Key[K]) Schema() *Schema { return &Schema{c.root} }

// Word returns the eight bytes of an integer key, read big-endian. For other keys ok is false.
func (c *Key[K]) Word(k K) (w uint64, ok bool) {
	p := unsafe.Pointer(&k)
	switch unsafe.Sizeof(k) {
	case 8:
		w = *(*uint64)(p)
	case 4:
		w = uint64(*(*uint32)(p))
	case 2:
		w = uint64(*(*uint16)(p))
	case 1:
		w = uint64(*(*uint8)(p))
	}
	return (w ^ c.flip) + c.bias, c.isInteger
}

// FromWord is the inverse of [Key.Word], for an integer key.
func (c *Key[K]) FromWord(w uint64) (k K) {
	p := unsafe.Pointer(&k)
	w = (w - c.bias) ^ c.flip
	switch unsafe.Sizeof(k) {
	case 8:
		*(*uint64)(p) = w
	case 4:
		*(*uint32)(p) = uint32(w)
	case 2:
		*(*uint16)(p) = uint16(w)
	case 1:
		*(*uint8)(p) = uint8(w)
	}
	return k
}

// Append appends the encoding of k.
func (c *Key[K]) Append(dst []byte, k K) []byte {
	if c.isString {
		return append(dst, *(*string)(unsafe.Pointer(&k))...)
	}
	if w, ok := c.Word(k); ok {
		return binary.BigEndian.AppendUint64(dst, w)
	}
	return appendKeyParts(dst, c.parts, unsafe.Pointer(&k))
}

// Group returns the key group of k, with no allocation.
func (c *Key[K]) Group(k K) uint16 {
	if w, ok := c.Word(k); ok {
		return keygroup.OfWord(w)
	}
	if c.isString {
		s := *(*string)(unsafe.Pointer(&k))
		return keygroup.Of(unsafe.Slice(unsafe.StringData(s), len(s)))
	}
	return groupOfParts(c.parts, unsafe.Pointer(&k))
}

var longKeys = sync.Pool{New: func() any { return new([]byte) }}

func groupOfParts(parts []keyPart, key unsafe.Pointer) uint16 {
	var short [256]byte
	if longestEncoding(parts, key) <= len(short) {
		return keygroup.Of(appendKeyParts(short[:0], parts, key))
	}
	buf := longKeys.Get().(*[]byte)
	defer longKeys.Put(buf)
	*buf = appendKeyParts((*buf)[:0], parts, key)
	return keygroup.Of(*buf)
}

func longestEncoding(parts []keyPart, key unsafe.Pointer) (n int) {
	for _, part := range parts {
		n += 8 + part.len
		if part.kind == kindString {
			n += 2 * len(*(*string)(unsafe.Add(key, part.offset)))
		}
	}
	return n
}

func appendKeyParts(dst []byte, parts []keyPart, key unsafe.Pointer) []byte {
	for _, part := range parts {
		switch p := unsafe.Add(key, part.offset); {
		case part.kind == kindString:
			dst = appendKeyString(dst, *(*string)(p))
		case part.kind.signed():
			dst = appendKeyInt(dst, loadInt(p, part.kind))
		case part.kind.unsigned():
			dst = binary.BigEndian.AppendUint64(dst, loadUint(p, part.kind))
		case part.kind == kindBool:
			dst = append(dst, *(*byte)(p))
		default:
			dst = append(dst, unsafe.Slice((*byte)(p), part.len)...)
		}
	}
	return dst
}

func appendKeyInt(dst []byte, i int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(i)^signBit)
}

func appendKeyString(dst []byte, s string) []byte {
	for {
		zero := strings.IndexByte(s, 0)
		if zero < 0 {
			return append(append(dst, s...), 0, keyEnd)
		}
		dst = append(append(dst, s[:zero]...), 0, keyEscaped)
		s = s[zero+1:]
	}
}

// Decode decodes all of src, and keeps no reference to it.
func (c *Key[K]) Decode(src []byte) (K, error) {
	var k, zero K
	if c.isString {
		*(*string)(unsafe.Pointer(&k)) = string(src)
		return k, nil
	}
	r := newReader(src)
	for _, part := range c.parts {
		switch p := unsafe.Add(unsafe.Pointer(&k), part.offset); {
		case part.kind == kindString:
			*(*string)(p) = r.keyString()
		case part.kind.signed():
			storeInteger(p, part.kind, uint64(r.keyInt(part.kind)))
		case part.kind.unsigned():
			storeInteger(p, part.kind, r.keyUint(part.kind))
		case part.kind == kindBool:
			*(*bool)(p) = r.bool()
		default:
			copy(unsafe.Slice((*byte)(p), part.len), r.take(uint64(part.len)))
		}
	}
	if err := r.finish(); err != nil {
		return zero, fmt.Errorf("decode key %s: %w", c.root.typ, err)
	}
	return k, nil
}

func (r *reader) keyUint(k kind) uint64 {
	if b := r.take(8); b != nil {
		return r.fitUint(binary.BigEndian.Uint64(b), k)
	}
	return 0
}

func (r *reader) keyInt(k kind) int64 { return r.fitInt(int64(r.keyUint(kindUint64)^signBit), k) }

func (r *reader) keyString() string {
	var s strings.Builder
	for {
		zero := bytes.IndexByte(r.src[r.pos:], 0)
		if zero < 0 {
			r.fail(errShort)
			return ""
		}
		s.Write(r.take(uint64(zero)))
		r.pos++
		switch r.byte() {
		case keyEnd:
			return s.String()
		case keyEscaped:
			s.WriteByte(0)
		default:
			r.fail(errors.New("a string has a bare zero byte"))
		}
	}
}
