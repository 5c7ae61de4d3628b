// Package describe prints a value in a way that is the same in every process, so that a hash of the text can name a rejected record.
package describe

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Record returns a record as JSON, or as [Value] prints it if it has no JSON form.
func Record[T any](record T) []byte {
	data, err := json.Marshal(record)
	if err != nil {
		return []byte(Value(record))
	}
	return data
}

// Value is like the verb %+v, but shows what pointers lead to, and no addresses. It leaves out unexported fields.
func Value[T any](value T) string {
	return printer{visited: map[uintptr]bool{}}.print(reflect.ValueOf(value))
}

// Whole is [Value] for telling values apart. It has unexported fields and types too, and calls no String method.
func Whole[T any](value T) string {
	return printer{whole: true, visited: map[uintptr]bool{}}.print(reflect.ValueOf(value))
}

type printer struct {
	whole bool
	// visited has the addresses that lead to the current value, so that a cycle ends.
	visited map[uintptr]bool
}

func (p printer) print(v reflect.Value) string {
	if !v.IsValid() {
		return "nil"
	}
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice {
		if p.visited[v.Pointer()] {
			return "…"
		}
		p.visited[v.Pointer()] = true
		defer delete(p.visited, v.Pointer())
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return p.print(v.Elem())
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return v.Type().String()
	case reflect.Struct:
		if v.Type() == timeType && v.CanInterface() {
			text, _, _ := strings.Cut(fmt.Sprint(v), " m=")
			return text
		}
		for field, value := range v.Fields() {
			if field.IsExported() || p.whole && !isCache(v.Type(), field) {
				parts = append(parts, field.Name+":"+p.print(value))
			}
		}
	case reflect.Slice, reflect.Array:
		for _, element := range v.Seq2() {
			parts = append(parts, p.print(element))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, p.print(key)+":"+p.print(value))
		}
		slices.Sort(parts)
	default:
		if p.whole {
			return fmt.Sprintf("%s(%#v)", v.Type(), v)
		}
		return fmt.Sprint(v)
	}
	if p.whole {
		parts = append(parts, v.Type().String())
	}
	return "{" + strings.Join(parts, " ") + "}"
}

var timeType = reflect.TypeFor[time.Time]()

// isCache reports whether an unexported field may change while its struct's value stays the same.
// A time's zone and a protobuf message's own bookkeeping are filled in on first use.
func isCache(owner reflect.Type, field reflect.StructField) bool {
	_, isMessage := reflect.PointerTo(owner).MethodByName("ProtoReflect")
	return isMessage || owner == timeType && field.Type.Kind() == reflect.Pointer
}
