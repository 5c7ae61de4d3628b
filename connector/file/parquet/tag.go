package parquet

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/format"
)

const (
	day = 24 * time.Hour
	// maxPrecision is the most digits that other programs read.
	maxPrecision = 38
)

// tag holds the options of a field's parquet tag. They apply to the elements of a slice and the values of a map too.
type tag struct {
	// unit is that of times. It is day for dates.
	unit             time.Duration
	precision, scale int
	// optional says that a file need not have the column.
	optional bool
}

var (
	defaultTag = tag{unit: time.Microsecond, precision: maxPrecision, scale: 9}
	timeUnits  = map[string]time.Duration{"date": day, "millis": time.Millisecond, "micros": time.Microsecond, "nanos": time.Nanosecond}
	// tagOption matches an option, which may have a comma between parentheses.
	tagOption     = regexp.MustCompile(`(?:\(.*?\)|[^,])+`)
	decimalOption = regexp.MustCompile(`^decimal\((\d{1,2}), ?(\d{1,2})\)$`)
)

func tagOf(field format.Field) (tag, error) {
	t, leaf := defaultTag, leafOf(field.Type)
	_, options, _ := strings.Cut(field.Tag.Get("parquet"), ",")
	for _, option := range tagOption.FindAllString(options, -1) {
		digits := decimalOption.FindStringSubmatch(option)
		switch {
		case option == "optional":
			t.optional = true
		case timeUnits[option] != 0 && leaf == timeType:
			t.unit = timeUnits[option]
		case digits != nil && leaf == decimalType:
			t.precision, _ = strconv.Atoi(digits[1])
			t.scale, _ = strconv.Atoi(digits[2])
			if t.precision < 1 || t.precision > maxPrecision || t.scale > t.precision {
				return t, fmt.Errorf("%s needs a precision from 1 to %d, and a scale of no more than that", option, maxPrecision)
			}
		default:
			return t, fmt.Errorf("a %v cannot have the option %q: any field can be optional, a time.Time can be "+
				"date, millis, micros or nanos, and a decimal.Decimal can be decimal(precision,scale)", field.Type, option)
		}
	}
	return t, nil
}

// leafOf returns the type within pointers, slices, arrays and maps.
func leafOf(t reflect.Type) reflect.Type {
	for range maxDepth {
		if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map {
			t = t.Elem()
		}
	}
	return t
}
