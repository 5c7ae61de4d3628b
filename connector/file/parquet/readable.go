package parquet

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weirstream/weir/format"
)

// isReadAsLeaf reports whether a type is filled from one column, though it may be a struct or a slice.
func isReadAsLeaf(t reflect.Type) bool {
	return t == rawJSONType || reflect.PointerTo(t).Implements(textUnmarshaler)
}

// checkReadable returns what keeps any file from filling a type.
func checkReadable(t reflect.Type, at place) []error {
	mistake := func(err error) []error { return []error{fieldError(at.path, err)} }
	if isReadAsLeaf(t) && at.path != "" {
		return nil
	}
	if err := at.enter(t); err != nil {
		return mistake(err)
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		return checkFields(t, at)
	case kind == reflect.Pointer:
		return checkReadable(t.Elem(), at)
	case kind == reflect.Map && canBeNil(t.Key().Kind()):
		return mistake(fmt.Errorf("a %v cannot be the key of a map", t.Key()))
	case kind == reflect.Map:
		return slices.Concat(checkReadable(t.Key(), at.element()), checkReadable(t.Elem(), at.element()))
	case isList(t):
		return checkReadable(t.Elem(), at.element())
	case kind == reflect.Interface && t.NumMethod() == 0:
		return nil
	}
	if node, _ := basicWriter(t); node == nil {
		return mistake(noColumnError(t))
	}
	return nil
}

func checkFields(t reflect.Type, at place) (mistakes []error) {
	fields := format.Fields(t, "parquet")
	if len(fields) == 0 {
		return []error{fieldError(at.path, fmt.Errorf("a %v has no exported field, and no UnmarshalText method", t))}
	}
	for _, field := range fields {
		inner := at
		inner.path += "." + field.Key
		_, err := tagOf(field)
		for i := range field.Index {
			if holder := t.FieldByIndex(field.Index[:i+1]); !holder.IsExported() && holder.Type.Kind() == reflect.Pointer {
				err = errors.New("it is behind an embedded pointer that is not exported, and so cannot be set")
			}
		}
		if err != nil {
			mistakes = append(mistakes, fieldError(inner.path, err))
		}
		mistakes = append(mistakes, checkReadable(field.Type, inner)...)
	}
	return mistakes
}
