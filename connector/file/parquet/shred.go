package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	pq "github.com/parquet-go/parquet-go"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/format"
)

// Rows wait in a sink's buffer as a run of cells. A cell is its column's number in two bytes, its repetition level
// and its definition level. Unless it is null, eight bytes follow that start with a number, or a length in four bytes and so many bytes.
// Cells never leave memory.
const cellHeaderBytes = 4

// levels are Parquet's repetition and definition levels. They count the repeated fields on a path, and those that are not required.
type levels struct{ repeated, defined byte }

func appendCell(dst []byte, column int, at levels) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(column)|uint32(at.repeated)<<16|uint32(at.defined)<<24)
}

// shred appends the cells of a value. The first cell of each column gets the given repetition level.
type shred func(dst []byte, v reflect.Value, repeated byte) ([]byte, error)

// shredder turns records into cells.
type shredder[T any] struct {
	schemaBuilder
	schema *pq.Schema
	shred  shred
	// current spares each record a move to the heap, and value is the same variable.
	current *T
	value   reflect.Value
}

func newShredder[T any]() (*shredder[T], error) {
	t := reflect.TypeFor[T]()
	if err := checkRecordType(t); err != nil {
		return nil, err
	}
	s := &shredder[T]{current: new(T)}
	root, shred := s.structOf(withoutPointers(t), place{})
	if s.columns > math.MaxInt16 {
		return nil, fmt.Errorf("%v has more than %d columns", t, math.MaxInt16)
	}
	if len(s.mistakes) > 0 {
		return nil, fmt.Errorf("%v cannot be written as Parquet:\n%w", t, errors.Join(s.mistakes...))
	}
	s.schema, s.shred, s.value = pq.NewSchema("record", root), shred, reflect.ValueOf(s.current).Elem()
	return s, nil
}

func (s *shredder[T]) append(dst []byte, record T) ([]byte, error) {
	*s.current = record
	v, present := followPointers(s.value)
	if !present {
		return nil, errors.New("it is nil")
	}
	longer, err := s.shred(dst, v, 0)
	if len(longer)-len(dst) > file.MaxLineBytes {
		return nil, fmt.Errorf("it has more than %d MiB", file.MaxLineBytes>>20)
	}
	return longer, err
}

// followPointers returns what a value points to, and whether that is there.
func followPointers(v reflect.Value) (_ reflect.Value, present bool) {
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v, v.IsValid() && (!canBeNil(v.Kind()) || !v.IsNil())
}

// schemaBuilder makes the schema of a type, and the function that shreds its values.
type schemaBuilder struct {
	columns  int
	mistakes []error
}

func (b *schemaBuilder) refuse(at place, err error) (pq.Node, shred) {
	b.mistakes = append(b.mistakes, fieldError(at.path, err))
	return pq.Leaf(pq.BooleanType), nil
}

// nullsSince returns a function that appends a null to each of the columns that were added from first on.
func (b *schemaBuilder) nullsSince(first int, defined byte) func(dst []byte, repeated byte) []byte {
	end := b.columns
	return func(dst []byte, repeated byte) []byte {
		for column := first; column < end; column++ {
			dst = appendCell(dst, column, levels{repeated, defined})
		}
		return dst
	}
}

// fieldOf adds a value that is optional if it can be nil, or if mayBeAbsent says so. An absent value is the zero Value.
func (b *schemaBuilder) fieldOf(t reflect.Type, at place, mayBeAbsent bool) (pq.Node, shred) {
	if !mayBeAbsent && !canBeNil(t.Kind()) {
		return b.valueOf(t, at)
	}
	first, inner := b.columns, at
	inner.defined++
	node, shredValue := b.valueOf(withoutPointers(t), inner)
	appendNulls := b.nullsSince(first, at.defined)
	return pq.Optional(node), func(dst []byte, v reflect.Value, repeated byte) ([]byte, error) {
		if v, present := followPointers(v); present {
			return shredValue(dst, v, repeated)
		}
		return appendNulls(dst, repeated), nil
	}
}

func (b *schemaBuilder) valueOf(t reflect.Type, at place) (pq.Node, shred) {
	if node, appendValue := leafWriterOf(t, at.tag); node != nil {
		return b.leafOf(node, appendValue, at)
	}
	if err := at.enter(t); err != nil {
		return b.refuse(at, err)
	}
	switch t.Kind() {
	case reflect.Struct:
		return b.structOf(t, at)
	case reflect.Slice, reflect.Array:
		return b.listOf(t, at)
	case reflect.Map:
		return b.mapOf(t, at)
	default:
		return b.refuse(at, noColumnError(t))
	}
}

func (b *schemaBuilder) leafOf(node pq.Node, appendValue leafWriter, at place) (pq.Node, shred) {
	number := b.columns
	b.columns++
	defined := at.defined
	return node, func(dst []byte, v reflect.Value, repeated byte) ([]byte, error) {
		dst, err := appendValue(appendCell(dst, number, levels{repeated, defined}), v)
		if err != nil {
			return nil, fieldError(at.path, err)
		}
		return dst, nil
	}
}

func (b *schemaBuilder) structOf(t reflect.Type, at place) (pq.Node, shred) {
	fields := format.Fields(t, "parquet")
	if len(fields) == 0 {
		return b.refuse(at, fmt.Errorf("a %v has no exported field, and no MarshalText method", t))
	}
	group, shreds := orderedGroup{Group: pq.Group{}}, make([]shred, len(fields))
	for i, field := range fields {
		inner := at
		inner.path += "." + field.Key
		var err error
		inner.tag, err = tagOf(field)
		if err != nil {
			b.refuse(inner, err)
			continue
		}
		group.Group[field.Key], shreds[i] = b.fieldOf(field.Type, inner, isBehindPointer(t, field.Index))
		group.order = append(group.order, field.Key)
	}
	// A record is always in the same variable, so its fields need to be found only once.
	var holder reflect.Value
	members := make([]reflect.Value, len(fields))
	embeds := slices.ContainsFunc(fields, func(f format.Field) bool { return len(f.Index) > 1 })
	return group, func(dst []byte, v reflect.Value, repeated byte) (_ []byte, err error) {
		switch {
		case embeds:
			for i := range fields {
				members[i], _ = v.FieldByIndexErr(fields[i].Index) // The error says that the field is absent, as its zero Value does.
			}
		case !holder.IsValid() || holder.UnsafeAddr() != v.UnsafeAddr():
			holder = v
			for i := range fields {
				members[i] = v.Field(fields[i].Index[0])
			}
		}
		for i := 0; i < len(members) && err == nil; i++ {
			dst, err = shreds[i](dst, members[i], repeated)
		}
		return dst, err
	}
}

func (b *schemaBuilder) listOf(t reflect.Type, at place) (pq.Node, shred) {
	first, inner := b.columns, at.element()
	node, shredElement := b.fieldOf(t.Elem(), inner, false)
	appendEmpty := b.nullsSince(first, at.defined)
	return pq.List(node), func(dst []byte, v reflect.Value, repeated byte) (_ []byte, err error) {
		n := v.Len()
		if n == 0 {
			return appendEmpty(dst, repeated), nil
		}
		for i := 0; i < n && err == nil; i++ {
			dst, err = shredElement(dst, v.Index(i), repeated)
			repeated = inner.repeated
		}
		return dst, err
	}
}

func (b *schemaBuilder) mapOf(t reflect.Type, at place) (pq.Node, shred) {
	first, inner := b.columns, at.element()
	keyNode, appendKey := leafWriterOf(t.Key(), inner.tag)
	if keyNode == nil || canBeNil(t.Key().Kind()) {
		return b.refuse(at, fmt.Errorf("a %v cannot be the key of a map", t.Key()))
	}
	keyNode, shredKey := b.leafOf(keyNode, appendKey, inner)
	valueNode, shredValue := b.fieldOf(t.Elem(), inner, false)
	appendEmpty := b.nullsSince(first, at.defined)
	key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	return pq.Map(keyNode, valueNode), func(dst []byte, v reflect.Value, repeated byte) (_ []byte, err error) {
		if v.Len() == 0 {
			return appendEmpty(dst, repeated), nil
		}
		for entry := v.MapRange(); err == nil && entry.Next(); repeated = inner.repeated {
			key.SetIterKey(entry)
			value.SetIterValue(entry)
			dst, err = shredKey(dst, key, repeated)
			if err == nil {
				dst, err = shredValue(dst, value, repeated)
			}
		}
		return dst, err
	}
}

// orderedGroup keeps the order of a struct's fields, which a Group sorts by name.
type orderedGroup struct {
	pq.Group
	order []string
}

func (g orderedGroup) Fields() []pq.Field {
	fields := g.Group.Fields()
	slices.SortFunc(fields, func(a, b pq.Field) int { return slices.Index(g.order, a.Name()) - slices.Index(g.order, b.Name()) })
	return fields
}
