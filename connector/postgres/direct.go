package postgres

import (
	"encoding/binary"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// The server counts time in microseconds from the year 2000.
const epochMicros = 946_684_800 * 1_000_000

// direct encodes the commonest pairs of types, for which pgx allocates twice
// a value. It leaves all else to the general encoder, also the values to refuse.
func direct(t reflect.Type, oid uint32, general encoder) encoder {
	switch zero := reflect.Zero(t); {
	case t == timeType && oid == pgtype.TimestamptzOID:
		return func(dst []byte, v reflect.Value) ([]byte, error) {
			if at := v.Addr().Interface().(*time.Time); inRange(*at) {
				return binary.BigEndian.AppendUint64(dst, uint64(at.UnixMicro()-epochMicros)), nil
			}
			return general(dst, v)
		}
	case t.NumMethod() > 0:
		// It may have an encoding of its own.
	case t.Kind() == reflect.String && oid == pgtype.TextOID:
		return func(dst []byte, v reflect.Value) ([]byte, error) { return append(dst, v.String()...), nil }
	case zero.CanInt() && oid == pgtype.Int8OID:
		return func(dst []byte, v reflect.Value) ([]byte, error) {
			return binary.BigEndian.AppendUint64(dst, uint64(v.Int())), nil
		}
	case zero.CanInt() && oid == pgtype.Int4OID:
		return func(dst []byte, v reflect.Value) ([]byte, error) {
			if n := v.Int(); n == int64(int32(n)) {
				return binary.BigEndian.AppendUint32(dst, uint32(n)), nil
			}
			return general(dst, v)
		}
	case t.Kind() == reflect.Float64 && oid == pgtype.Float8OID:
		return func(dst []byte, v reflect.Value) ([]byte, error) {
			return binary.BigEndian.AppendUint64(dst, math.Float64bits(v.Float())), nil
		}
	case zero.CanFloat() && oid == pgtype.NumericOID:
		// pgx would widen a float32 first, and write 0.1 as 0.10000000149011612.
		return func(dst []byte, v reflect.Value) ([]byte, error) {
			return appendNumeric(dst, strconv.FormatFloat(v.Float(), 'e', -1, t.Bits()))
		}
	}
	return general
}
