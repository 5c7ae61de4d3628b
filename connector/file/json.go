package file

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// JSON reads JSON Lines: each line that is not blank is a T, as [format.JSON] reads it.
func JSON[T any](path string, options ...Option) stream.Source[T, Position] {
	return newSource(path, options, func(config sourceConfig) (func() decoder[T], error) {
		f := format.JSON[T](config.spelling.options...)
		_, err := f.NewDecoder()
		return func() decoder[T] {
			decode, _ := f.NewDecoder()
			return &jsonDecoder[T]{decodeMessage: decode}
		}, err
	})
}

type jsonDecoder[T any] struct {
	headless
	decodeMessage format.Decoder[T]
	buffer        []byte
}

func (d *jsonDecoder[T]) decode(line string, record *T) (progress, error) {
	if line = strings.TrimSpace(line); line == "" {
		return noRecord, nil
	}
	d.buffer = append(d.buffer[:0], line...)
	err := d.decodeMessage(d.buffer, record)
	if err != nil && (line == "{" || line[0] == '[' && reflect.TypeFor[T]().Kind() != reflect.Slice || errors.Is(err, format.ErrNotJSON) && strings.HasSuffix(line, "},")) {
		err = fmt.Errorf("%w. If this is a JSON array or indented JSON, one record a line is wanted: convert it with jq -c", err)
	}
	return endOfRecord, err
}

// JSONSink writes each record as a line of JSON, to files in dir that end in
// .jsonl. The bytes are those of [format.JSON], and a record that it refuses is rejected.
func JSONSink[T any](dir string, options ...SinkOption[T]) stream.Sink[T] {
	return newSink(dir, options, func(sinkConfig[T]) (encoder[T], error) {
		encode, err := format.JSON[T]().NewEncoder()
		return encoder[T]{extension: ".jsonl", append: asLines(encode)}, err
	})
}

// asLines returns a function that appends a record's message and a line end.
func asLines[T any](encode format.Encoder[T]) func([]byte, T) ([]byte, error) {
	current := new(T) // It spares each record a move to the heap.
	return func(dst []byte, record T) ([]byte, error) {
		*current = record
		line, err := encode(dst, current)
		return append(line, '\n'), err
	}
}
