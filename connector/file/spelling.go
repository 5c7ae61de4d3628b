package file

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/format"
)

// spelling is how a file writes numbers and times.
type spelling struct {
	// decimal is zero if the job has not named the mark.
	decimal     byte
	pointLikely bool
	layout      string
	zone        *time.Location
	options     []format.Option
}

// Decimal names the decimal mark of a CSV source's numbers: '.' or ','. The other then groups thousands.
func Decimal(mark byte) Option {
	return func(c *sourceConfig) {
		if c.spelling.decimal = mark; mark != '.' && mark != ',' {
			c.err = errors.New("the decimal mark must be '.' or ','")
		}
	}
}

// TimeLayout names the layout of a source's times, as for [time.Parse], such
// as "2/1/2006" for dates with the day first. The usual spellings are tried after it.
func TimeLayout(layout string) Option {
	return func(c *sourceConfig) {
		c.spelling.layout, c.spelling.options = layout, append(c.spelling.options, format.TimeLayout(layout))
	}
}

// TimeZone names the zone of a source's times that give none. Without it they are in UTC.
func TimeZone(zone *time.Location) Option {
	return func(c *sourceConfig) {
		c.spelling.options = append(c.spelling.options, format.TimeZone(zone))
		if c.spelling.zone = zone; zone == nil {
			c.err = errors.New("the time zone is nil")
		}
	}
}

// setter sets a field from a cell. Its error reads on from the cell's text.
type setter func(field reflect.Value, cell string) error

func (s spelling) setterOf(t reflect.Type) setter {
	if t.Kind() == reflect.Pointer {
		set := s.setterOf(t.Elem())
		return func(field reflect.Value, cell string) error {
			if blank(cell) {
				return nil
			}
			field.Set(reflect.New(t.Elem()))
			return set(field.Elem(), cell)
		}
	}
	if t.Kind() == reflect.String && !reflect.PointerTo(t).Implements(textUnmarshaler) {
		return func(field reflect.Value, cell string) error {
			field.SetString(cell)
			return nil
		}
	}
	set := s.valueSetter(t)
	return func(field reflect.Value, cell string) error {
		if cell = strings.TrimSpace(cell); cell == "" {
			return errors.New("is empty: fill it in, or make the field a pointer")
		}
		return set(field, cell)
	}
}

func (s spelling) valueSetter(t reflect.Type) setter {
	switch {
	case t == timeType:
		times := &timeParser{layout: s.layout, zone: s.zone}
		return func(field reflect.Value, cell string) (err error) {
			*field.Addr().Interface().(*time.Time), err = times.parse(cell)
			return err
		}
	case t == durationType:
		return setDuration
	case reflect.PointerTo(t).Implements(textUnmarshaler):
		return setText
	case t.Kind() == reflect.Bool:
		return setBool
	}
	return s.setNumber
}

func setDuration(field reflect.Value, cell string) error {
	d, err := time.ParseDuration(cell)
	if field.SetInt(int64(d)); err != nil {
		return errors.New("is not a duration such as 1h30m")
	}
	return nil
}

func setText(field reflect.Value, cell string) error {
	if err := field.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(cell)); err != nil {
		return fmt.Errorf("is no %v: %w", field.Type(), err)
	}
	return nil
}

func setBool(field reflect.Value, cell string) error {
	switch strings.ToLower(cell) {
	case "true", "t", "yes", "y", "1":
		field.SetBool(true)
	case "false", "f", "no", "n", "0":
	default:
		return errors.New("is neither true nor false")
	}
	return nil
}

func (s spelling) setNumber(field reflect.Value, cell string) error {
	number, err := s.plainNumber(cell)
	if err != nil {
		return err
	}
	whole, fraction, _ := strings.Cut(number, ".")
	switch bits := field.Type().Bits(); {
	case field.CanFloat():
		var f float64
		f, err = strconv.ParseFloat(number, bits)
		field.SetFloat(f)
	case strings.ContainsAny(number, "eE"):
		return errors.New("has an exponent, so digits may have been lost: save the column as whole numbers")
	case strings.Trim(fraction, "0") != "":
		return errors.New("is not a whole number")
	case field.CanInt():
		var n int64
		n, err = strconv.ParseInt(whole, 10, bits)
		field.SetInt(n)
	default:
		var n uint64
		n, err = strconv.ParseUint(whole, 10, bits)
		field.SetUint(n)
	}
	if err != nil {
		return fmt.Errorf("does not fit in %v", field.Type())
	}
	return nil
}

// EpochUnit has numbers read into times as counts of a unit since 1970. See [format.EpochUnit].
func EpochUnit(unit time.Duration) Option {
	return func(c *sourceConfig) { c.spelling.options = append(c.spelling.options, format.EpochUnit(unit)) }
}
