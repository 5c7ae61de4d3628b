package codec

import (
	"bytes"
	"encoding"
	"fmt"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"unsafe"

	"google.golang.org/protobuf/proto"
)

type binaryValue interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// A format is a type's own encoding, which is opaque to the codec.
type format struct {
	marshal   func(p unsafe.Pointer) ([]byte, error)
	unmarshal func(p unsafe.Pointer, data []byte) error

	// Standard formats alone have these.
	typ  reflect.Type
	text func(p unsafe.Pointer) string
}

// standardFormats are named in schemas, so that one is never read as another
// and all can be shown as text. They also keep the private fields of math/big,
// which may change with Go, out of stored data.
var standardFormats = map[string]*format{
	"big.Int":        standard((*big.Int).GobEncode, (*big.Int).GobDecode, (*big.Int).String),
	"big.Rat":        standard((*big.Rat).GobEncode, (*big.Rat).GobDecode, (*big.Rat).RatString),
	"big.Float":      standard((*big.Float).GobEncode, (*big.Float).GobDecode, bigFloatText),
	"netip.Addr":     standard((*netip.Addr).MarshalBinary, (*netip.Addr).UnmarshalBinary, (*netip.Addr).String),
	"netip.AddrPort": standard((*netip.AddrPort).MarshalBinary, (*netip.AddrPort).UnmarshalBinary, (*netip.AddrPort).String),
	"netip.Prefix":   standard((*netip.Prefix).MarshalBinary, (*netip.Prefix).UnmarshalBinary, (*netip.Prefix).String),
	"url.URL":        standard((*url.URL).MarshalBinary, (*url.URL).UnmarshalBinary, (*url.URL).String),
}

func standard[T any](marshal func(*T) ([]byte, error), unmarshal func(*T, []byte) error, text func(*T) string) *format {
	return &format{
		marshal:   func(p unsafe.Pointer) ([]byte, error) { return marshal((*T)(p)) },
		unmarshal: func(p unsafe.Pointer, data []byte) error { return unmarshal((*T)(p), data) },
		typ:       reflect.TypeFor[T](),
		text:      func(p unsafe.Pointer) string { return text((*T)(p)) },
	}
}

// bigFloatText uses hexadecimal where a few stored bytes would take gigabytes to put in decimal.
func bigFloatText(f *big.Float) string {
	const limit = 1 << 12
	if exp := f.MantExp(nil); f.Prec() > limit || exp > limit || exp < -limit {
		return f.Text('p', 0)
	}
	return f.Text('g', -1)
}

// adoptMarshaler makes s a binary or a protobuf message, if its type encodes itself.
func (s *shape) adoptMarshaler() bool {
	for name, f := range standardFormats {
		if sameStruct(s.typ, f.typ) {
			s.Kind, s.Name, s.format = kindBinary, name, f
			return true
		}
	}
	if owns(s.typ, reflect.TypeFor[proto.Message]()) {
		return s.adoptProto()
	}
	if !owns(s.typ, reflect.TypeFor[binaryValue]()) {
		return false
	}
	at := func(p unsafe.Pointer) binaryValue { return reflect.NewAt(s.typ, p).Interface().(binaryValue) }
	// The bytes are opaque, so only the type's name can tell that they have changed their meaning.
	s.Name, _, _ = strings.Cut(s.typ.Name(), "[")
	s.Kind, s.format = kindBinary, &format{
		marshal:   func(p unsafe.Pointer) ([]byte, error) { return at(p).MarshalBinary() },
		unmarshal: func(p unsafe.Pointer, data []byte) error { return at(p).UnmarshalBinary(data) },
	}
	return true
}

// owns reports whether *t implements the interface with methods that cannot have
// come from an embedded field. A promoted method would lose the other fields.
func owns(t, methods reflect.Type) bool {
	if !reflect.PointerTo(t).Implements(methods) {
		return false
	}
	if t.Kind() != reflect.Struct {
		return true
	}
	for f := range t.Fields() {
		for m := range methods.Methods() {
			_, onValue := f.Type.MethodByName(m.Name)
			_, onPointer := reflect.PointerTo(f.Type).MethodByName(m.Name)
			if f.Anonymous && (onValue || onPointer) {
				return false
			}
		}
	}
	return true
}

func (s *shape) encodeBinary(dst []byte, p unsafe.Pointer) ([]byte, error) {
	if s.valueAt(p).IsZero() {
		return append(dst, 0), nil
	}
	data, err := s.format.marshal(p)
	if err != nil {
		return nil, fmt.Errorf("marshal %s: %w", s.typ, err)
	}
	return append(appendCount(dst, len(data)), data...), nil
}

func (s *shape) decodeBinary(r *reader, p unsafe.Pointer) {
	if data, present := r.optional(); present {
		if err := s.format.read(p, data); err != nil {
			r.fail(fmt.Errorf("unmarshal %s: %w", s.typ, err))
		}
	}
}

// read guards against an unmarshaler that keeps its input, or trusts it.
func (f *format) read(p unsafe.Pointer, data []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return f.unmarshal(p, bytes.Clone(data))
}
