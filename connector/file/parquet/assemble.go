package parquet

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	pq "github.com/parquet-go/parquet-go"
	schema "github.com/parquet-go/parquet-go/format"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/format"
)

// fill takes one value's share of the columns, and sets a zero variable to it.
type fill func(v reflect.Value)

// assembler matches a type with a file's schema, and makes the function that fills records from the columns.
type assembler struct {
	cursors  []*cursor
	mistakes []error

	// damage ends the reading of the file. fault rejects the current row, and bytes counts its memory.
	damage, fault error
	bytes         int
}

func (a *assembler) misfit(at place, format string, args ...any) fill {
	a.mistakes = append(a.mistakes, fieldError(at.path, fmt.Errorf(format, args...)))
	return nil
}

func (a *assembler) reject(at place, err error) {
	if a.fault == nil {
		a.fault = fieldError(at.path, err)
	}
}

func (a *assembler) newCursor(leaf *pq.Column) *cursor {
	c := &cursor{column: leaf, damage: &a.damage}
	a.cursors = append(a.cursors, c)
	return c
}

// absenceSince returns a function that reports whether a node is null or has no elements, and if so takes
// that from its columns. Those are the ones whose cursors were added from first on.
func (a *assembler) absenceSince(first int, node *pq.Column) func() bool {
	cursors, defined := a.cursors[first:], node.MaxDefinitionLevel()
	return func() bool {
		if cursors[0].peek().DefinitionLevel() >= defined {
			return false
		}
		for _, c := range cursors {
			c.take()
		}
		return true
	}
}

var errNull = errors.New(`the value is null: make the field a pointer, or give it the tag parquet:",optional" to read a zero`)

// nullableOf returns a function that takes a node's next value if that is null, and the fill for a value that is not.
func (a *assembler) nullableOf(t reflect.Type, node *pq.Column, at place) (takeNull func() bool, _ fill) {
	first := len(a.cursors)
	var fillValue fill
	if node.Repeated() {
		fillValue = throughPointers(t, func(t reflect.Type) fill { return a.listOf(t, node, node, at) })
	} else {
		fillValue = a.valueOf(t, node, at)
	}
	if !node.Optional() {
		return nil, fillValue
	}
	return a.absenceSince(first, node), fillValue
}

// fieldOf fills a variable from a node, which may be optional or repeated.
func (a *assembler) fieldOf(t reflect.Type, node *pq.Column, at place) fill {
	takeNull, fillValue := a.nullableOf(t, node, at)
	if takeNull == nil {
		return fillValue
	}
	takesNull := canBeNil(t.Kind()) || at.tag.optional
	return func(v reflect.Value) {
		if !takeNull() {
			fillValue(v)
		} else if !takesNull {
			a.reject(at, errNull)
		}
	}
}

// throughPointers returns a fill that allocates what a type points to, and fills that.
func throughPointers(t reflect.Type, fillOf func(reflect.Type) fill) fill {
	if t.Kind() != reflect.Pointer {
		return fillOf(t)
	}
	fillTarget := throughPointers(t.Elem(), fillOf)
	return func(v reflect.Value) {
		v.Set(reflect.New(t.Elem()))
		fillTarget(v.Elem())
	}
}

// valueOf fills a variable from one value of a node, which is known to be there.
func (a *assembler) valueOf(t reflect.Type, node *pq.Column, at place) fill {
	return throughPointers(t, func(t reflect.Type) fill {
		if node.Leaf() {
			return a.leafOf(t, node, at)
		}
		repeated := repeatedChild(node)
		switch kind := t.Kind(); {
		case isReadAsLeaf(t) && at.path != "":
		case kind == reflect.Struct && !isCollection(node):
			return a.structOf(t, node, at)
		case kind == reflect.Map && repeated != nil && len(repeated.Columns()) == 2:
			return a.mapOf(t, repeated, at)
		case isList(t) && repeated != nil && isCollection(node):
			return a.listOf(t, repeated, elementOf(node, repeated), at)
		}
		return a.misfit(at, "a %v cannot hold the column, which is %s", t, describeNode(node))
	})
}

func (a *assembler) leafOf(t reflect.Type, leaf *pq.Column, at place) fill {
	read := leafReaderOf(t, leaf.Type())
	if read == nil {
		return a.misfit(at, "a %v cannot hold the column, which is %s", t, describeNode(leaf))
	}
	c, defined, hasBytes := a.newCursor(leaf), leaf.MaxDefinitionLevel(), isBinary(leaf.Type())
	return func(v reflect.Value) {
		value := c.take()
		if value.DefinitionLevel() != defined || a.damage != nil {
			c.fail(errors.New("it has a null where the other columns have a value"))
			return
		}
		if hasBytes {
			a.bytes += len(value.ByteArray())
		}
		if err := read(value, v); err != nil {
			a.reject(at, err)
		}
	}
}

func (a *assembler) structOf(t reflect.Type, group *pq.Column, at place) fill {
	first := len(a.cursors)
	var fills []fill
	for _, field := range format.Fields(t, "parquet") {
		inner := at
		inner.path += "." + field.Key
		inner.tag, _ = tagOf(field) // checkReadable has seen it.
		if node := childNamed(group, field.Key); node != nil {
			fills = append(fills, a.memberOf(t, field, node, inner))
		} else if !inner.tag.optional {
			a.misfit(inner, `the file has no such column, only %.400s. If a file may lack it, give the field the tag parquet:",optional"`, childNames(group))
		}
	}
	if len(a.cursors) == first {
		// Only a column can show which values of the group are there.
		leaf := group
		for !leaf.Leaf() {
			leaf = leaf.Columns()[0]
		}
		c := a.newCursor(leaf)
		return func(reflect.Value) { c.skipValue(group.MaxRepetitionLevel()) }
	}
	return func(v reflect.Value) {
		for _, fillMember := range fills {
			fillMember(v)
		}
	}
}

// memberOf returns a fill that is given a struct, and fills one field of it.
func (a *assembler) memberOf(t reflect.Type, field format.Field, node *pq.Column, at place) fill {
	index := field.Index
	if !isBehindPointer(t, index) {
		fillField := a.fieldOf(field.Type, node, at)
		return func(v reflect.Value) { fillField(v.FieldByIndex(index)) }
	}
	// A struct that is embedded as a pointer stays nil if all its columns are null.
	takeNull, fillValue := a.nullableOf(field.Type, node, at)
	return func(v reflect.Value) {
		if takeNull != nil && takeNull() {
			return
		}
		for _, i := range index {
			if v.Kind() == reflect.Pointer && v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = reflect.Indirect(v).Field(i)
		}
		fillValue(v)
	}
}

// maxRowBytes stops a row that would not fit in memory. It leaves room for any row that a sink writes.
const maxRowBytes = 8 * file.MaxLineBytes

// elementsSince returns a function that reports whether an element of a repeated node follows the first n.
// The node's columns are those whose cursors were added from first on, and an element takes size bytes.
func (a *assembler) elementsSince(first int, repeated *pq.Column, size uintptr) func(n int) bool {
	cursors, takeEmpty, level := a.cursors[first:], a.absenceSince(first, repeated), repeated.MaxRepetitionLevel()
	return func(n int) bool {
		a.bytes += int(size)
		if a.bytes > maxRowBytes {
			cursors[0].fail(fmt.Errorf("a row has more than %d MiB", maxRowBytes>>20))
		}
		if n == 0 {
			return !takeEmpty()
		}
		return a.damage == nil && cursors[0].repeatsAt(level)
	}
}

func (a *assembler) listOf(t reflect.Type, repeated, element *pq.Column, at place) fill {
	if !isList(t) || isReadAsLeaf(t) {
		return a.misfit(at, "a %v cannot hold the column, which is a list", t)
	}
	first, elementFill := len(a.cursors), a.fieldOf
	if element == repeated {
		elementFill = a.valueOf
	}
	fillElement := elementFill(t.Elem(), element, at.element())
	hasMore := a.elementsSince(first, repeated, t.Elem().Size())
	// The elements are gathered here, so that each list is allocated once and at its size.
	sliceType := reflect.SliceOf(t.Elem())
	gathered, empty := reflect.New(sliceType).Elem(), reflect.MakeSlice(sliceType, 0, 0)
	return func(v reflect.Value) {
		n := 0
		for ; hasMore(n); n++ {
			gathered.Grow(1)
			gathered.SetLen(n + 1)
			fillElement(gathered.Index(n))
		}
		switch {
		case t.Kind() == reflect.Array && n != t.Len():
			a.reject(at, fmt.Errorf("a %v cannot hold a list of %d", t, n))
		case t.Kind() == reflect.Array:
		case n == 0:
			v.Set(empty)
		default:
			v.Grow(n)
			v.SetLen(n)
		}
		reflect.Copy(v, gathered)
		gathered.Clear()
		gathered.SetLen(0)
	}
}

func (a *assembler) mapOf(t reflect.Type, entries *pq.Column, at place) fill {
	first := len(a.cursors)
	fillKey, fillValue := a.fieldOf(t.Key(), entries.Columns()[0], at.element()), a.fieldOf(t.Elem(), entries.Columns()[1], at.element())
	hasMore := a.elementsSince(first, entries, t.Key().Size()+t.Elem().Size())
	key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	return func(v reflect.Value) {
		v.Set(reflect.MakeMap(t))
		for n := 0; hasMore(n); n++ {
			key.SetZero()
			value.SetZero()
			fillKey(key)
			fillValue(value)
			v.SetMapIndex(key, value)
		}
	}
}

func isList(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

// isCollection reports whether a group is marked as a list or a map.
func isCollection(group *pq.Column) bool {
	return is[*schema.ListType](group.Type()) || is[*schema.MapType](group.Type())
}

// repeatedChild returns the only child of a group if that is repeated, and otherwise nil.
func repeatedChild(group *pq.Column) *pq.Column {
	if children := group.Columns(); len(children) == 1 && children[0].Repeated() {
		return children[0]
	}
	return nil
}

// elementOf returns the element of a list. In the older layouts that Parquet's specification lists, it is the repeated node itself.
func elementOf(list, repeated *pq.Column) *pq.Column {
	children := repeated.Columns()
	if len(children) != 1 || children[0].Repeated() || repeated.Name() == "array" || repeated.Name() == list.Name()+"_tuple" {
		return repeated
	}
	return children[0]
}

// childNamed returns the child that has a name, or else the only one that has it in another case, or else nil.
func childNamed(group *pq.Column, name string) *pq.Column {
	if child := group.Column(name); child != nil {
		return child
	}
	alike := slices.DeleteFunc(slices.Clone(group.Columns()), func(c *pq.Column) bool { return !strings.EqualFold(c.Name(), name) })
	if len(alike) != 1 {
		return nil
	}
	return alike[0]
}

func childNames(group *pq.Column) string {
	var names []string
	for _, child := range group.Columns() {
		names = append(names, fmt.Sprintf("%q", child.Name()))
	}
	return strings.Join(names, ", ")
}

func describeNode(node *pq.Column) string {
	if node.Leaf() || isCollection(node) {
		return node.Type().String()
	}
	return fmt.Sprintf("a group of %.400s", childNames(node))
}
