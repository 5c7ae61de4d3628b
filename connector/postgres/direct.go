package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// The server counts time in microseconds from the year 2000.
	epochMicros = 946_684_800 * 1_000_000
	// Further than this from 1970, that count overflows.
	maxSeconds = 9_000_000_000_000
)

// direct speeds up the commonest pairs of types, for which pgx allocates twice
// a value. It leaves all else to the general encoder.
func direct(t reflect.Type, oid uint32, general encoder) encoder {
	switch zero := reflect.Zero(t); {
	case t == timeType:
		return timeEncoder(oid, general)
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
	}
	return general
}

// timeEncoder also refuses the times that pgx would wrap around to others.
func timeEncoder(oid uint32, general encoder) encoder {
	return func(dst []byte, v reflect.Value) ([]byte, error) {
		switch at := v.Addr().Interface().(*time.Time); {
		case at.Unix() < -maxSeconds || at.Unix() > maxSeconds:
			return nil, fmt.Errorf("the year %d is out of range", at.Year())
		case oid == pgtype.TimestamptzOID:
			return binary.BigEndian.AppendUint64(dst, uint64(at.UnixMicro()-epochMicros)), nil
		}
		return general(dst, v)
	}
}
