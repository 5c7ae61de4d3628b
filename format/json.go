package format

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
	"unicode/utf8"
	"unsafe"

	"github.com/weirstream/weir/format/internal/blocks"
)

// JSON is the format of messages that are one JSON value each.
//
// It writes the bytes of [json.Marshal] for a pointer to the record. It reads as
// [json.Unmarshal] does, with these differences, which hold at every depth:
//
//   - A name that a field has exactly wins over one in another letter case.
//   - An integer may be spelled 1.0 or 1e3, and a time in any way that can mean only one instant.
//   - It is an error to have null for a number, bool or time that is no pointer,
//     more elements than a Go array holds, or text that is not Unicode.
//
// A message is also refused if it is null, or has names of which the struct has none.
//
// Two names that match a field only in another letter case are an error. If the exact name comes twice, the
// last value replaces the first whole. Half of a surrogate pair, such as "\ud83d", is an error in a value
// that is read.
//
// Writing has one known difference from json.Marshal: for an array inside a map or an interface, the
// elements' pointer methods are called, as they are for a slice.
func JSON[T any](options ...Option) Format[T] {
	s := settingsOf(options)
	return Format[T]{
		NewDecoder: func() (Decoder[T], error) {
			d := newJSONDecoder(reflect.TypeFor[T](), s)
			decode := func(message []byte, record *T) error { return d.decode(message, unsafe.Pointer(record)) }
			return decode, cmp.Or(s.err, checkVisible(reflect.TypeFor[T](), jsonUnmarshaler, textUnmarshaler))
		},
		NewEncoder: func() (Encoder[T], error) {
			return newJSONEncoder[T](s), cmp.Or(s.err, checkVisible(reflect.TypeFor[T](), jsonMarshaler, textMarshaler))
		},
	}
}

// ErrNotJSON is in the error for a message that breaks JSON's grammar.
var ErrNotJSON = errors.New("it is not JSON")

// jsonDecoder reads messages into one type, in one pass, by a plan that is made from the type.
//
// No library applies the rules of [JSON] as it parses, and merely walking a message
// with the scanner of one takes nearly as long as all of this. So the scanner is our
// own. Package json words the errors of grammar, and fuzz tests compare the two.
//
// An error of grammar ends the pass. Any other fault is noted, and the pass goes on.
type jsonDecoder struct {
	root    *plan
	times   timeParser
	strings blocks.Strings
	untyped untyped
	// unescaped holds the last string that had escapes.
	unescaped []byte

	depth int
	fault fault
	// matches and doubts are stacks, with a part for each struct that is being read.
	matches []match
	doubts  []doubt
	// foreignEnd is the end of the last object that had members, but nothing for its struct.
	foreignEnd int
}

// fault is a value that is good JSON, but does not fit its variable.
type fault struct {
	// reason reads on from the value's text. It is nil if there is no fault.
	reason error
	at     int
	// path leads from the value out to the message.
	path []string
}

// maxKeptBytes is how large a buffer may be kept from one message to the next.
const maxKeptBytes = 1 << 20

func newJSONDecoder(t reflect.Type, s settings) *jsonDecoder {
	plans := planner{}
	return &jsonDecoder{root: plans.of(t), untyped: newUntyped(plans), times: newTimeParser(s)}
}

func (d *jsonDecoder) decode(message []byte, record unsafe.Pointer) error {
	b := message
	if byteAt(b, 0) != '{' {
		b = bytes.TrimSpace(bytes.TrimPrefix(b, []byte(byteOrderMark)))
	}
	d.depth, d.foreignEnd, d.matches, d.doubts = 0, 0, d.matches[:0], d.doubts[:0]
	end := d.root.read(d, d.root, record, b, 0)
	if cap(d.unescaped) > maxKeptBytes {
		d.unescaped = nil
	}
	if end == failed || end < len(b) && len(bytes.TrimSpace(b[end:])) > 0 {
		d.fault = fault{}
		return grammarError(b)
	}
	switch f := d.fault; {
	case b[0] == 'n':
		d.fault = fault{}
		return errors.New("it is null, which is no record")
	case f.reason != nil:
		d.fault = fault{}
		return f.describe(b)
	case end == d.foreignEnd:
		return foreignError(b[:end], d.root.typ)
	}
	return nil
}

// enter goes into an object or an array, unless that is too deep.
func (d *jsonDecoder) enter() bool {
	d.depth++
	return d.depth <= maxDepth
}

// blame notes a fault of the value at an index, unless the reason is nil or there is an earlier fault.
func (d *jsonDecoder) blame(at int, reason error) {
	if reason != nil && d.fault.reason == nil {
		d.fault = fault{reason: reason, at: at}
	}
}

func (d *jsonDecoder) faultSince(i int) bool { return d.fault.reason != nil && d.fault.at >= i }

func (f *fault) within(step string) { f.path = append(f.path, step) }

func (f *fault) describe(b []byte) error {
	value := b[f.at:valueEnd(b, f.at, 0)]
	if len(f.path) == 0 {
		return fmt.Errorf("%.60s %w", value, f.reason)
	}
	slices.Reverse(f.path)
	return fmt.Errorf("%.200q: %.60s %w", strings.TrimPrefix(strings.Join(f.path, ""), "."), value, f.reason)
}

func grammarError(b []byte) error {
	if !utf8.Valid(b) {
		return ErrNotText
	}
	return fmt.Errorf("%w: %w", ErrNotJSON, json.Unmarshal(b, new(json.RawMessage)))
}

func foreignError(object []byte, t reflect.Type) error {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // Its grammar has been checked.
	names := slices.Sorted(maps.Keys(members))
	return fmt.Errorf("it shares no name with %v, so the record would be all zeros. It has %.40q: check the json tags, and give the struct any envelope that the record is in",
		t, names[:min(len(names), 8)])
}
