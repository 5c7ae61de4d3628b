package format

import (
	"errors"
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/weirstream/weir/format/internal/blocks"
)

var (
	errEmptyCell   = errors.New("is empty: fill it in, or make the field a pointer")
	errNotDuration = errors.New("is not a duration such as 1h30m")
	errNotBool     = errors.New("is neither true nor false")

	durationType = reflect.TypeFor[time.Duration]()
)

// cellReader turns cells into the values of fields.
type cellReader struct {
	times   timeParser
	numbers numberReader
	strings blocks.Strings
}

// setter sets the zero variable at p from a cell. Its error reads on from the cell's text.
type setter func(p unsafe.Pointer, cell []byte) error

// isPlainString reports whether any text at all is good for a type.
func isPlainString(t reflect.Type) bool {
	return t.Kind() == reflect.String && !reflect.PointerTo(t).Implements(textUnmarshaler)
}

func isPlainNumber(t reflect.Type) bool {
	return (isInteger(t) || isFloat(t)) && t != durationType && !reflect.PointerTo(t).Implements(textUnmarshaler)
}

func (r *cellReader) setterOf(t reflect.Type) setter {
	if t.Kind() == reflect.Pointer {
		elem := t.Elem()
		set := r.setterOf(elem)
		return func(p unsafe.Pointer, cell []byte) error {
			if len(trimSpace(cell)) == 0 {
				return nil
			}
			target := reflect.New(elem).UnsafePointer()
			*(*unsafe.Pointer)(p) = target
			return set(target, cell)
		}
	}
	if isPlainString(t) {
		return func(p unsafe.Pointer, cell []byte) error {
			*(*string)(p) = r.strings.Copy(cell)
			return nil
		}
	}
	set := r.valueSetter(t)
	return func(p unsafe.Pointer, cell []byte) error {
		cell = trimSpace(cell)
		if len(cell) == 0 {
			return errEmptyCell
		}
		return set(p, cell)
	}
}

func (r *cellReader) valueSetter(t reflect.Type) setter {
	switch {
	case t == timeType:
		return func(p unsafe.Pointer, cell []byte) (err error) {
			*(*time.Time)(p), err = r.times.parse(view(cell))
			return err
		}
	case t == durationType:
		return setDuration
	case reflect.PointerTo(t).Implements(textUnmarshaler):
		return func(p unsafe.Pointer, cell []byte) error { return unmarshalText(t, p, cell) }
	case t.Kind() == reflect.Bool:
		return setBool
	case isFloat(t):
		return r.floatSetter(numberTypeOf(t))
	}
	return r.integerSetter(numberTypeOf(t))
}

func setDuration(p unsafe.Pointer, cell []byte) error {
	d, err := time.ParseDuration(view(cell))
	if err != nil {
		return errNotDuration
	}
	*(*time.Duration)(p) = d
	return nil
}

func setBool(p unsafe.Pointer, cell []byte) error {
	switch word := view(cell); word {
	case "true", "TRUE", "True", "t", "yes", "y", "1":
		*(*bool)(p) = true
	case "false", "FALSE", "False", "f", "no", "n", "0":
	default:
		if lower := strings.ToLower(word); lower != word {
			return setBool(p, []byte(lower))
		}
		return errNotBool
	}
	return nil
}

// short reads a cell that is a short number, whose point, if it has one, is known to be the decimal mark.
func (r *cellReader) short(cell string) (shortNumber, bool) {
	number, end := readShortNumber(cell, 0)
	return number, end == len(cell) && (number.decimals == 0 || r.numbers.mark == '.' || r.numbers.mark == likelyPoint && number.decimals == 3)
}

func (r *cellReader) floatSetter(t numberType) setter {
	return func(p unsafe.Pointer, cell []byte) error {
		if number, ok := r.short(view(cell)); ok {
			t.storeShortFloat(p, number)
			return nil
		}
		number, err := r.numbers.plain(view(cell))
		if err != nil {
			return err
		}
		return t.storeFloat(p, number)
	}
}

func (r *cellReader) integerSetter(t numberType) setter {
	return func(p unsafe.Pointer, cell []byte) error {
		if number, ok := r.short(view(cell)); ok && t.storeShortInteger(p, number) {
			return nil
		}
		number, err := r.numbers.plain(view(cell))
		switch {
		case err != nil:
			return err
		case hidesDigits(number):
			return errLostDigits
		}
		return t.storeInteger(p, number)
	}
}
