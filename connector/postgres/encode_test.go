package postgres

import (
	"bytes"
	"database/sql/driver"
	"io"
	"reflect"
	"testing"
	"testing/iotest"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

func agreesWithPgx[T any](t *testing.T, oid uint32, values *rapid.Generator[T]) {
	types := pgtype.NewMap()
	encode := encoderOf(exactTypes(), reflect.TypeFor[T](), catalog.Column{Type: oid})
	rapid.Check(t, func(t *rapid.T) {
		value := values.Draw(t, "value")
		got, err := encode([]byte{1}, reflect.ValueOf(&value).Elem())
		want, wantErr := types.Encode(oid, pgtype.BinaryFormatCode, value, []byte{1})
		if !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("got %x, %v; pgx gives %x, %v", got, err, want, wantErr)
		}
	})
}

type doubled int32

func (d doubled) Int64Value() (pgtype.Int8, error) {
	return pgtype.Int8{Int64: 2 * int64(d), Valid: true}, nil
}

type shouted string

func (s shouted) Value() (driver.Value, error) { return string(s) + "!", nil }

func TestValuesAreEncodedAsPgxDoes(t *testing.T) {
	agreesWithPgx(t, pgtype.Int8OID, rapid.Int64())
	agreesWithPgx(t, pgtype.Int8OID, rapid.Int8())
	agreesWithPgx(t, pgtype.Int4OID, rapid.Int())
	agreesWithPgx(t, pgtype.Int4OID, rapid.Ptr(rapid.Int32(), true))
	agreesWithPgx(t, pgtype.Float8OID, rapid.Float64())
	agreesWithPgx(t, pgtype.TextOID, rapid.String())
	agreesWithPgx(t, pgtype.Int8OID, rapid.Make[doubled]())
	agreesWithPgx(t, pgtype.TextOID, rapid.Make[shouted]())
	agreesWithPgx(t, pgtype.TimestamptzOID, rapid.Custom(func(t *rapid.T) time.Time {
		return time.Unix(rapid.Int64Range(-maxSeconds, maxSeconds).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanoseconds"))
	}))
}

func TestATimeThatWouldOverflowIsRefused(t *testing.T) {
	microsecondsAsSeconds := time.Unix(1_800_000_000_000_000, 0)
	for _, oid := range []uint32{pgtype.TimestamptzOID, pgtype.TimestampOID, pgtype.DateOID} {
		encode := encoderOf(exactTypes(), timeType, catalog.Column{Type: oid})
		if got, err := encode(nil, reflect.ValueOf(&microsecondsAsSeconds).Elem()); err == nil {
			t.Errorf("type %d got %x", oid, got)
		}
	}
}

func TestCopyDataIsTheSameInReadsOfAnySize(t *testing.T) {
	rows := [][]byte{[]byte("a"), nil, bytes.Repeat([]byte("0123456789"), 1000), []byte("z")}
	want := append([]byte(copyHeader), bytes.Join(rows, nil)...)
	for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
		data := newCopyData(0, len(rows), func(dst []byte, i int) []byte { return append(dst, rows[i]...) })
		if got, err := io.ReadAll(wrap(data)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %d bytes of %d: %v", len(got), len(want), err)
		}
	}
}

func TestCopyDataMakesNoRowOnceItIsStopped(t *testing.T) {
	data := newCopyData(0, 1, func([]byte, int) []byte { panic("the rows may be in use again") })
	data.stop()
	if got, err := io.ReadAll(data); err != nil || string(got) != copyHeader {
		t.Errorf("got %q, %v", got, err)
	}
}
