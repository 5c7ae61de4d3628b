package cdc

import (
	"bytes"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// rowDecoder fills structs from the text of their columns. One goroutine uses it.
type rowDecoder struct {
	bindings []binding
	decoders []decoder
}

func newRowDecoder(bindings []binding) *rowDecoder {
	d := &rowDecoder{bindings: bindings}
	for _, b := range bindings {
		d.decoders = append(d.decoders, decoderOf(b.field.Type, b.column))
	}
	return d
}

func (d *rowDecoder) decode(values [][]byte, onlyKey bool, row reflect.Value) error {
	for i, decode := range d.decoders {
		b := &d.bindings[i]
		if onlyKey && !b.field.Key {
			continue
		}
		if err := decode(values[i], row.FieldByIndex(b.field.Index)); err != nil {
			return fmt.Errorf("column %q does not fit field %s (%s): %w", b.column.Name, b.field.Name, b.field.Type, err)
		}
	}
	return nil
}

// decoder sets an addressable zero value from the server's text, which is nil for NULL. It keeps none of the text.
type decoder func(text []byte, v reflect.Value) error

var (
	scannerType = reflect.TypeFor[sql.Scanner]()
	// byPgx gives the columns from which pgx reads these types exactly.
	byPgx = map[reflect.Type][]uint32{
		reflect.TypeFor[netip.Addr]():   {pgtype.InetOID},
		reflect.TypeFor[netip.Prefix](): {pgtype.InetOID, pgtype.CIDROID},
		reflect.TypeFor[[16]byte]():     {pgtype.UUIDOID},
	}
)

// decoderOf returns nil if the type cannot hold the column's values.
func decoderOf(t reflect.Type, c catalog.Column) decoder {
	switch {
	case t.Kind() == reflect.Pointer:
		return pointerTo(t.Elem(), decoderOf(t.Elem(), c))
	case reflect.PointerTo(t).Implements(scannerType):
		if wrapsFloat(t) && c.Type != pgtype.Float4OID && c.Type != pgtype.Float8OID {
			return nil // It would round in silence.
		}
		return scanned(c.Type)
	}
	decode := valueDecoderOf(t, c)
	if decode == nil {
		return nil
	}
	nilable := t.Kind() == reflect.Slice || t.Kind() == reflect.Map
	return func(text []byte, v reflect.Value) error {
		switch {
		case text != nil:
			return decode(text, v)
		case nilable:
			return nil
		}
		return errors.New("it is NULL, which only a pointer can hold")
	}
}

// valueDecoderOf is decoderOf for values that are not NULL.
func valueDecoderOf(t reflect.Type, c catalog.Column) decoder {
	isBytes := t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
	isJSON := c.Type == pgtype.JSONOID || c.Type == pgtype.JSONBOID
	switch {
	case t.Kind() == reflect.String:
		return decodeString
	case t == reflect.TypeFor[time.Time]():
		return only(c, timeDecoder(c.Type), pgtype.TimestamptzOID, pgtype.TimestampOID, pgtype.DateOID)
	case t == reflect.TypeFor[time.Duration]() && c.Type == pgtype.IntervalOID:
		return decodeDuration
	case byPgx[t] != nil:
		return only(c, scanned(c.Type), byPgx[t]...)
	case c.ElementType != 0:
		return arrayDecoderOf(t, c)
	case isBytes && (isJSON || c.Textual):
		return decodeRaw
	case isBytes:
		return only(c, decodeBytea, pgtype.ByteaOID)
	case isJSON:
		return guarded(decodeJSON)
	case t.Kind() == reflect.Bool:
		return only(c, decodeBool, pgtype.BoolOID)
	}
	return numberDecoderOf(t, c)
}

// only returns a decoder if the column has one of the types.
func only(c catalog.Column, decode decoder, oids ...uint32) decoder {
	if slices.Contains(oids, c.Type) {
		return decode
	}
	return nil
}

func pointerTo(t reflect.Type, decode decoder) decoder {
	if decode == nil {
		return nil
	}
	return func(text []byte, v reflect.Value) error {
		if text == nil {
			return nil
		}
		v.Set(reflect.New(t))
		return decode(text, v.Elem())
	}
}

// wrapsFloat reports whether a type is like sql.NullFloat64.
func wrapsFloat(t reflect.Type) bool {
	if t.Kind() == reflect.Struct && t.NumField() > 0 {
		t = t.Field(0).Type
	}
	return reflect.Zero(t).CanFloat()
}

// scanned leaves a value to pgx, which calls its Scan method if it has one.
func scanned(oid uint32) decoder {
	types := pgtype.NewMap()
	var plan pgtype.ScanPlan
	return guarded(func(text []byte, v reflect.Value) error {
		target := v.Addr().Interface()
		if plan == nil {
			plan = types.PlanScan(oid, pgtype.TextFormatCode, target)
		}
		return plan.Scan(bytes.Clone(text), target)
	})
}

// guarded is for decoders that may call the type's own methods: a panic there rejects only that row.
func guarded(decode decoder) decoder {
	return func(text []byte, v reflect.Value) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("decoding panicked: %v", cause)
			}
		}()
		return decode(text, v)
	}
}

func decodeString(text []byte, v reflect.Value) error {
	v.SetString(string(text))
	return nil
}

func decodeBool(text []byte, v reflect.Value) error {
	switch string(text) {
	case "t", "f":
		v.SetBool(text[0] == 't')
		return nil
	}
	return fmt.Errorf("%.60q is no boolean", text)
}

func decodeRaw(text []byte, v reflect.Value) error {
	v.SetBytes(bytes.Clone(text))
	return nil
}

func decodeBytea(text []byte, v reflect.Value) error {
	raw, err := hex.AppendDecode([]byte{}, bytes.TrimPrefix(text, []byte(`\x`)))
	v.SetBytes(raw)
	return err
}

// timeDecoder gives times in UTC, also for the types that have no zone.
func timeDecoder(oid uint32) decoder {
	scan := scanned(oid)
	return func(text []byte, v reflect.Value) error {
		err := scan(text, v)
		at := v.Addr().Interface().(*time.Time)
		*at = at.UTC()
		return err
	}
}

// decodeDuration counts a day as 24 hours.
func decodeDuration(text []byte, v reflect.Value) error {
	var interval pgtype.Interval
	if err := interval.Scan(string(text)); err != nil {
		return err
	}
	const microsInADay = int64(24 * time.Hour / time.Microsecond)
	const limit = math.MaxInt64 / int64(time.Microsecond)
	roughly := float64(interval.Days)*float64(microsInADay) + float64(interval.Microseconds)
	if interval.Months != 0 || math.Abs(roughly) >= float64(limit) {
		return fmt.Errorf("%s has months, or is too long: use pgtype.Interval", text)
	}
	v.SetInt((int64(interval.Days)*microsInADay + interval.Microseconds) * int64(time.Microsecond))
	return nil
}
