package file

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weirstream/weir/stream"
)

// JSONSink writes each record as a line of JSON, to files in dir that end in
// .jsonl. The bytes are those of [json.Marshal] for a pointer to the record, and
// a record that it refuses is rejected.
func JSONSink[T any](dir string, options ...SinkOption[T]) stream.Sink[T] {
	return newSink(dir, options, func(sinkConfig[T]) (encoder[T], error) {
		return encoder[T]{extension: ".jsonl", append: newJSONAppender[T]()}, checkVisible(reflect.TypeFor[T]())
	})
}

var (
	timeType        = reflect.TypeFor[time.Time]()
	jsonMarshaler   = reflect.TypeFor[json.Marshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// checkVisible refuses a struct of which package json would see nothing.
func checkVisible(t reflect.Type) error {
	if t.Kind() != reflect.Struct || marshalsItself(t) || reflect.PointerTo(t).Implements(jsonUnmarshaler) {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if field.IsExported() {
			return nil
		}
	}
	return fmt.Errorf("%v has no exported field, so its JSON would be empty: start the fields' names with a capital", t)
}

func marshalsItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(jsonMarshaler) || t.Implements(textMarshaler)
}

// newJSONAppender returns a function that appends a record's line. It writes
// structs of plain fields itself, and leaves all else to package json.
func newJSONAppender[T any]() func([]byte, T) ([]byte, error) {
	current := new(T)
	fields := plainFields(reflect.ValueOf(current).Elem())
	return func(dst []byte, record T) ([]byte, error) {
		*current = record
		if line, ok := appendFields(dst, fields); ok {
			return line, nil
		}
		encoded, err := json.Marshal(current)
		return append(append(dst, encoded...), '\n'), err
	}
}

// jsonField is a field of the record being written, and the text before its value.
type jsonField struct {
	lead  string
	value reflect.Value
}

var plainName = regexp.MustCompile(`^\w[\w-]*$`)

// plainFields returns the fields of a struct, or nil if any needs more of package json's rules than a name.
func plainFields(record reflect.Value) (fields []jsonField) {
	if record.Kind() != reflect.Struct || marshalsItself(record.Type()) {
		return nil
	}
	lead, taken := "{", map[string]bool{}
	for field, value := range record.Fields() {
		name := field.Tag.Get("json")
		if name == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		if name == "" {
			name = field.Name
		}
		special := field.Type != timeType && (marshalsItself(field.Type) || field.Type == reflect.TypeFor[json.Number]() || value.Kind() == reflect.Struct)
		if special || field.Anonymous || taken[name] || !plainName.MatchString(name) {
			return nil
		}
		fields = append(fields, jsonField{lead + `"` + name + `":`, value})
		lead, taken[name] = ",", true
	}
	return fields
}

// appendFields reports false if it meets a value that it does not write.
func appendFields(dst []byte, fields []jsonField) ([]byte, bool) {
	for i := range fields {
		v := fields[i].value
		dst = append(dst, fields[i].lead...)
		switch v.Kind() {
		case reflect.String:
			dst = appendJSONString(dst, v.String())
		case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
			dst = strconv.AppendInt(dst, v.Int(), 10)
		case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
			dst = strconv.AppendUint(dst, v.Uint(), 10)
		case reflect.Bool:
			dst = strconv.AppendBool(dst, v.Bool())
		case reflect.Float32, reflect.Float64:
			// Well outside this range, package json writes an exponent.
			if size := math.Abs(v.Float()); size != 0 && !(1e-5 < size && size < 1e20) {
				return nil, false
			}
			dst = strconv.AppendFloat(dst, v.Float(), 'f', -1, v.Type().Bits())
		case reflect.Struct:
			text, err := v.Addr().Interface().(*time.Time).AppendText(append(dst, '"'))
			if err != nil {
				return nil, false
			}
			dst = append(text, '"')
		default:
			return nil, false
		}
	}
	return append(dst, '}', '\n'), len(fields) > 0
}

// jsonEscapes holds what package json writes for each ASCII character, or nothing if that is the character itself.
var jsonEscapes = func() (escapes [utf8.RuneSelf]string) {
	for c := range escapes {
		if quoted, _ := json.Marshal(string(rune(c))); len(quoted) > len(`"c"`) {
			escapes[c] = string(quoted[1 : len(quoted)-1])
		}
	}
	return escapes
}()

func appendJSONString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	copied := 0
	for i, r := range s {
		switch {
		case r < utf8.RuneSelf:
			if escape := jsonEscapes[r]; escape != "" {
				dst, copied = append(append(dst, s[copied:i]...), escape...), i+1
			}
		case r == utf8.RuneError || r == '\u2028' || r == '\u2029':
			_, size := utf8.DecodeRuneInString(s[i:])
			quoted, _ := json.Marshal(s[i : i+size])
			dst, copied = append(append(dst, s[copied:i]...), quoted[1:len(quoted)-1]...), i+size
		}
	}
	return append(append(dst, s[copied:]...), '"')
}
