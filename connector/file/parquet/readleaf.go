package parquet

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"math/big"
	"math/bits"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	pq "github.com/parquet-go/parquet-go"
	schema "github.com/parquet-go/parquet-go/format"
	"github.com/shopspring/decimal"

	"github.com/weirstream/weir/format"
)

// leafReader sets an addressable variable to a value that is not null. An error rejects the row.
type leafReader func(value *pq.Value, v reflect.Value) error

// annotation returns a column's logical type if that is an A.
func annotation[A schema.LogicalTypeValue](column pq.Type) (a A, ok bool) {
	if logical := column.LogicalType(); logical != nil {
		a, ok = logical.Value.(A)
	}
	return a, ok
}

func is[A schema.LogicalTypeValue](column pq.Type) bool {
	_, ok := annotation[A](column)
	return ok
}

func isPlain(column pq.Type) bool {
	return column.LogicalType() == nil || column.LogicalType().Value == nil
}

func isBinary(column pq.Type) bool {
	return column.Kind() == pq.ByteArray || column.Kind() == pq.FixedLenByteArray
}

func isText(column pq.Type) bool {
	return isBinary(column) && (isPlain(column) || is[*schema.StringType](column) || is[*schema.EnumType](column) || is[*schema.JsonType](column))
}

func set[V any](v reflect.Value, to V) error {
	variable, _ := reflect.TypeAssert[*V](v.Addr())
	*variable = to
	return nil
}

// leafReaderOf returns nil if a type cannot hold a column's values.
func leafReaderOf(t reflect.Type, column pq.Type) leafReader {
	isUUID := column.Kind() == pq.FixedLenByteArray && column.Length() == len(uuid.UUID{}) && (isPlain(column) || is[*schema.UUIDType](column))
	switch {
	case is[*schema.NullType](column):
		return func(*pq.Value, reflect.Value) error { return errNull }
	case t == uuidType && isUUID:
		return readArray
	case t == rawJSONType || t.Kind() == reflect.Interface:
		return jsonReader(t, column)
	case reflect.PointerTo(t).Implements(textUnmarshaler) && isText(column):
		return readUnmarshaled
	case t == timeType:
		return timeReader(column)
	case t == decimalType:
		return decimalReader(column)
	case t == durationType && is[*schema.TimeType](column):
		clock, _ := annotation[*schema.TimeType](column)
		unit, integer := unitOf(clock.Unit), signedOf(column)
		return func(value *pq.Value, v reflect.Value) error { return set(v, time.Duration(integer(value))*unit) }
	case t.Kind() == reflect.String && is[*schema.UUIDType](column):
		return func(value *pq.Value, v reflect.Value) error {
			v.SetString(uuid.UUID(value.ByteArray()).String())
			return nil
		}
	case t.Kind() == reflect.String && isText(column):
		return readString
	case isBytes(t) && t.Kind() == reflect.Slice && isBinary(column) && !is[*schema.DecimalType](column):
		return readSlice
	case isBytes(t) && isBinary(column) && !is[*schema.DecimalType](column):
		return readArray
	case t.Kind() == reflect.Bool && column.Kind() == pq.Boolean:
		return func(value *pq.Value, v reflect.Value) error { v.SetBool(value.Boolean()); return nil }
	case reflect.Zero(t).CanFloat() && column.Kind() == pq.Float:
		return func(value *pq.Value, v reflect.Value) error { v.SetFloat(float64(value.Float())); return nil }
	case t.Kind() == reflect.Float64 && column.Kind() == pq.Double:
		return func(value *pq.Value, v reflect.Value) error { v.SetFloat(value.Double()); return nil }
	}
	return wholeNumberReader(t, column)
}

var errReadNotText = errors.New("the value is not UTF-8 text: read it into a []byte")

func readString(value *pq.Value, v reflect.Value) error {
	text := value.ByteArray()
	if !utf8.Valid(text) {
		return errReadNotText
	}
	v.SetString(string(text))
	return nil
}

func readSlice(value *pq.Value, v reflect.Value) error {
	v.SetBytes(append([]byte{}, value.ByteArray()...))
	return nil
}

func readArray(value *pq.Value, v reflect.Value) error {
	if n := len(value.ByteArray()); n != v.Len() {
		return fmt.Errorf("a %v cannot hold %d bytes", v.Type(), n)
	}
	copy(v.Bytes(), value.ByteArray())
	return nil
}

func readUnmarshaled(value *pq.Value, v reflect.Value) error {
	unmarshaler, _ := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	return unmarshaler.UnmarshalText(bytes.Clone(value.ByteArray()))
}

// jsonReader fills a json.RawMessage or an empty interface. The column must be JSON, or the string "1" would become a number.
func jsonReader(t reflect.Type, column pq.Type) leafReader {
	if t == rawJSONType && isText(column) {
		return readSlice
	}
	decode, err := format.JSON[any]().NewDecoder()
	if err != nil || !is[*schema.JsonType](column) {
		return nil
	}
	return func(value *pq.Value, v reflect.Value) error {
		var decoded any
		err := decode(value.ByteArray(), &decoded)
		if decoded != nil {
			v.Set(reflect.ValueOf(decoded))
		}
		return err
	}
}

func unitOf(unit schema.TimeUnit) time.Duration {
	switch unit.Value.(type) {
	case *schema.MilliSeconds:
		return time.Millisecond
	case *schema.MicroSeconds:
		return time.Microsecond
	default:
		return time.Nanosecond
	}
}

// julianDayOf1970 is the day on which Unix time starts, as INT96 counts days.
const julianDayOf1970 = 2_440_588

func timeReader(column pq.Type) leafReader {
	if stamp, ok := annotation[*schema.TimestampType](column); ok {
		unit := int64(unitOf(stamp.Unit))
		perSecond := int64(time.Second) / unit
		return func(value *pq.Value, v reflect.Value) error {
			return set(v, time.Unix(value.Int64()/perSecond, value.Int64()%perSecond*unit).UTC())
		}
	}
	switch {
	case is[*schema.DateType](column):
		return func(value *pq.Value, v reflect.Value) error {
			return set(v, time.Unix(int64(value.Int32())*secondsADay, 0).UTC())
		}
	case column.Kind() == pq.Int96:
		return func(value *pq.Value, v reflect.Value) error {
			words := value.Int96()
			nanos, days := int64(words[1])<<32|int64(words[0]), int64(int32(words[2]))-julianDayOf1970
			return set(v, time.Unix(days*secondsADay, nanos).UTC())
		}
	}
	return nil
}

// signedOf returns the function that reads a column of INT32 or INT64 as signed.
func signedOf(column pq.Type) func(*pq.Value) int64 {
	if column.Kind() == pq.Int32 {
		return func(value *pq.Value) int64 { return int64(value.Int32()) }
	}
	return func(value *pq.Value) int64 { return value.Int64() }
}

// integer is a whole number of up to 64 bits, with or without a sign.
type integer struct {
	magnitude uint64
	negative  bool
}

func (n integer) big() *big.Int {
	whole := new(big.Int).SetUint64(n.magnitude)
	if n.negative {
		whole.Neg(whole)
	}
	return whole
}

// integerOf returns the function that reads a column of integers, or nil for any other column.
func integerOf(column pq.Type) func(*pq.Value) integer {
	marked, isMarked := annotation[*schema.IntType](column)
	switch {
	case column.Kind() != pq.Int32 && column.Kind() != pq.Int64, !isMarked && !isPlain(column):
		return nil
	case isMarked && !marked.IsSigned && column.Kind() == pq.Int32:
		return func(value *pq.Value) integer { return integer{magnitude: uint64(value.Uint32())} }
	case isMarked && !marked.IsSigned:
		return func(value *pq.Value) integer { return integer{magnitude: value.Uint64()} }
	}
	signed := signedOf(column)
	return func(value *pq.Value) integer {
		n := signed(value)
		if n < 0 {
			return integer{-uint64(n), true}
		}
		return integer{magnitude: uint64(n)}
	}
}

// unscaledReader returns the function that reads the digits of a DECIMAL.
func unscaledReader(column pq.Type) func(*pq.Value) *big.Int {
	if !isBinary(column) {
		signed := signedOf(column)
		return func(value *pq.Value) *big.Int { return big.NewInt(signed(value)) }
	}
	return func(value *pq.Value) *big.Int {
		data := value.ByteArray()
		n := new(big.Int).SetBytes(data)
		if len(data) > 0 && data[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
		}
		return n
	}
}

func decimalReader(column pq.Type) leafReader {
	if marked, ok := annotation[*schema.DecimalType](column); ok {
		unscaled := unscaledReader(column)
		return func(value *pq.Value, v reflect.Value) error {
			return set(v, decimal.NewFromBigInt(unscaled(value), -marked.Scale))
		}
	}
	if read := integerOf(column); read != nil {
		return func(value *pq.Value, v reflect.Value) error {
			return set(v, decimal.NewFromBigInt(read(value).big(), 0))
		}
	}
	return nil
}

// wholeNumberReader fills a number of any type from a column of whole numbers, and rejects those that it cannot hold exactly.
func wholeNumberReader(t reflect.Type, column pq.Type) leafReader {
	setNumber, read := numberSetter(t), integerOf(column)
	tooLarge := func(n *big.Int) error { return fmt.Errorf("a %v cannot hold %.60s", t, n.String()) }
	marked, isDecimal := annotation[*schema.DecimalType](column)
	switch {
	case setNumber != nil && read != nil:
		return func(value *pq.Value, v reflect.Value) error {
			if n := read(value); !setNumber(v, n) {
				return tooLarge(n.big())
			}
			return nil
		}
	case setNumber != nil && isDecimal && marked.Scale == 0:
		unscaled := unscaledReader(column)
		return func(value *pq.Value, v reflect.Value) error {
			if n := unscaled(value); n.BitLen() > 64 || !setNumber(v, integer{new(big.Int).Abs(n).Uint64(), n.Sign() < 0}) {
				return tooLarge(n)
			}
			return nil
		}
	}
	return nil
}

// numberSetter returns a function that sets a variable if that can hold the number exactly, or nil if the type is no number.
func numberSetter(t reflect.Type) func(reflect.Value, integer) (fits bool) {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		limit := uint64(1) << (t.Bits() - 1)
		return func(v reflect.Value, n integer) bool {
			switch {
			case n.negative && n.magnitude <= limit:
				v.SetInt(-int64(n.magnitude))
			case n.magnitude < limit:
				v.SetInt(int64(n.magnitude))
			default:
				return false
			}
			return true
		}
	case zero.CanUint():
		return func(v reflect.Value, n integer) bool {
			if n.negative || v.OverflowUint(n.magnitude) {
				return false
			}
			v.SetUint(n.magnitude)
			return true
		}
	case zero.CanFloat():
		precision := map[int]int{32: 24, 64: 53}[t.Bits()]
		return func(v reflect.Value, n integer) bool {
			if bits.Len64(n.magnitude)-bits.TrailingZeros64(n.magnitude) > precision {
				return false
			}
			v.SetFloat(float64(n.magnitude))
			if n.negative {
				v.SetFloat(-v.Float())
			}
			return true
		}
	}
	return nil
}
