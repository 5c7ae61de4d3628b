package parquet

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
)

// maxDepth is how deep types may nest. A type that holds itself would do so for ever.
const maxDepth = 40

var (
	timeType    = reflect.TypeFor[time.Time]()
	decimalType = reflect.TypeFor[decimal.Decimal]()
	uuidType    = reflect.TypeFor[uuid.UUID]()
	rawJSONType = reflect.TypeFor[json.RawMessage]()

	durationType = reflect.TypeFor[time.Duration]()

	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
)

func withoutPointers(t reflect.Type) reflect.Type {
	for i := 0; i < maxDepth && t.Kind() == reflect.Pointer; i++ {
		t = t.Elem()
	}
	return t
}

func canBeNil(kind reflect.Kind) bool {
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array && t.Len() > 0) && t.Elem().Kind() == reflect.Uint8
}

// isBehindPointer reports whether a struct's field belongs to a struct that is embedded as a pointer.
func isBehindPointer(t reflect.Type, index []int) bool {
	for _, i := range index[:len(index)-1] {
		t = t.Field(i).Type
		if t.Kind() == reflect.Pointer {
			return true
		}
	}
	return false
}

// checkRecordType returns an error unless a type can be a row.
func checkRecordType(t reflect.Type) error {
	if row := withoutPointers(t); row.Kind() != reflect.Struct || row == timeType || row == decimalType {
		return fmt.Errorf("a row of Parquet is a struct with a field for each column, and %v is not", t)
	}
	return nil
}

// fieldError is what is wrong with a field, or with its value in one record.
func fieldError(path string, err error) error {
	if path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", strings.TrimPrefix(path, "."), err)
}

// place is where in a record a value is.
type place struct {
	levels
	path string
	tag  tag
	// outer has the types that hold the value.
	outer []reflect.Type
}

// enter notes that the values which follow are within one of type t.
func (at *place) enter(t reflect.Type) error {
	if slices.Contains(at.outer, t) || len(at.outer) >= maxDepth {
		return fmt.Errorf("a %v holds itself or is nested too deep, and a schema has an end", t)
	}
	at.outer = append(slices.Clip(at.outer), t)
	return nil
}

// element returns the place of the elements of a list or map.
func (at place) element() place {
	at.path += "[]"
	at.repeated++
	at.defined++
	return at
}

func noColumnError(t reflect.Type) error {
	return fmt.Errorf(`no column can hold a %v: leave the field out with the tag parquet:"-"`, t)
}
