package format

import (
	"encoding"
	"encoding/json"
	"reflect"

	gojson "github.com/goccy/go-json"
)

var (
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
)

// appender is a writer that appends to a slice.
type appender struct{ bytes []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.bytes = append(a.bytes, p...)
	return len(p), nil
}

// newJSONEncoder writes with go-json, which gives the bytes of package json in a third of the time.
func newJSONEncoder[T any](s settings) Encoder[T] {
	out := new(appender)
	encoder := gojson.NewEncoder(out)
	encoder.SetEscapeHTML(!s.keepHTML)
	return func(dst []byte, record *T) ([]byte, error) {
		out.bytes = dst
		err := encoder.Encode(record)
		line := out.bytes
		out.bytes = nil
		if err != nil {
			return nil, err
		}
		return line[:len(line)-len("\n")], nil
	}
}
