package cdc

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// decodeJSON is [json.Unmarshal], but refuses a number that a float has rounded.
func decodeJSON(text []byte, v reflect.Value) error {
	if err := json.Unmarshal(text, v.Addr().Interface()); err != nil {
		return err
	}
	floats := map[sizedFloat]bool{}
	addFloats(floats, v)
	if len(floats) == 0 {
		return nil
	}
	for _, token := range stringOrNumber.FindAll(text, -1) {
		for _, bits := range []int{32, 64} {
			f, err := strconv.ParseFloat(string(token), bits)
			if err == nil && floats[sizedFloat{f, bits}] && significant(string(token)) != significant(strconv.FormatFloat(f, 'e', -1, bits)) {
				return losesDigits(token)
			}
		}
	}
	return nil
}

// stringOrNumber matches strings too, so that it does not take the digits in one for a number.
var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?[0-9][-+.eE0-9]*`)

// significant returns a number's digits from the first to the last that is not zero.
func significant(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "-0")
}

type sizedFloat struct {
	value float64
	bits  int
}

// addFloats finds the floats in a value that was read from JSON.
func addFloats(floats map[sizedFloat]bool, v reflect.Value) {
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		floats[sizedFloat{v.Float(), v.Type().Bits()}] = true
	case reflect.Pointer, reflect.Interface:
		addFloats(floats, v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			addFloats(floats, element)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				addFloats(floats, value)
			}
		}
	}
}
