package avro

import (
	"encoding"
	"math"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/google/uuid"
)

// scalarReader returns the reader of a value that has no parts, or nil if the types do not fit.
func scalarReader(n *node, t reflect.Type) reader {
	switch {
	case n.logical == decimalType || n.logical == scaledType:
		return decimalReader(n, t)
	case n.isInteger():
		return integerReader(n, t)
	case n.kind == "boolean" && t.Kind() == reflect.Bool:
		return func(d *decoder, p unsafe.Pointer) { *(*bool)(p) = d.boolean() }
	case n.kind == "float" || n.kind == "double":
		return floatReader(n, t)
	case n.kind == "enum":
		return enumReader(n, t)
	case n.kind == "string":
		return stringReader(n, t)
	case n.kind == "bytes" || n.kind == "fixed":
		return bytesReader(n, t)
	}
	return nil
}

func integerReader(n *node, t reflect.Type) reader {
	switch {
	case t == timeType && instantUnits[n.logical] > 0:
		return instantReader(instantUnits[n.logical])
	case t == durationType && clockUnits[n.logical] > 0:
		return durationReader(clockUnits[n.logical])
	case t == durationType && n.logical != "":
		return nil
	case isSigned(t) && t.Size() == 8:
		return func(d *decoder, p unsafe.Pointer) { *(*int64)(p) = d.long() }
	case isSigned(t) && t.Size() == 4:
		return readNumber[int32]
	}
	return map[reflect.Kind]reader{
		reflect.Int16: readNumber[int16], reflect.Int8: readNumber[int8],
		reflect.Uint: readNumber[uint], reflect.Uint64: readNumber[uint64], reflect.Uint32: readNumber[uint32],
		reflect.Uint16: readNumber[uint16], reflect.Uint8: readNumber[uint8],
		reflect.Float64: readNumber[float64], reflect.Float32: readNumber[float32],
	}[t.Kind()]
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

// readNumber reads an integer into a type that may not hold it.
func readNumber[N integer | float32 | float64](d *decoder, p unsafe.Pointer) {
	written := d.long()
	held := N(written)
	// The largest long becomes 2^63 as a float, which some processors convert back to that long.
	if int64(held) != written || held < 0 != (written < 0) || written == math.MaxInt64 && held-1 == held {
		d.failf("%d does not fit in a %T", written, held)
	}
	*(*N)(p) = held
}

// maxDays keeps a date within what a [time.Time] holds.
const maxDays = math.MaxInt32

func instantReader(unit time.Duration) reader {
	switch unit {
	case time.Millisecond:
		return func(d *decoder, p unsafe.Pointer) { *(*time.Time)(p) = time.UnixMilli(d.long()).UTC() }
	case time.Microsecond:
		return func(d *decoder, p unsafe.Pointer) { *(*time.Time)(p) = time.UnixMicro(d.long()).UTC() }
	case time.Nanosecond:
		return func(d *decoder, p unsafe.Pointer) { *(*time.Time)(p) = time.Unix(0, d.long()).UTC() }
	}
	return func(d *decoder, p unsafe.Pointer) {
		days := d.long()
		if days > maxDays || days < -maxDays {
			d.failf("day %d does not fit in a time.Time", days)
		}
		*(*time.Time)(p) = time.Unix(days*int64(day/time.Second), 0).UTC()
	}
}

func durationReader(unit time.Duration) reader {
	return func(d *decoder, p unsafe.Pointer) {
		count := time.Duration(d.long())
		if count*unit/unit != count {
			d.failf("%d times %v does not fit in a time.Duration", count, unit)
		}
		*(*time.Duration)(p) = count * unit
	}
}

func floatReader(n *node, t reflect.Type) reader {
	switch single := t.Kind() == reflect.Float32; {
	case !isFloat(t):
		return nil
	case n.kind == "float" && single:
		return func(d *decoder, p unsafe.Pointer) { *(*uint32)(p) = d.bits32() }
	case n.kind == "float":
		return func(d *decoder, p unsafe.Pointer) { *(*float64)(p) = float64(math.Float32frombits(d.bits32())) }
	case single:
		return func(d *decoder, p unsafe.Pointer) { *(*float32)(p) = d.narrow(math.Float64frombits(d.bits64())) }
	}
	return func(d *decoder, p unsafe.Pointer) { *(*uint64)(p) = d.bits64() }
}

func (f *fault) narrow(wide float64) float32 {
	if float64(float32(wide)) != wide && !math.IsNaN(wide) {
		f.failf("%v would lose digits as a float of 32 bits", wide)
	}
	return float32(wide)
}

func enumReader(n *node, t reflect.Type) reader {
	if t.Kind() == reflect.String && !readsText(t) {
		return func(d *decoder, p unsafe.Pointer) {
			if i, ok := d.index(len(n.symbols)); ok {
				*(*string)(p) = n.symbols[i]
			}
		}
	}
	return textReader(t, func(d *decoder) []byte {
		if i, ok := d.index(len(n.symbols)); ok {
			return []byte(n.symbols[i])
		}
		return nil
	})
}

func stringReader(n *node, t reflect.Type) reader {
	switch {
	case t.Kind() == reflect.String && !readsText(t):
		return readString
	case n.logical == uuidType && isByteArray(t, len(uuid.UUID{})):
		return func(d *decoder, p unsafe.Pointer) { d.fail((*uuid.UUID)(p).UnmarshalText(d.bytes())) }
	}
	return textReader(t, (*decoder).bytes)
}

// rawBytes returns what takes the bytes of a bytes or a fixed from a message.
func rawBytes(n *node) func(*decoder) []byte {
	if n.kind == "bytes" {
		return (*decoder).bytes
	}
	return func(d *decoder) []byte { return d.fixed(int64(n.size)) }
}

func bytesReader(n *node, t reflect.Type) reader {
	raw := rawBytes(n)
	switch {
	case n.kind == "fixed" && isByteArray(t, n.size):
		return func(d *decoder, p unsafe.Pointer) { copy(unsafe.Slice((*byte)(p), n.size), raw(d)) }
	case isBytes(t):
		return func(d *decoder, p unsafe.Pointer) { *(*[]byte)(p) = slices.Clone(raw(d)) }
	case n.logical == uuidType:
		return textReader(t, func(d *decoder) []byte {
			var id uuid.UUID
			copy(id[:], raw(d))
			return []byte(id.String())
		})
	case n.logical == "" && t.Kind() == reflect.String:
		return textReader(t, raw)
	}
	return nil
}

// textReader returns the reader of a value that is given as text, or nil if the type takes no text.
func textReader(t reflect.Type, take func(*decoder) []byte) reader {
	switch {
	case readsText(t):
		return func(d *decoder, p unsafe.Pointer) {
			if text := take(d); d.err == nil {
				d.fail(reflect.NewAt(t, p).Interface().(encoding.TextUnmarshaler).UnmarshalText(text))
			}
		}
	case t.Kind() == reflect.String:
		return func(d *decoder, p unsafe.Pointer) { d.setString(p, take(d)) }
	case isBytes(t):
		return func(d *decoder, p unsafe.Pointer) { *(*[]byte)(p) = slices.Clone(take(d)) }
	}
	return nil
}
