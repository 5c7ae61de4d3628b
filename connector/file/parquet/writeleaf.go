package parquet

import (
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"time"
	"unicode/utf8"

	pq "github.com/parquet-go/parquet-go"
	"github.com/shopspring/decimal"
)

// leafWriter appends the rest of a cell that is not null. The value is addressable.
type leafWriter func(dst []byte, v reflect.Value) ([]byte, error)

func appendNumber(dst []byte, bits uint64) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(dst, bits), nil
}

func appendBytes[B string | []byte](dst []byte, value B) ([]byte, error) {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...), nil
}

// Some readers refuse a whole file for one such string.
var errNotText = errors.New("the text is not UTF-8: use a []byte for other data")

func appendText(dst []byte, text string) ([]byte, error) {
	if !utf8.ValidString(text) {
		return nil, errNotText
	}
	return appendBytes(dst, text)
}

// leafWriterOf returns the column for a type, or nil if the type needs several or can have none.
func leafWriterOf(t reflect.Type, options tag) (pq.Node, leafWriter) {
	appendRaw := func(dst []byte, v reflect.Value) ([]byte, error) { return appendBytes(dst, v.Bytes()) }
	switch {
	case t == timeType:
		return timeWriter(options.unit)
	case t == decimalType:
		return decimalWriter(options.precision, options.scale)
	case t == uuidType:
		return pq.UUID(), appendRaw
	case t == rawJSONType || t.Kind() == reflect.Interface:
		return pq.JSON(), appendJSON
	case reflect.PointerTo(t).Implements(textMarshaler):
		return pq.String(), appendMarshaled
	case isBytes(t) && t.Kind() == reflect.Slice:
		return pq.Leaf(pq.ByteArrayType), appendRaw
	case isBytes(t):
		return pq.Leaf(pq.FixedLenByteArrayType(t.Len())), appendRaw
	}
	return basicWriter(t)
}

func basicWriter(t reflect.Type) (pq.Node, leafWriter) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return pq.String(), func(dst []byte, v reflect.Value) ([]byte, error) { return appendText(dst, v.String()) }
	case t.Kind() == reflect.Bool:
		return pq.Leaf(pq.BooleanType), func(dst []byte, v reflect.Value) ([]byte, error) {
			if v.Bool() {
				return appendNumber(dst, 1)
			}
			return appendNumber(dst, 0)
		}
	case zero.CanInt():
		return pq.Int(t.Bits()), func(dst []byte, v reflect.Value) ([]byte, error) { return appendNumber(dst, uint64(v.Int())) }
	case zero.CanUint():
		return pq.Uint(t.Bits()), func(dst []byte, v reflect.Value) ([]byte, error) { return appendNumber(dst, v.Uint()) }
	case t.Kind() == reflect.Float32:
		return pq.Leaf(pq.FloatType), func(dst []byte, v reflect.Value) ([]byte, error) {
			return appendNumber(dst, uint64(math.Float32bits(float32(v.Float()))))
		}
	case t.Kind() == reflect.Float64:
		return pq.Leaf(pq.DoubleType), func(dst []byte, v reflect.Value) ([]byte, error) {
			return appendNumber(dst, math.Float64bits(v.Float()))
		}
	}
	return nil, nil
}

func appendJSON(dst []byte, v reflect.Value) ([]byte, error) {
	text, err := json.Marshal(v.Interface())
	if err != nil {
		return nil, err
	}
	return appendText(dst, string(text))
}

func appendMarshaled(dst []byte, v reflect.Value) ([]byte, error) {
	marshaler, _ := reflect.TypeAssert[encoding.TextMarshaler](v.Addr())
	text, err := marshaler.MarshalText()
	if err != nil {
		return nil, err
	}
	return appendText(dst, string(text))
}

func timeWriter(unit time.Duration) (pq.Node, leafWriter) {
	if unit == day {
		return pq.Date(), appendDate
	}
	units := map[time.Duration]pq.TimeUnit{time.Millisecond: pq.Millisecond, time.Microsecond: pq.Microsecond, time.Nanosecond: pq.Nanosecond}
	perSecond := int64(time.Second / unit)
	maxSeconds := math.MaxInt64/perSecond - 1
	return pq.Timestamp(units[unit]), func(dst []byte, v reflect.Value) ([]byte, error) {
		t, _ := reflect.TypeAssert[time.Time](v)
		seconds, nanos := t.Unix(), uint32(t.Nanosecond())
		fraction := nanos / uint32(unit)
		if fraction*uint32(unit) != nanos {
			return nil, fmt.Errorf(`%s would lose digits in a column that counts in %v: Truncate the time, or give the field the tag parquet:",nanos"`,
				t.Format(time.RFC3339Nano), unit)
		}
		if seconds > maxSeconds || seconds < -maxSeconds {
			return nil, fmt.Errorf("%s is out of the range of a column that counts in %v", t.Format(time.RFC3339Nano), unit)
		}
		return appendNumber(dst, uint64(seconds*perSecond+int64(fraction)))
	}
}

const secondsADay = int64(day / time.Second)

// appendDate takes the date that a time has in its own zone.
func appendDate(dst []byte, v reflect.Value) ([]byte, error) {
	t, _ := reflect.TypeAssert[time.Time](v)
	_, offset := t.Zone()
	seconds := t.Unix() + int64(offset)
	days := seconds / secondsADay
	if seconds%secondsADay != 0 || t.Nanosecond() != 0 || int64(int32(days)) != days {
		return nil, fmt.Errorf("%s is not the midnight that starts a date, and the column holds only the date", t.Format(time.RFC3339Nano))
	}
	return appendNumber(dst, uint64(days))
}

const (
	maxInt32Digits = 9
	maxInt64Digits = 18
	wideBytes      = 16
)

func decimalWriter(precision, scale int) (pq.Node, leafWriter) {
	physical := pq.Int64Type
	if precision <= maxInt32Digits {
		physical = pq.Int32Type
	} else if precision > maxInt64Digits {
		physical = pq.FixedLenByteArrayType(wideBytes)
	}
	limit, wrapAround := powerOfTen(precision), new(big.Int).Lsh(big.NewInt(1), 8*wideBytes)
	return pq.Decimal(scale, precision, physical), func(dst []byte, v reflect.Value) ([]byte, error) {
		d, _ := reflect.TypeAssert[decimal.Decimal](v)
		unscaled, exact := unscaledOf(d, scale)
		if !exact || unscaled.CmpAbs(limit) >= 0 {
			return nil, fmt.Errorf(`%.60se%d would lose digits in a DECIMAL(%d,%d): Round it, or give the field a tag such as parquet:",decimal(38,18)"`,
				d.Coefficient().String(), d.Exponent(), precision, scale)
		}
		if precision <= maxInt64Digits {
			return appendNumber(dst, uint64(unscaled.Int64()))
		}
		if unscaled.Sign() < 0 {
			unscaled.Add(unscaled, wrapAround)
		}
		var wide [wideBytes]byte
		return appendBytes(dst, unscaled.FillBytes(wide[:]))
	}
}

// unscaledOf returns d times 10 to the power of scale. It reports false if that is no whole number, or is far too large.
func unscaledOf(d decimal.Decimal, scale int) (_ *big.Int, exact bool) {
	n, shift := d.Coefficient(), int(d.Exponent())+scale
	switch {
	case n.Sign() == 0 || shift == 0:
		return n, true
	case shift > maxPrecision || -shift > n.BitLen():
		return nil, false
	case shift > 0:
		return n.Mul(n, powerOfTen(shift)), true
	}
	_, rest := n.QuoRem(n, powerOfTen(-shift), new(big.Int))
	return n, rest.Sign() == 0
}

var smallPowers = func() (powers [maxPrecision + 1]*big.Int) {
	for i := range powers {
		powers[i] = decimal.New(1, int32(i)).BigInt()
	}
	return powers
}()

// powerOfTen returns a number that must not be changed.
func powerOfTen(exponent int) *big.Int {
	if exponent < len(smallPowers) {
		return smallPowers[exponent]
	}
	return decimal.New(1, int32(exponent)).BigInt()
}
