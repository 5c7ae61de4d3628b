package format

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// The functions here are the read functions of plans for values that have no parts.

var (
	errNull      = errors.New("would be read as zero: make the field a pointer")
	errSurrogate = errors.New(`has half of a surrogate pair, which is no character: a \uD800 to \uDFFF needs its other half`)
)

// readOther reads a value that is not of the plan's kind. That is a fault, unless it is a null that the type may have.
func readOther(d *jsonDecoder, pl *plan, _ unsafe.Pointer, b []byte, i int) int {
	end := valueEnd(b, i, d.depth)
	if byteAt(b, i) == 'n' {
		d.blame(i, pl.errNull)
	} else {
		d.blame(i, pl.errKind)
	}
	return end
}

func readString(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if byteAt(b, i) != '"' {
		return readOther(d, pl, p, b, i)
	}
	text, end := d.text(b, i)
	*(*string)(p) = d.strings.Copy(text)
	return end
}

func readBool(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	switch byteAt(b, i) {
	case 't':
		*(*bool)(p) = true
		return wordEnd(b, i, "true")
	case 'f':
		return wordEnd(b, i, "false")
	}
	return readOther(d, pl, p, b, i)
}

func startsNumber(c byte) bool { return isDigit(c) || c == '-' }

func readInteger(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if !startsNumber(byteAt(b, i)) {
		return readOther(d, pl, p, b, i)
	}
	if number, end := shortNumberAt(b, i); end != failed && pl.number.storeShortInteger(p, number) {
		return end
	}
	end := numberEnd(view(b), i)
	if end != failed {
		d.blame(i, pl.number.storeInteger(p, view(b[i:end])))
	}
	return end
}

func readFloat(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if !startsNumber(byteAt(b, i)) {
		return readOther(d, pl, p, b, i)
	}
	if number, end := shortNumberAt(b, i); end != failed {
		pl.number.storeShortFloat(p, number)
		return end
	}
	end := numberEnd(view(b), i)
	if end != failed {
		d.blame(i, pl.number.storeFloat(p, view(b[i:end])))
	}
	return end
}

// readNumberText reads a [json.Number], which may be in quotes.
func readNumberText(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) (end int) {
	switch c := byteAt(b, i); {
	case c == '"':
		end = readString(d, pl, p, b, i)
		if text := *(*string)(p); text == "" || numberEnd(text, 0) != len(text) {
			d.blame(i, pl.errKind)
		}
	case startsNumber(c):
		end = numberEnd(view(b), i)
		*(*string)(p) = d.strings.Copy(b[i:max(i, end)])
	default:
		return readOther(d, pl, p, b, i)
	}
	return end
}

func readTime(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) (end int) {
	var err error
	switch c := byteAt(b, i); {
	case c == '"':
		var text []byte
		text, end = d.text(b, i)
		*(*time.Time)(p), err = d.times.parse(view(text))
	case startsNumber(c):
		end = numberEnd(view(b), i)
		if end != failed {
			*(*time.Time)(p), err = d.times.parseEpoch(view(b[i:end]))
		}
	default:
		return readOther(d, pl, p, b, i)
	}
	d.blame(i, err)
	return end
}

func readPointer(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if byteAt(b, i) == 'n' {
		return wordEnd(b, i, "null")
	}
	target := reflect.New(pl.elem.typ).UnsafePointer()
	*(*unsafe.Pointer)(p) = target
	return pl.elem.read(d, pl.elem, target, b, i)
}

func readUnmarshaler(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	end := valueEnd(b, i, d.depth)
	if end != failed {
		d.blame(i, refusedBy(pl.typ, reflect.NewAt(pl.typ, p).Interface().(json.Unmarshaler).UnmarshalJSON(b[i:end:end])))
	}
	return end
}

func readTextUnmarshaler(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if byteAt(b, i) != '"' {
		return readOther(d, pl, p, b, i)
	}
	text, end := d.text(b, i)
	if end != failed {
		d.blame(i, unmarshalText(pl.typ, p, text))
	}
	return end
}

func unmarshalText(t reflect.Type, p unsafe.Pointer, text []byte) error {
	return refusedBy(t, reflect.NewAt(t, p).Interface().(encoding.TextUnmarshaler).UnmarshalText(text))
}

// refusedBy words the error of a type's own method, if there is one.
func refusedBy(t reflect.Type, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("is no %v: %w", t, err)
}

// readQuoted reads a string that holds the field's JSON.
func readQuoted(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	switch byteAt(b, i) {
	case '"':
	case 'n':
		return pl.elem.read(d, pl.elem, p, b, i)
	default:
		return readOther(d, pl, p, b, i)
	}
	text, end := d.text(b, i)
	// The inner value may have escapes too, and its faults have the place of the outer one.
	outer, buffer := d.fault, d.unescaped
	d.fault, d.unescaped = fault{}, nil
	if pl.elem.typ.Kind() != reflect.String {
		text = withoutLeadingZeros(text)
	}
	innerEnd := pl.elem.read(d, pl.elem, p, text, 0)
	err := d.fault.reason
	if innerEnd != len(text) {
		err = pl.errKind
	}
	d.fault, d.unescaped = outer, buffer
	d.blame(i, err)
	return end
}

// withoutLeadingZeros makes JSON of a quoted number such as "007" or "-01", which package json takes.
func withoutLeadingZeros(number []byte) []byte {
	if byteAt(number, 0) == '-' && byteAt(number, 1) == '0' && isDigit(byteAt(number, 2)) {
		return append([]byte{'-'}, withoutLeadingZeros(number[1:])...)
	}
	for byteAt(number, 0) == '0' && isDigit(byteAt(number, 1)) {
		number = number[1:]
	}
	return number
}

var errIntegerKey = errors.New("is not an integer, which the map's keys are")

func readIntegerKey(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	text, end := d.text(b, i)
	number := view(text)
	digits := strings.TrimLeft(number, "+-")
	if digits == "" || len(number) > len(digits)+1 || digitsEnd(digits, 0) != len(digits) {
		d.blame(i, errIntegerKey)
	} else {
		d.blame(i, pl.number.storeInteger(p, strings.TrimPrefix(number, "+")))
	}
	return end
}

// readAny reads a value as package json does for an empty interface.
func readAny(d *jsonDecoder, _ *plan, p unsafe.Pointer, b []byte, i int) (end int) {
	// The variables are the decoder's, since local ones would move to the heap. Values
	// may nest all the same, because a map or a slice is stored only once it is complete.
	value, v := (*any)(p), &d.untyped
	switch c := byteAt(b, i); c {
	case '"':
		var text []byte
		text, end = d.text(b, i)
		*value = d.strings.Copy(text)
	case '{':
		end = readMapOf[any](d, v.objectPlan, unsafe.Pointer(&v.object), b, i)
		*value, v.object = v.object, nil
	case '[':
		end = readSlice(d, v.arrayPlan, unsafe.Pointer(&v.array), b, i)
		*value, v.array = v.array, nil
	case 't', 'f':
		*value, end = c == 't', valueEnd(b, i, d.depth)
	case 'n':
		end = wordEnd(b, i, "null")
	default:
		end = readFloat(d, v.numberPlan, unsafe.Pointer(&v.number), b, i)
		*value = v.number
	}
	return end
}

// untyped has what readAny needs.
type untyped struct {
	objectPlan, arrayPlan, numberPlan *plan

	object map[string]any
	array  []any
	number float64
}

func newUntyped(plans planner) untyped {
	return untyped{
		objectPlan: plans.of(reflect.TypeFor[map[string]any]()),
		arrayPlan:  plans.of(reflect.TypeFor[[]any]()),
		numberPlan: plans.of(reflect.TypeFor[float64]()),
	}
}
