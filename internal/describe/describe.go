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

// Value is like the verb %+v, but shows what pointers lead to, and no addresses.
func Value[T any](value T) string { return describe(reflect.ValueOf(value), map[uintptr]bool{}) }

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
		if v.Type() == reflect.TypeFor[time.Time]() {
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
