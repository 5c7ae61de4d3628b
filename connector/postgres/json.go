package postgres

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/format"
)

// isDocument reports whether a type is written to a column of JSON as package json writes it. Strings and bytes hold the JSON text itself.
func isDocument(t reflect.Type) bool {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
		return t != reflect.TypeFor[json.RawMessage]()
	}
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map || isList(t) && t.Elem().Kind() != reflect.Uint8
}

// documentEncoder writes a value through its address. pgx would write a copy, and so pass over methods such as big.Int's MarshalJSON.
func documentEncoder(oid uint32) encoder {
	encode, _ := format.JSON[any]().NewEncoder() // It has no options that could be wrong.
	var document any
	return func(dst []byte, v reflect.Value) ([]byte, error) {
		if oid == pgtype.JSONBOID {
			dst = append(dst, 1) // the version of the format
		}
		document = v.Addr().Interface()
		longer, err := encode(dst, &document)
		document = nil
		if err != nil {
			return nil, err
		}
		return longer, checkJSONText(longer[len(dst):], v)
	}
}

func marshalJSON(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return text, checkJSONText(text, reflect.ValueOf(value))
}

// checkJSONText refuses a value with text that is not UTF-8, in place of which its JSON has \ufffd.
func checkJSONText(text []byte, v reflect.Value) error {
	if bytes.Contains(text, []byte(`\ufffd`)) && !allUTF8(v) {
		return errors.New("it holds text that is not UTF-8")
	}
	return nil
}

func allUTF8(v reflect.Value) bool {
	valid := true
	switch v.Kind() {
	case reflect.String:
		valid = utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		valid = allUTF8(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for key, element := range v.Seq2() {
			valid = valid && allUTF8(key) && allUTF8(element)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			valid = valid && allUTF8(field)
		}
	}
	return valid
}
