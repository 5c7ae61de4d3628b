package format

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"unsafe"
)

var (
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// plan says how to read JSON into the variables of one type. Each decoder has
// plans of its own, which learn from the messages what to expect next. What they
// learn only saves time.
type plan struct {
	// read reads the value at b[i] into the zero variable at p, and returns the value's end or failed.
	read func(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int
	typ  reflect.Type
	// errKind is the fault of a value of the wrong kind. errNull is that of null, or nil if null is fine.
	errKind, errNull error

	number numberType
	// elem is for what a pointer points to, the elements of a collection, or what is inside the quotes of a quoted field.
	elem *plan
	// key is for a map's keys.
	key    *plan
	object objectPlan
	slice  slicePlan
	// spare holds variables for a map's entries, unless they are in use.
	spare *mapEntry
	// entries is how many the next map is likely to have.
	entries int
}

// planner makes one plan for each type, so that a type may refer to itself.
type planner map[reflect.Type]*plan

func (plans planner) of(t reflect.Type) *plan {
	if known := plans[t]; known != nil {
		return known
	}
	pl := &plan{typ: t}
	plans[t] = pl
	if t == timeType || t.Kind() == reflect.Bool || isInteger(t) || isFloat(t) {
		pl.errNull = errNull
	}
	wanted := plans.choose(pl, t)
	pl.errKind = fmt.Errorf("is not %s, which a Go %v needs", wanted, t)
	if pl.number.size > 0 {
		pl.errKind = fmt.Errorf(`%w. For numbers in quotes, add ",string" to the field's json tag`, pl.errKind)
	}
	return pl
}

// choose fills in how a type is read, and returns the kind of value that it takes.
func (plans planner) choose(pl *plan, t reflect.Type) (wanted string) {
	switch kind := t.Kind(); {
	case t == timeType:
		pl.read = readTime
		return "a time"
	case reflect.PointerTo(t).Implements(jsonUnmarshaler):
		pl.read = readUnmarshaler
	case reflect.PointerTo(t).Implements(textUnmarshaler):
		pl.read = readTextUnmarshaler
		return "a string"
	case t == reflect.TypeFor[json.Number]():
		pl.read = readNumberText
		return "a number"
	case kind == reflect.String:
		pl.read = readString
		return "a string"
	case kind == reflect.Bool:
		pl.read = readBool
		return "true or false"
	case isInteger(t):
		pl.read, pl.number = readInteger, numberTypeOf(t)
		return "a number"
	case isFloat(t):
		pl.read, pl.number = readFloat, numberTypeOf(t)
		return "a number"
	case kind == reflect.Pointer:
		pl.read, pl.elem = readPointer, plans.of(t.Elem())
	case kind == reflect.Struct:
		pl.read, pl.object = readStruct, plans.objectOf(t)
		return "an object"
	case kind == reflect.Slice:
		pl.read, pl.elem, pl.slice = readSlice, plans.of(t.Elem()), newSlicePlan(t)
		return "an array"
	case kind == reflect.Array:
		pl.read, pl.elem = readArray, plans.of(t.Elem())
		return "an array"
	case kind == reflect.Map && (t.Key().Kind() == reflect.String || isInteger(t.Key()) || reflect.PointerTo(t.Key()).Implements(textUnmarshaler)):
		pl.read, pl.key, pl.elem = readMap, plans.keyOf(t.Key()), plans.of(t.Elem())
		if t == reflect.TypeFor[map[string]string]() {
			pl.read = readMapOf[string]
		} else if t == reflect.TypeFor[map[string]any]() {
			pl.read = readMapOf[any]
		}
		return "an object"
	case kind == reflect.Interface && t.NumMethod() == 0:
		pl.read = readAny
	default:
		pl.read = readOther
	}
	return "null"
}

// keyOf returns a plan that reads a name as a map's key.
func (plans planner) keyOf(t reflect.Type) *plan {
	switch {
	case reflect.PointerTo(t).Implements(textUnmarshaler):
		return plans.of(t)
	case t.Kind() == reflect.String:
		return plans.of(reflect.TypeFor[string]())
	}
	return &plan{read: readIntegerKey, typ: t, number: numberTypeOf(t)}
}

// quotedOf returns the plan for a field whose tag has the option "string".
func (plans planner) quotedOf(t reflect.Type) *plan {
	inner := t
	if t.Name() == "" {
		inner = withoutPointer(t)
	}
	if inner.Kind() != reflect.String && inner.Kind() != reflect.Bool && !isInteger(inner) && !isFloat(inner) {
		return plans.of(t)
	}
	return &plan{read: readQuoted, typ: t, elem: plans.of(t), errKind: fmt.Errorf(`is not a %v in quotes, which the tag's option "string" asks for`, inner)}
}
