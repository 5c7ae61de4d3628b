// Package avro reads and writes Go structs as Avro.
//
// # Fields
//
// A struct's field is named by its avro tag, its json tag or its own name. If the schema has no field of exactly that name,
// letter case and underscores do not count. The fields of an embedded struct count as the outer struct's own. The avro tag takes options:
//
//	avro:"-"                     leaves the field out
//	avro:"total,decimal(12,2)"   gives the logical type to derive, or to assume where a schema has none: also uuid, date,
//	                             time-millis, time-micros, timestamp-millis, timestamp-micros and timestamp-nanos
//	avro:"total,alias=amount"    also reads the field of that name
//	avro:"currency,default=EUR"  is the value where the writer's schema lacks the field. It comes last, and is JSON unless it is text
//
// A decoder passes over the fields that the struct lacks. A field that the writer's schema lacks must have a default, or be a pointer.
// An encoder writes the schema's default for a field that the struct lacks, and refuses a struct with a field that the schema lacks.
//
// # Types
//
//	boolean                  bool
//	int, long                any integer or float
//	float, double            float32, float64
//	string, enum             string, []byte, or a type with UnmarshalText and MarshalText
//	bytes, fixed             []byte, string; for fixed also a byte array of its size
//	array, map, record       slice, map with string keys, struct
//	union with null          a pointer. Null is also read as an empty string, slice or map
//	union of several types   a struct with a pointer for each type, named as that is; or a type that fits them all
//	decimal                  string, an integer, a float, or a type with text such as decimal.Decimal and big.Rat
//	uuid                     string, [16]byte, uuid.UUID
//	date, timestamp-*        time.Time, in UTC
//	time-millis, -micros     time.Duration
//
// Debezium's own types for dates, times and decimals are read in the same way.
//
// A value that would change is an error, in either direction: a number that is out of range or would be rounded,
// a time that is finer than its unit, null for a number, and text that is not UTF-8.
//
// # Speed
//
// Schemas are parsed by [github.com/twmb/avro]. Messages are read and written by a plan that is made once from the schema and the type.
// Making that plan is also what finds every field that does not fit. Tests compare the plan's bytes and values with the library's.
package avro

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
)

// Option adjusts the schema that a format writes with.
type Option func(*settings)

type settings struct{ text, namespace string }

// Schema gives the schema to write with, as the text of an .avsc file. Without it, one is derived from the type.
func Schema(text string) Option { return func(s *settings) { s.text = text } }

// Namespace gives the namespace of a derived schema.
func Namespace(name string) Option { return func(s *settings) { s.namespace = name } }

// Format is the format of Avro's binary messages.
func Format[T any](options ...Option) schema.Format[T] {
	var s settings
	for _, option := range options {
		option(&s)
	}
	return schema.Format[T]{
		Language: schema.Avro,
		Own: func() (*schema.Schema, error) {
			if s.text != "" {
				return &schema.Schema{Text: s.text}, nil
			}
			return derive(reflect.TypeFor[T](), s.namespace)
		},
		NewDecoder: newDecoder[T],
		NewEncoder: newEncoder[T],
	}
}

func newDecoder[T any](writer *schema.Schema) (format.Decoder[T], error) {
	root, err := parse(writer)
	if err != nil {
		return nil, err
	}
	t, p := reflect.TypeFor[T](), newReadPlanner()
	read := p.plan(root, t, place{})
	if err := p.misfits.Err(t); err != nil {
		return nil, err
	}
	d := &decoder{}
	return func(message []byte, record *T) error {
		d.start(message)
		read(d, unsafe.Pointer(record))
		return d.finish()
	}, nil
}

func newEncoder[T any](s *schema.Schema) (format.Encoder[T], error) {
	root, err := parse(s)
	if err != nil {
		return nil, err
	}
	t, p := reflect.TypeFor[T](), newWritePlanner()
	write := p.plan(root, t, place{})
	if err := p.misfits.Err(t); err != nil {
		return nil, err
	}
	e := &encoder{}
	return func(dst []byte, record *T) ([]byte, error) {
		dst = write(e, dst, unsafe.Pointer(record))
		if e.err != nil {
			return nil, e.take()
		}
		return dst, nil
	}, nil
}

// maxDepth is how deeply records may nest.
const maxDepth = 1000

var errTooDeep = fmt.Errorf("its records nest more than %d deep", maxDepth)

// fault is the first thing that was wrong with a message or a record.
type fault struct {
	err error
	// path leads to the value, from as far out as the fault has come.
	path string
}

func (f *fault) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *fault) failf(format string, args ...any) { f.fail(fmt.Errorf(format, args...)) }

func (f *fault) within(step string) {
	if !errors.Is(f.err, errTooDeep) {
		f.path = step + f.path
	}
}

// take returns the fault as an error, and forgets it.
func (f *fault) take() error {
	err, path := f.err, f.path
	*f = fault{}
	if path == "" {
		return err
	}
	if path[0] == '.' {
		path = path[1:]
	}
	return fmt.Errorf("%.200q: %w", path, err)
}
