package postgres

import (
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// encoder appends an addressable value in PostgreSQL's binary format. It returns nil for NULL.
type encoder func(dst []byte, v reflect.Value) ([]byte, error)

// floatTypes are those that keep a float's fraction.
var floatTypes = []uint32{pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, pgtype.JSONOID, pgtype.JSONBOID}

// encoderOf returns nil if the column cannot take the type, or only by losing a part of it.
func encoderOf(types *pgtype.Map, t reflect.Type, c column) encoder {
	oid, isValuer := c.Type, t.Implements(reflect.TypeFor[driver.Valuer]())
	switch {
	case t.Kind() == reflect.Pointer:
		return nullable(encoderOf(types, t.Elem(), c))
	case c.ElementType != 0 && isList(t) && !isValuer:
		return arrayEncoderOf(types, t, c)
	case c.ElementType == 0 && c.Textual:
		oid = pgtype.TextOID
	}
	zero := reflect.Zero(t)
	known, ok := types.TypeForOID(oid)
	if !ok || zero.CanFloat() && !isValuer && !slices.Contains(floatTypes, oid) {
		return nil
	}
	// pgx drops elements of slices that differ in length, so it gets no plain slice for an array.
	if _, isArray := known.Codec.(*pgtype.ArrayCodec); isArray && isList(t) && !isValuer {
		return nil
	}
	plan := types.PlanEncode(oid, pgtype.BinaryFormatCode, zero.Interface())
	if plan == nil {
		return nil
	}
	return direct(t, oid, planned(plan, t))
}

// planned encodes by a plan of pgx's, which may call the type's own methods. A panic there refuses only that value.
func planned(plan pgtype.EncodePlan, t reflect.Type) encoder {
	nilable := t.Kind() == reflect.Slice || t.Kind() == reflect.Map
	return func(dst []byte, v reflect.Value) (_ []byte, err error) {
		if nilable && v.IsNil() {
			return nil, nil
		}
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("encoding the %s panicked: %v", t, cause)
			}
		}()
		return plan.Encode(v.Interface(), dst)
	}
}

func nullable(encode encoder) encoder {
	if encode == nil {
		return nil
	}
	return func(dst []byte, v reflect.Value) ([]byte, error) {
		if v.IsNil() {
			return nil, nil
		}
		return encode(dst, v.Elem())
	}
}

// appendWithLength appends a value after its length, as in a row or an array.
func appendWithLength(dst []byte, encode encoder, v reflect.Value) ([]byte, error) {
	dst = append(dst, 0xff, 0xff, 0xff, 0xff) // the length of NULL
	encoded, err := encode(dst, v)
	if encoded == nil || err != nil {
		return dst, err
	}
	binary.BigEndian.PutUint32(encoded[len(dst)-4:], uint32(len(encoded)-len(dst)))
	return encoded, nil
}

// appendRow appends a row of a binary COPY. On error it returns dst as it was.
// If arrival is not negative, it follows as one more column.
func appendRow(dst []byte, bindings []binding, row reflect.Value, arrival int) (out []byte, err error) {
	out = binary.BigEndian.AppendUint16(dst, uint16(len(bindings)))
	for i := range bindings {
		b := &bindings[i]
		out, err = appendWithLength(out, b.encode, row.FieldByIndex(b.field.Index))
		if err != nil {
			return dst, b.blame(err)
		}
	}
	if arrival >= 0 {
		binary.BigEndian.PutUint16(out[len(dst):], uint16(len(bindings)+1))
		out = binary.BigEndian.AppendUint32(out, 4)
		out = binary.BigEndian.AppendUint32(out, uint32(arrival))
	}
	return out, nil
}

func (b *binding) blame(err error) error { return fmt.Errorf("column %q: %w", b.column.Name, err) }

const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// copyData is the input of a binary COPY. It makes rows as they are read, so
// that this process encodes while the server inserts.
type copyData struct {
	next, end int
	appendRow func(dst []byte, i int) []byte
	buffer    []byte
}

func newCopyData(from, to int, appendRow func([]byte, int) []byte) *copyData {
	return &copyData{from, to, appendRow, []byte(copyHeader)}
}

func (d *copyData) Read(p []byte) (int, error) {
	for ; d.next < d.end && len(d.buffer) < len(p); d.next++ {
		d.buffer = d.appendRow(d.buffer, d.next)
	}
	if len(d.buffer) == 0 {
		return 0, io.EOF
	}
	n := copy(p, d.buffer)
	if rest := d.buffer[n:]; len(rest) > n {
		d.buffer = rest // Moving what is left of a large row each time would be quadratic.
	} else {
		d.buffer = append(d.buffer[:0], rest...)
	}
	return n, nil
}
