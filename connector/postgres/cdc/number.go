package cdc

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// exactNumbers are the types that the server prints in plain decimal digits.
var exactNumbers = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.NumericOID}

// numberDecoderOf returns a decoder that refuses each number that would lose digits, or nil.
func numberDecoderOf(t reflect.Type, c catalog.Column) decoder {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return only(c, decodeInt, exactNumbers...)
	case zero.CanUint():
		return only(c, decodeUint, exactNumbers...)
	case !zero.CanFloat():
		return nil
	case c.Type == pgtype.Float4OID || c.Type == pgtype.Float8OID:
		return decodeFloat
	}
	return only(c, decodeDigitsAsFloat, exactNumbers...)
}

func losesDigits(text []byte) error {
	return fmt.Errorf("%.60s would lose digits: use a wider type, a decimal or a string", text)
}

// trimZeros drops the zeros at the end of a fraction, and then its point if nothing follows.
func trimZeros(text []byte) string {
	if bytes.IndexByte(text, '.') >= 0 {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	return string(text)
}

func decodeInt(text []byte, v reflect.Value) error {
	n, err := strconv.ParseInt(trimZeros(text), 10, 64)
	if err != nil || v.OverflowInt(n) {
		return losesDigits(text)
	}
	v.SetInt(n)
	return nil
}

func decodeUint(text []byte, v reflect.Value) error {
	n, err := strconv.ParseUint(trimZeros(text), 10, 64)
	if err != nil || v.OverflowUint(n) {
		return losesDigits(text)
	}
	v.SetUint(n)
	return nil
}

// decodeFloat gives a float32 only the numbers that it prints with the same digits.
func decodeFloat(text []byte, v reflect.Value) error {
	f, err := strconv.ParseFloat(string(text), 64)
	if err == nil && v.Kind() == reflect.Float32 {
		wide := f
		f, err = strconv.ParseFloat(string(text), 32)
		if f != wide && strconv.FormatFloat(f, 'e', -1, 32) != strconv.FormatFloat(wide, 'e', -1, 64) {
			return losesDigits(text)
		}
	}
	if err != nil {
		return losesDigits(text)
	}
	v.SetFloat(f)
	return nil
}

// decodeDigitsAsFloat takes a decimal number if the float prints as the same number, as it does for 0.1.
func decodeDigitsAsFloat(text []byte, v reflect.Value) error {
	digits, bits := trimZeros(text), v.Type().Bits()
	f, err := strconv.ParseFloat(digits, bits)
	if err != nil || !math.IsInf(f, 0) && strconv.FormatFloat(f, 'f', -1, bits) != digits {
		return losesDigits(text)
	}
	v.SetFloat(f)
	return nil
}
