package codec

import (
	"fmt"
	"go/token"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"time"
)

// traits say what a type holds, at any depth.
type traits struct {
	shares bool // strings or times: pointers, but to memory that never changes
	deep   bool // anything for which assignment differs from encoding and decoding
	lends  bool // maps or marshalers, whose address goes to code that might keep it
}

// A purpose narrows the types that compile.
type purpose int

const (
	forValue  purpose = iota
	forMapKey         // the key of a Go map within a value
	forKey            // a key of a stream or of map state
)

type compiler struct {
	traits
	ancestors []reflect.Type
	shapes    int
}

func compile(t reflect.Type, use purpose) (*shape, traits, error) {
	var c compiler
	root, err := c.shape(t, "", use)
	if err != nil {
		return nil, traits{}, err
	}
	root.every(func(s *shape) bool {
		s.learnText()
		return true
	})
	return root, c.traits, root.seal()
}

func (c *compiler) shape(t reflect.Type, at path, use purpose) (*shape, error) {
	c.shapes++
	if c.shapes > maxShapes || len(c.ancestors) > maxTypeDepth {
		return nil, errTypeTooLarge
	}
	if advice := unsupported(t, use); advice != "" {
		return nil, fmt.Errorf("%s is a %s; %s", at, t, advice)
	}
	s := &shape{typ: t, size: t.Size()}
	if i := slices.Index(c.ancestors, t); i >= 0 {
		s.Kind, s.Up = kindCycle, len(c.ancestors)-i
		return s, nil
	}
	if sameStruct(t, timeType) {
		s.Kind, c.shares = kindTime, true
		return s, nil
	}
	if use != forKey && s.adoptMarshaler() {
		c.deep, c.lends = true, true
		return s, nil
	}
	c.ancestors = append(c.ancestors, t)
	err := c.structure(s, at, use)
	c.ancestors = c.ancestors[:len(c.ancestors)-1]
	return s, err
}

var (
	timeType     = reflect.TypeFor[time.Time]()
	locationType = reflect.TypeFor[time.Location]()
)

// sameStruct reports whether t is the struct type std, or is defined from it.
func sameStruct(t, std reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(std) }

// unsupported says what to do about a type that cannot serve the purpose, whatever its parts are.
func unsupported(t reflect.Type, use purpose) (advice string) {
	const orSkip = ", or tag the field `weir:\"-\"` to leave it out"
	k := kindOf(t)
	switch {
	case use == forKey && sameStruct(t, timeType):
		return "use its UnixMicro as the key"
	case use == forKey && !k.inKeys():
		return "keys are booleans, integers, strings, and arrays and structs of those"
	case use == forMapKey && k == kindPointer:
		return "an address means nothing once stored, so key the map by a value"
	case sameStruct(t, locationType):
		return "keep the zone's name" + orSkip
	case t.PkgPath() == "unique":
		return "keep the value that it stands for" + orSkip
	case t.Kind() == reflect.Interface:
		return "use a concrete type, such as a struct with a pointer for each case" + orSkip
	case k == 0:
		return "keep data in its place" + orSkip
	}
	return ""
}

var goKinds = map[reflect.Kind]kind{
	reflect.Bool: kindBool, reflect.String: kindString,
	reflect.Float32: kindFloat32, reflect.Float64: kindFloat64,
	reflect.Complex64: kindComplex64, reflect.Complex128: kindComplex128,
	reflect.Array: kindArray, reflect.Struct: kindStruct,
	reflect.Pointer: kindPointer, reflect.Slice: kindSlice, reflect.Map: kindMap,
}

// kindOf returns 0 for channels, functions, interfaces and unsafe pointers.
func kindOf(t reflect.Type) kind {
	width := kind(bits.TrailingZeros(uint(t.Size())))
	switch k := t.Kind(); {
	case reflect.Int <= k && k <= reflect.Int64:
		return kindInt8 + width
	case reflect.Uint <= k && k <= reflect.Uintptr:
		return kindUint8 + width
	default:
		return goKinds[k]
	}
}

// structure fills in a shape from the parts of its type.
func (c *compiler) structure(s *shape, at path, use purpose) (err error) {
	s.Kind = kindOf(s.typ)
	switch s.Kind {
	case kindString:
		c.shares = true
	case kindStruct:
		return c.fields(s, at, use)
	case kindArray:
		s.Len = s.typ.Len()
		s.Elem, err = c.shape(s.typ.Elem(), at.elem(s.Kind), use)
	case kindMap:
		s.Key, err = c.shape(s.typ.Key(), at.key(), forMapKey)
		if err != nil {
			return err
		}
		c.lends = true
		s.checkKeys = !s.Key.every(func(s *shape) bool { return s.Kind.inKeys() && !skipsFields(s) })
		fallthrough
	case kindPointer, kindSlice:
		c.deep = true
		s.Elem, err = c.shape(s.typ.Elem(), at.elem(s.Kind), forValue)
	}
	return err
}

func skipsFields(s *shape) bool { return s.Kind == kindStruct && len(s.Fields) < s.typ.NumField() }

func (c *compiler) fields(s *shape, parent path, use purpose) error {
	for f := range s.typ.Fields() {
		at, tag := parent.field(f.Name), f.Tag.Get("weir")
		was, renamed := strings.CutPrefix(tag, "was=")
		switch {
		case f.Name == "_": // Go itself neither reads nor compares it.
			c.deep = c.deep || f.Type.Size() > 0
			continue
		case tag == "-" && use != forValue:
			return fmt.Errorf("%s is left out of a key, which would merge different keys; remove the field or its tag", at)
		case tag == "-":
			c.deep = true
			continue
		case tag != "" && (!renamed || !token.IsIdentifier(was)):
			return fmt.Errorf("%s has the tag weir:%q; use weir:\"-\" or weir:\"was=OldName\"", at, tag)
		case renamed && slices.ContainsFunc(s.Fields, func(o field) bool { return o.Was == was }):
			return fmt.Errorf("%s is the second with the tag weir:%q; only one field can take over the data", at, tag)
		}
		child, err := c.shape(f.Type, at, use)
		if err != nil {
			return err
		}
		s.Fields = append(s.Fields, field{Name: f.Name, Was: was, Type: child, offset: f.Offset})
		if len(child.members) == 0 {
			s.members = append(s.members, member{child.Kind, f.Offset, child})
		}
		for _, m := range child.members {
			s.members = append(s.members, member{m.kind, f.Offset + m.offset, m.shape})
		}
	}
	return nil
}
