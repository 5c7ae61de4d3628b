package file

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/stream"
)

// rejectOf names a record that a sink cannot write by its contents, since
// nothing else about it is the same on every attempt.
func rejectOf[T any](record T, reason error) stream.Reject {
	data := describe(reflect.ValueOf(record), map[uintptr]bool{})
	return stream.Reject{
		Position: fmt.Sprintf("record-%016x", xxh3.HashString(data)),
		Reason:   fmt.Sprintf("cannot write %.200q: %v", data, reason),
		Data:     []byte(data),
	}
}

// describe is like the verb %+v, but shows what pointers lead to, and no addresses.
func describe(v reflect.Value, visited map[uintptr]bool) string {
	if !v.IsValid() {
		return "nil"
	}
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice {
		if visited[v.Pointer()] {
			return "…"
		}
		visited[v.Pointer()] = true
		defer delete(visited, v.Pointer())
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return describe(v.Elem(), visited)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return v.Type().String()
	case reflect.Struct:
		if v.Type() == timeType {
			text, _, _ := strings.Cut(fmt.Sprint(v), " m=")
			return text
		}
		for field, value := range v.Fields() {
			if field.IsExported() {
				parts = append(parts, field.Name+":"+describe(value, visited))
			}
		}
	case reflect.Slice, reflect.Array:
		for _, element := range v.Seq2() {
			parts = append(parts, describe(element, visited))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, describe(key, visited)+":"+describe(value, visited))
		}
		slices.Sort(parts)
	default:
		return fmt.Sprint(v)
	}
	return "{" + strings.Join(parts, " ") + "}"
}
