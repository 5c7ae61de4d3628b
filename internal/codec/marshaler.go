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
	text textForm
}

// standardFormats are named in schemas, so that one is never read as another
// and all can be shown as text. They also keep the private fields of math/big,
// which may change with Go, out of stored data.
var standardFormats = map[string]*format{
	"big.Int":        standard((*big.Int).GobEncode, (*big.Int).GobDecode, "0", (*big.Int).String, readBigInt),
	"big.Rat":        standard((*big.Rat).GobEncode, (*big.Rat).GobDecode, "0", (*big.Rat).RatString, (*big.Rat).UnmarshalText),
	"big.Float":      standard((*big.Float).GobEncode, (*big.Float).GobDecode, "0", bigFloatText, readBigFloat),
	"netip.Addr":     standard((*netip.Addr).MarshalBinary, (*netip.Addr).UnmarshalBinary, "invalid IP", (*netip.Addr).String, (*netip.Addr).UnmarshalText),
	"netip.AddrPort": standard((*netip.AddrPort).MarshalBinary, (*netip.AddrPort).UnmarshalBinary, "invalid AddrPort", (*netip.AddrPort).String, (*netip.AddrPort).UnmarshalText),
	"netip.Prefix":   standard((*netip.Prefix).MarshalBinary, (*netip.Prefix).UnmarshalBinary, "invalid Prefix", (*netip.Prefix).String, (*netip.Prefix).UnmarshalText),
	"url.URL":        standard((*url.URL).MarshalBinary, (*url.URL).UnmarshalBinary, "", (*url.URL).String, (*url.URL).UnmarshalBinary),
}

func standard[T any](marshal func(*T) ([]byte, error), unmarshal func(*T, []byte) error, zero string, toText func(*T) string, readText func(*T, []byte) error) *format {
	f := &format{
		marshal:   func(p unsafe.Pointer) ([]byte, error) { return marshal((*T)(p)) },
		unmarshal: func(p unsafe.Pointer, data []byte) error { return unmarshal((*T)(p), data) },
		typ:       reflect.TypeFor[T](),
	}
	f.text = textForm{
		what: "a " + f.typ.String() + " as text", zero: zero,
		show: func(data []byte, _ bool) (string, error) {
			v := new(T)
			if err := f.read(unsafe.Pointer(v), data); err != nil {
				return "", err
			}
			return toText(v), nil
		},
		parse: func(text string) ([]byte, error) {
			v := new(T)
			if err := readText(v, []byte(text)); err != nil {
				return nil, err
			}
			return marshal(v)
		},
	}
	return f
}

// readBigInt differs from UnmarshalText in that a leading zero does not mean octal.
func readBigInt(n *big.Int, text []byte) error {
	if _, ok := n.SetString(string(text), 10); !ok {
		return errOtherForm
	}
	return nil
}

// readBigFloat gives a number the precision of a float64, unless that would lose some of its digits.
func readBigFloat(f *big.Float, text []byte) error {
	if err := f.SetPrec(53).UnmarshalText(text); err != nil || bigFloatText(f) == string(text) {
		return err
	}
	return f.SetPrec(max(53, 4*uint(len(text)))).UnmarshalText(text)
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
