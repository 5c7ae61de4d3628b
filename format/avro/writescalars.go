package avro

import (
	"encoding"
	"encoding/binary"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/google/uuid"
)

// scalarWriter returns the writer of a value that has no parts, or nil if the types do not fit.
func scalarWriter(n *node, t reflect.Type) writer {
	switch {
	case n.logical == decimalType:
		return decimalWriter(n, t)
	case n.isInteger():
		return integerWriter(n, t)
	case n.kind == "boolean" && t.Kind() == reflect.Bool:
		return func(_ *encoder, dst []byte, p unsafe.Pointer) []byte { return append(dst, *(*byte)(p)) }
	case n.kind == "float" || n.kind == "double":
		return floatWriter(n, t)
	case n.kind == "enum":
		return enumWriter(n, t)
	case n.kind == "string":
		return stringWriter(n, t)
	case n.kind == "bytes" || n.kind == "fixed":
		return bytesWriter(n, t)
	}
	return nil
}

func integerWriter(n *node, t reflect.Type) writer {
	count := integerOf(n, t)
	switch {
	case count == nil:
		return nil
	case n.kind == "long" && isSigned(t) && t.Size() == 8 && t != durationType:
		return func(_ *encoder, dst []byte, p unsafe.Pointer) []byte { return appendLong(dst, *(*int64)(p)) }
	case n.kind == "long":
		return func(e *encoder, dst []byte, p unsafe.Pointer) []byte { return appendLong(dst, count(e, p)) }
	}
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		value := count(e, p)
		if value != int64(int32(value)) {
			e.failf("%d does not fit in the schema's int", value)
		}
		return appendLong(dst, value)
	}
}

// counter returns the integer that stands for a variable's value.
type counter func(*encoder, unsafe.Pointer) int64

func integerOf(n *node, t reflect.Type) counter {
	switch {
	case t == timeType && instantUnits[n.logical] > 0:
		return instantCounter(n)
	case t == durationType && clockUnits[n.logical] > 0:
		unit := clockUnits[n.logical]
		return func(e *encoder, p unsafe.Pointer) int64 {
			d := *(*time.Duration)(p)
			if d%unit != 0 {
				e.failf("%v is too fine for a %v: truncate it first", d, n)
			}
			return int64(d / unit)
		}
	case t == durationType && n.logical != "":
		return nil
	}
	return map[reflect.Kind]counter{
		reflect.Int: widen[int], reflect.Int64: widen[int64], reflect.Int32: widen[int32], reflect.Int16: widen[int16], reflect.Int8: widen[int8],
		reflect.Uint: widen[uint], reflect.Uint64: widen[uint64], reflect.Uint32: widen[uint32], reflect.Uint16: widen[uint16], reflect.Uint8: widen[uint8],
	}[t.Kind()]
}

func widen[N integer](e *encoder, p unsafe.Pointer) int64 {
	value := *(*N)(p)
	if value > 0 && int64(value) < 0 {
		e.failf("%d does not fit in a long", value)
	}
	return int64(value)
}

func instantCounter(n *node) counter {
	unit := instantUnits[n.logical]
	if unit == day {
		return func(e *encoder, p unsafe.Pointer) int64 {
			// A date is that of the time's own zone, so that midnight anywhere names its day.
			t := *(*time.Time)(p)
			_, offset := t.Zone()
			seconds, perDay := t.Unix()+int64(offset), int64(day/time.Second)
			if seconds%perDay != 0 || t.Nanosecond() != 0 {
				e.failf("%v is not at midnight, and a date has no time of day", t)
			}
			return seconds / perDay
		}
	}
	perSecond := int64(time.Second / unit)
	limit := math.MaxInt64 / perSecond
	return func(e *encoder, p unsafe.Pointer) int64 {
		t := (*time.Time)(p)
		seconds, nanos := t.Unix(), uint32(t.Nanosecond())
		if nanos%uint32(unit) != 0 {
			e.failf("%v is too fine for a %v: call Truncate(%v) on it first, or use timestamp-nanos", *t, n, unit)
		} else if seconds >= limit || seconds < -limit {
			e.failf("%v is out of the range of a %v", *t, n)
		}
		return seconds*perSecond + int64(nanos/uint32(unit))
	}
}

func floatWriter(n *node, t reflect.Type) writer {
	if !isFloat(t) {
		return nil
	}
	single, double := t.Kind() == reflect.Float32, n.kind == "double"
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		var value float64
		if single {
			value = float64(*(*float32)(p))
		} else {
			value = *(*float64)(p)
		}
		if double {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(value))
		}
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(e.narrow(value)))
	}
}

func enumWriter(n *node, t reflect.Type) writer {
	text := textOf(t)
	if text == nil {
		return nil
	}
	indexes := map[string]int64{}
	for i, symbol := range n.symbols {
		indexes[symbol] = int64(i)
	}
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		symbol := text(e, p)
		i, ok := indexes[string(symbol)]
		if !ok {
			e.failf("%.60q is not a symbol of %v", symbol, n)
		}
		return appendLong(dst, i)
	}
}

func stringWriter(n *node, t reflect.Type) writer {
	text := textOf(t)
	switch {
	case n.logical == uuidType && isByteArray(t, len(uuid.UUID{})):
		return func(_ *encoder, dst []byte, p unsafe.Pointer) []byte {
			return appendBytes(dst, (*uuid.UUID)(p).String())
		}
	case text == nil:
		return nil
	case n.logical == uuidType:
		return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
			return appendBytes(dst, e.parseUUID(text(e, p)).String())
		}
	case t.Kind() == reflect.String && !writesText(t):
		return func(e *encoder, dst []byte, p unsafe.Pointer) []byte { return e.appendString(dst, *(*string)(p)) }
	}
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte { return e.appendString(dst, string(text(e, p))) }
}

func (e *encoder) parseUUID(text []byte) uuid.UUID {
	id, err := uuid.ParseBytes(text)
	if err != nil {
		e.failf("%.60q is no UUID", text)
	}
	return id
}

func bytesWriter(n *node, t reflect.Type) writer {
	raw := textOf(t)
	switch {
	case n.kind == "fixed" && isByteArray(t, n.size):
		raw = func(_ *encoder, p unsafe.Pointer) []byte { return unsafe.Slice((*byte)(p), n.size) }
	case isBytes(t):
		raw = func(_ *encoder, p unsafe.Pointer) []byte { return *(*[]byte)(p) }
	case n.logical == uuidType && raw != nil:
		return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
			id := e.parseUUID(raw(e, p))
			return append(dst, id[:]...)
		}
	case n.logical != "" || t.Kind() != reflect.String:
		return nil
	}
	if n.kind == "bytes" {
		return func(e *encoder, dst []byte, p unsafe.Pointer) []byte { return appendBytes(dst, raw(e, p)) }
	}
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		value := raw(e, p)
		if len(value) != n.size {
			e.failf("it has %d bytes, and the schema has a %v", len(value), n)
		}
		return append(dst, value...)
	}
}

// textOf returns what gives a variable's text, which must not be changed, or nil if the type has none.
func textOf(t reflect.Type) func(*encoder, unsafe.Pointer) []byte {
	switch {
	case writesText(t):
		return func(e *encoder, p unsafe.Pointer) []byte {
			text, err := reflect.NewAt(t, p).Interface().(encoding.TextMarshaler).MarshalText()
			e.fail(err)
			return text
		}
	case t.Kind() == reflect.String:
		return func(_ *encoder, p unsafe.Pointer) []byte {
			text := *(*string)(p)
			return unsafe.Slice(unsafe.StringData(text), len(text))
		}
	case isBytes(t):
		return func(_ *encoder, p unsafe.Pointer) []byte { return *(*[]byte)(p) }
	}
	return nil
}
