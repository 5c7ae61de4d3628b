package file

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirstream/weir/stream"
)

// CSVSink writes each struct as a row, to files in dir that end in .csv and
// start with a header. Columns are named as for [CSV].
//
// Text that a spreadsheet would run as a formula is written with an apostrophe in front.
func CSVSink[T any](dir string, options ...SinkOption[T]) stream.Sink[T] {
	return newSink(dir, options, func(config sinkConfig[T]) (encoder[T], error) {
		columns, err := columnsOf(reflect.TypeFor[T](), textMarshaler)
		current, cells := new(T), cellWriter{config.verbatim}
		var header []byte
		var fields []reflect.Value
		for _, c := range columns {
			header = append(appendQuoted(header, c.name), ',')
			fields = append(fields, reflect.ValueOf(current).Elem().FieldByIndex(c.index))
		}
		return encoder[T]{extension: ".csv", header: endRow(header), append: func(dst []byte, record T) (_ []byte, err error) {
			*current = record
			for i, field := range fields {
				if dst, err = cells.append(dst, field); err != nil {
					return nil, fmt.Errorf("column %q: %w", columns[i].name, err)
				}
				dst = append(dst, ',')
			}
			return endRow(dst), nil
		}}, err
	})
}

// Verbatim has a CSV sink write text with no guard against formulas, for files that only programs read.
func Verbatim[T any]() SinkOption[T] { return func(c *sinkConfig[T]) { c.verbatim = true } }

// endRow replaces the comma after the last cell with a line end.
func endRow(row []byte) []byte {
	if len(row) <= 1 {
		return append(row[:0], "\"\"\n"...) // readers pass over an empty line
	}
	row[len(row)-1] = '\n'
	return row
}

type cellWriter struct{ verbatim bool }

func (w cellWriter) append(dst []byte, v reflect.Value) ([]byte, error) {
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return dst, nil
		}
		v = v.Elem()
	}
	switch value := v.Addr().Interface().(type) {
	case *time.Time:
		return value.AppendText(dst)
	case *time.Duration:
		return append(dst, value.String()...), nil
	case encoding.TextMarshaler:
		text, err := value.MarshalText()
		if err != nil || (spelling{decimal: '.'}).isPlain(string(text)) {
			return append(dst, text...), err
		}
		return w.appendText(dst, string(text))
	}
	switch {
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return nil, fmt.Errorf("%v is not a finite number", v.Float())
	case v.CanFloat():
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, v.Type().Bits()), nil
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(dst, v.Bool()), nil
	}
	return w.appendText(dst, v.String())
}

func (w cellWriter) appendText(dst []byte, text string) ([]byte, error) {
	if !isText(text) {
		return nil, errors.New("it is not UTF-8 text")
	}
	if !w.verbatim {
		text = defuse(text)
	}
	return appendQuoted(dst, text), nil
}

// defuse puts an apostrophe where a formula could start. That is also after a
// semicolon, tab or line end, since a spreadsheet that expects another separator
// than the comma cuts cells there, and then does not see the quotes around them.
func defuse(text string) string {
	var safe []byte
	copied := 0
	for start := 0; start < len(text); {
		rest := strings.TrimLeftFunc(text[start:], func(r rune) bool { return r == '"' || unicode.IsSpace(r) && !strings.ContainsRune(cellBreaks, r) })
		if first, _ := utf8.DecodeRuneInString(rest); strings.ContainsRune("=+-@＝＋－＠", first) || start == 0 && strings.ContainsRune("\t\r\n", first) {
			safe, copied = append(append(safe, text[copied:start]...), '\''), start
		}
		i := strings.IndexAny(rest, cellBreaks)
		if i < 0 {
			break
		}
		start = len(text) - len(rest) + i + 1
	}
	if safe == nil {
		return text
	}
	return string(safe) + text[copied:]
}

const cellBreaks = ";\t\r\n"

func appendQuoted(dst []byte, text string) []byte {
	if !strings.ContainsAny(text, "\",\uFEFF"+cellBreaks) && !strings.HasPrefix(text, " ") {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}
