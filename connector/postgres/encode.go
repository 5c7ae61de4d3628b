package postgres

import (
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// encoder appends an addressable value in PostgreSQL's binary format. It returns nil for NULL.
type encoder func(dst []byte, v reflect.Value) ([]byte, error)

var valuerType = reflect.TypeFor[driver.Valuer]()

// floatTypes are those that keep a float's fraction.
var floatTypes = []uint32{pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, pgtype.JSONOID, pgtype.JSONBOID}

// encoderOf returns nil if the column cannot take the type, or only by losing a part of it.
func encoderOf(types *pgtype.Map, t reflect.Type, c catalog.Column) encoder {
	oid, isValuer := c.Type, reflect.PointerTo(t).Implements(valuerType)
	switch {
	case t.Kind() == reflect.Pointer:
		return nullable(encoderOf(types, t.Elem(), c))
	case c.ElementType != 0 && isList(t) && !isValuer:
		return arrayEncoderOf(types, t, c)
	case c.ElementType == 0 && c.Textual:
		oid = pgtype.TextOID
	case (oid == pgtype.JSONOID || oid == pgtype.JSONBOID) && isDocument(t) && !isValuer:
		return guarded(t, documentEncoder(oid))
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
	if isValuer && !t.Implements(valuerType) {
		// pgx finds the method only if it is given the value's address.
		plan := types.PlanEncode(oid, pgtype.BinaryFormatCode, reflect.New(t).Interface())
		return guarded(t, func(dst []byte, v reflect.Value) ([]byte, error) { return plan.Encode(v.Addr().Interface(), dst) })
	}
	plan := types.PlanEncode(oid, pgtype.BinaryFormatCode, zero.Interface())
	if plan == nil {
		return nil
	}
	return direct(t, oid, guarded(t, func(dst []byte, v reflect.Value) ([]byte, error) { return plan.Encode(v.Interface(), dst) }))
}

// guarded makes NULL of a nil slice or map. It is for encoders that may call the type's own methods: a panic there refuses only that value.
func guarded(t reflect.Type, encode encoder) encoder {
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
		return encode(dst, v)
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
	// mu is held while rows are made, which is on a goroutine of pgx's.
	mu        sync.Mutex
	next, end int
	appendRow func(dst []byte, i int) []byte
	buffer    []byte
}

func newCopyData(from, to int, appendRow func([]byte, int) []byte) *copyData {
	return &copyData{next: from, end: to, appendRow: appendRow, buffer: []byte(copyHeader)}
}

// stop returns once no more rows will be made. When a connection breaks, pgx returns without waiting for its goroutine.
func (d *copyData) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.end = d.next
}

func (d *copyData) Read(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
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
