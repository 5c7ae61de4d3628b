package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxDepth     = 1000    // pointers, slices and maps within one another, in a value
	maxTypeDepth = 100     // levels of a type
	maxShapes    = 1 << 16 // shapes in a type
	maxLeastSize = 1 << 28 // bytes in the encoding of a type's zero value
)

var (
	errTooDeep      = fmt.Errorf("the value is cyclic, or nests more than %d levels deep", maxDepth)
	errTypeTooLarge = fmt.Errorf("it nests more than %d levels deep or has more than %d parts; simplify it", maxTypeDepth, maxShapes)
	errZeroTooLarge = fmt.Errorf("its arrays take more than %d MiB; use slices", maxLeastSize>>20)
)

type kind uint8

// Each family of numbers runs from narrow to wide.
const (
	kindBool kind = iota + 1
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindUint8
	kindUint16
	kindUint32
	kindUint64
	kindFloat32
	kindFloat64
	kindComplex64
	kindComplex128
	kindString
	kindTime
	kindBinary
	kindProto
	kindArray
	kindStruct
	kindPointer
	kindSlice
	kindMap
	kindCycle
)

var kindNames = []string{
	"", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float32", "float64", "complex64", "complex128", "string", "time", "binary", "proto",
	"array", "struct", "pointer", "slice", "map", "cycle",
}

func (k kind) String() string { return kindNames[k] }

func (k kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

func (k *kind) UnmarshalText(text []byte) error {
	i := slices.Index(kindNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown kind %q", text)
	}
	*k = kind(i)
	return nil
}

func (k kind) signed() bool   { return kindInt8 <= k && k <= kindInt64 }
func (k kind) unsigned() bool { return kindUint8 <= k && k <= kindUint64 }
func (k kind) integer() bool  { return k.signed() || k.unsigned() }
func (k kind) indirect() bool { return k == kindPointer || k == kindSlice || k == kindMap }

// bits returns the width of an integer kind.
func (k kind) bits() int { return 8 << ((k - kindInt8) % 4) }

// A shape is one node of a type's tree. Its exported fields are the schema, and are stored as JSON.
//
// The zero value of every shape encodes as zero bytes, least of them, and no value is shorter.
// Least is never 0, so the length of any input bounds the work of decoding it.
type shape struct {
	Kind   kind    `json:"kind"`
	Name   string  `json:"name,omitempty"` // of a protobuf message or a type that marshals itself
	Len    int     `json:"len,omitempty"`  // of an array
	Up     int     `json:"up,omitempty"`   // how far above a cycle its target is
	Key    *shape  `json:"key,omitempty"`
	Elem   *shape  `json:"elem,omitempty"`
	Fields []field `json:"fields,omitempty"`

	// These three say how people write a value. They have no bearing on its bytes, or on a restore.
	Text    string                         `json:"text,omitempty"`  // the name of a [textForm]
	Names   []string                       `json:"names,omitempty"` // of an enumeration's values, from zero on
	message protoreflect.MessageDescriptor // of a protobuf message, if it is known

	target *shape // the ancestor that a cycle stands for
	least  int

	// The rest is known only for shapes compiled from a Go type.
	typ       reflect.Type
	size      uintptr
	members   []member // of a struct
	format    *format  // of a binary
	recursive bool     // a protobuf message that may nest without bound
	checkKeys bool     // a map whose keys may decode to other keys
}

type field struct {
	Name   string `json:"name"`
	Was    string `json:"was,omitempty"`
	Type   *shape `json:"type"`
	offset uintptr
	label  []byte // the name as the key of a JSON object, with its colon
}

// A member is a field of a struct, or of a struct within it. Its kind is kept here to spare each record a load.
type member struct {
	kind   kind
	offset uintptr
	shape  *shape
}

func (s *shape) resolved() *shape {
	if s.Kind == kindCycle {
		return s.target
	}
	return s
}

// hollow reports whether s is a struct or array with nothing in it. A zero byte stands for its value.
func (s *shape) hollow() bool {
	return s.Kind == kindStruct && len(s.Fields) == 0 || s.Kind == kindArray && s.Len == 0
}

func (s *shape) children() []*shape {
	var all []*shape
	for _, child := range []*shape{s.Key, s.Elem} {
		if child != nil {
			all = append(all, child)
		}
	}
	for _, f := range s.Fields {
		all = append(all, f.Type)
	}
	return all
}

// every reports whether ok holds for all shapes in the tree.
func (s *shape) every(ok func(*shape) bool) bool {
	return ok(s) && !slices.ContainsFunc(s.children(), func(child *shape) bool { return !child.every(ok) })
}

// seal checks a new tree, links its cycles and measures its shapes.
func (s *shape) seal() error {
	count := 0
	if err := s.link(nil, &count); err != nil {
		return err
	}
	if !s.every(func(s *shape) bool { return s.measure() <= maxLeastSize }) {
		return errZeroTooLarge
	}
	return nil
}

func (s *shape) link(ancestors []*shape, count *int) error {
	*count++
	if *count > maxShapes || len(ancestors) > maxTypeDepth {
		return errTypeTooLarge
	}
	if s == nil || !s.wellFormed() {
		return errors.New("a type is incomplete, or has parts that its kind does not")
	}
	if s.Kind == kindCycle {
		at := len(ancestors) - s.Up
		if at < 0 || !slices.ContainsFunc(ancestors[at:], func(a *shape) bool { return a.Kind.indirect() }) {
			return errors.New("a cycle does not lead back through a pointer, slice or map")
		}
		s.target = ancestors[at]
	}
	for i, f := range s.Fields {
		s.Fields[i].label = append(renderString(nil, f.Name), ':')
	}
	for _, child := range s.children() {
		if err := child.link(append(ancestors, s), count); err != nil {
			return err
		}
	}
	return nil
}

func (s *shape) wellFormed() bool {
	names := map[string]bool{"": true}
	for _, f := range s.Fields {
		if names[f.Name] {
			return false
		}
		names[f.Name] = true
	}
	k := s.Kind
	return k != 0 &&
		(s.Elem != nil) == (k.indirect() || k == kindArray) &&
		(s.Key != nil) == (k == kindMap) &&
		s.Up >= 0 && (s.Up > 0) == (k == kindCycle) &&
		(s.Len == 0 || s.Len > 0 && k == kindArray) &&
		(len(s.Fields) == 0 || k == kindStruct) &&
		(s.Name == "" || k == kindBinary || k == kindProto)
}

// measure sets and returns least, which stops just past maxLeastSize.
func (s *shape) measure() int {
	if s.least > 0 {
		return s.least
	}
	var n int64
	switch s.Kind {
	case kindFloat32:
		n = 4
	case kindFloat64, kindComplex64:
		n = 8
	case kindComplex128:
		n = 16
	case kindTime:
		n = 3
	case kindCycle:
		n = int64(s.target.measure())
	case kindArray:
		n = int64(min(s.Len, maxLeastSize+1)) * int64(s.Elem.measure())
	case kindStruct:
		for _, f := range s.Fields {
			n += int64(f.Type.measure())
		}
	}
	s.least = int(min(max(n, 1), maxLeastSize+1))
	return s.least
}

// A path leads from a type to a part of it, as in Items[].Price.
type path string

func (p path) field(name string) path {
	if p == "" {
		return path(name)
	}
	return p + "." + path(name)
}

func (p path) key() path { return p + "[key]" }

// elem leads into an array, slice, map or pointer.
func (p path) elem(of kind) path {
	if of == kindPointer {
		return p
	}
	return p + "[]"
}

func (p path) String() string {
	if p == "" {
		return "the value"
	}
	return "field " + string(p)
}
