package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/weirstream/weir/stream"
)

// JSON reads JSON Lines: each line that is not blank is a T, as [json.Unmarshal]
// reads it. It rejects a line that is null, or that shares no field with T.
func JSON[T any](path string, options ...Option) stream.Source[T, Position] {
	return newSource(path, options, func(sourceConfig) (func() decoder[T], error) {
		return func() decoder[T] { return &jsonDecoder[T]{} }, checkVisible(reflect.TypeFor[T]())
	})
}

type jsonDecoder[T any] struct {
	headless
	buffer []byte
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
	value := reflect.ValueOf(record).Elem()
	switch {
	case err != nil && (line == "{" || line[0] == '[' && value.Kind() != reflect.Slice || strings.HasSuffix(line, "},")):
		return noRecord, errors.New("this is a JSON array or indented JSON, where one record a line is wanted: convert it with jq -c")
	case errors.As(err, new(*json.SyntaxError)):
		return noRecord, fmt.Errorf("the line is not JSON: %w", err)
	case err == nil && reflect.Indirect(value).Kind() == reflect.Struct && reflect.Indirect(value).IsZero():
		err = d.checkSomeFieldKnown()
	}
	return endOfRecord, err
}

// checkSomeFieldKnown tells a record of zeros from one whose names are all spelled another way.
func (d *jsonDecoder[T]) checkSomeFieldKnown() error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(d.buffer, &fields) != nil || len(fields) == 0 {
		return nil
	}
	for name := range fields {
		alone, err := json.Marshal(map[string]json.RawMessage{name: nil})
		if err != nil {
			return err
		}
		strict := json.NewDecoder(bytes.NewReader(alone))
		if strict.DisallowUnknownFields(); strict.Decode(new(T)) == nil {
			return nil
		}
	}
	return fmt.Errorf("none of the line's names is a field of %v: check their spelling", reflect.TypeFor[T]())
}
