package file

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weirstream/weir/stream"
)

// JSON reads JSON Lines: each line that is not blank is a T, as [json.Unmarshal] reads it.
//
// A struct's own fields also take the spellings of times that [CSV] does, and
// 1.0 for an integer. A line is rejected if it is null, has null for a number,
// bool or time that is no pointer, or shares no name with the struct.
func JSON[T any](path string, options ...Option) stream.Source[T, Position] {
	return newSource(path, options, func(config sourceConfig) (func() decoder[T], error) {
		return func() decoder[T] { return newJSONDecoder[T](config.spelling) }, checkVisible(reflect.TypeFor[T]())
	})
}

type jsonDecoder[T any] struct {
	headless
	// fields holds a struct's fields by their names in lower case. It is empty for other types.
	fields map[string]reflect.Type
	times  timeParser
	buffer []byte
}

var jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()

func newJSONDecoder[T any](s spelling) *jsonDecoder[T] {
	d := &jsonDecoder[T]{fields: map[string]reflect.Type{}, times: timeParser{layout: s.layout, zone: s.zone}}
	if t := withoutPointer(reflect.TypeFor[T]()); t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(jsonUnmarshaler) {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" && (field.IsExported() || name != "") {
				d.fields[strings.ToLower(cmp.Or(name, field.Name))] = field.Type
			}
		}
	}
	return d
}

func withoutPointer(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func (d *jsonDecoder[T]) decode(line string, record *T) (progress, error) {
	if line = strings.TrimSpace(line); line == "" {
		return noRecord, nil
	}
	if line == "null" {
		return noRecord, errors.New("the line is null, which is no record")
	}
	d.buffer = append(d.buffer[:0], line...)
	err := json.Unmarshal(d.buffer, record)
	value := reflect.Indirect(reflect.ValueOf(record).Elem())
	switch {
	case err != nil && (line == "{" || line[0] == '[' && value.Kind() != reflect.Slice || strings.HasSuffix(line, "},")):
		return noRecord, errors.New("this is a JSON array or indented JSON, where one record a line is wanted: convert it with jq -c")
	case err != nil && errors.As(err, new(*json.SyntaxError)):
		return noRecord, fmt.Errorf("the line is not JSON: %w", err)
	case len(d.fields) > 0 && line[0] == '{' && (err != nil || value.IsZero() || strings.Contains(line, "null")):
		err = d.lookCloser(record, err)
	}
	return endOfRecord, err
}

// lookCloser goes through the members of a line that package json has refused, or may have misread.
func (d *jsonDecoder[T]) lookCloser(record *T, refusal error) error {
	var members map[string]json.RawMessage
	err := json.Unmarshal(d.buffer, &members)
	if err != nil {
		return err
	}
	known := len(members) == 0
	for _, name := range slices.Sorted(maps.Keys(members)) {
		t, value := d.fields[strings.ToLower(name)], members[name]
		if t == nil {
			continue
		}
		known = true
		if members[name], err = d.respell(t, value); err != nil {
			return fmt.Errorf("%q: %.60s %w", name, value, err)
		}
	}
	if !known {
		return fmt.Errorf("none of the line's names is a field of %T: check their spelling", *record)
	}
	if refusal == nil {
		return nil
	}
	respelled, err := json.Marshal(members)
	*record = *new(T)
	return cmp.Or(err, json.Unmarshal(respelled, record))
}

// respell returns a value as package json reads it into a field of type t.
func (d *jsonDecoder[T]) respell(t reflect.Type, value json.RawMessage) (json.RawMessage, error) {
	zero := reflect.Zero(withoutPointer(t))
	integer := zero.CanInt() || zero.CanUint()
	var text string
	switch {
	case zero.Type() != timeType && reflect.PointerTo(zero.Type()).Implements(jsonUnmarshaler):
	case string(value) == "null":
		if t.Kind() != reflect.Pointer && (integer || zero.CanFloat() || t.Kind() == reflect.Bool || t == timeType) {
			return nil, errors.New("would be read as zero: make the field a pointer")
		}
	case zero.Type() == timeType && json.Unmarshal(value, &text) == nil:
		at, err := d.times.parse(text)
		if err != nil {
			return nil, err
		}
		return at.MarshalJSON()
	case integer:
		if whole, fraction, _ := bytes.Cut(value, []byte(".")); len(bytes.Trim(fraction, "0")) == 0 {
			return whole, nil
		}
	}
	return value, nil
}
