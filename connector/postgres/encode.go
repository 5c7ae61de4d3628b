package postgres

import (
	"encoding/binary"
	"fmt"
	"io"
	"reflect"

	"github.com/jackc/pgx/v5/pgtype"
)

// encoder appends an addressable value in PostgreSQL's binary format. It returns nil for NULL.
type encoder func(dst []byte, v reflect.Value) ([]byte, error)

// encoderOf returns nil if the column cannot take the type, or only by losing a part of it.
func encoderOf(types *pgtype.Map, t reflect.Type, c column) encoder {
	if t.Kind() == reflect.Pointer {
		return nullable(encoderOf(types, t.Elem(), c))
	}
	oid := c.Type
	if c.Textual {
		oid = pgtype.TextOID
	}
	zero := reflect.Zero(t)
	_, known := types.TypeForOID(oid)
	switch {
	case !known, zero.CanFloat() && (oid == pgtype.Int2OID || oid == pgtype.Int4OID || oid == pgtype.Int8OID):
		return nil
	case t.Kind() == reflect.String && oid == pgtype.UUIDOID:
		return parsing[pgtype.UUID](types, oid)
	case t.Kind() == reflect.String && oid == pgtype.NumericOID:
		return parsing[pgtype.Numeric](types, oid)
	}
	plan := types.PlanEncode(oid, pgtype.BinaryFormatCode, zero.Interface())
	if plan == nil {
		return nil
	}
	nilable := t.Kind() == reflect.Slice || t.Kind() == reflect.Map
	return direct(t, oid, func(dst []byte, v reflect.Value) ([]byte, error) {
		if nilable && v.IsNil() {
			return nil, nil
		}
		return plan.Encode(v.Interface(), dst)
	})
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

// parsing encodes a string that spells a value of type V.
func parsing[V any](types *pgtype.Map, oid uint32) encoder {
	return func(dst []byte, v reflect.Value) ([]byte, error) {
		var value V
		if err := types.Scan(oid, pgtype.TextFormatCode, []byte(v.String()), &value); err != nil {
			return nil, err
		}
		return types.Encode(oid, pgtype.BinaryFormatCode, value, dst)
	}
}

// value appends the binding's part of a row.
func (b *binding) value(dst []byte, row reflect.Value) ([]byte, error) {
	encoded, err := b.encode(dst, row.FieldByIndex(b.field.Index))
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", b.column.Name, err)
	}
	return encoded, nil
}

// appendRow appends a row of a binary COPY. On error it returns dst as it was.
func appendRow(dst []byte, bindings []binding, row reflect.Value) ([]byte, error) {
	out := binary.BigEndian.AppendUint16(dst, uint16(len(bindings)))
	for i := range bindings {
		out = append(out, 0xff, 0xff, 0xff, 0xff) // the length of NULL
		encoded, err := bindings[i].value(out, row)
		if err != nil {
			return dst, err
		}
		if encoded != nil {
			binary.BigEndian.PutUint32(encoded[len(out)-4:], uint32(len(encoded)-len(out)))
			out = encoded
		}
	}
	return out, nil
}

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
