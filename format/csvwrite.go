package format

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// rowWriter writes one type of struct as rows.
type rowWriter struct {
	separator byte
	verbatim  bool
	cells     []writtenCell
	// kinds says of each byte what it means for the cell that holds it.
	kinds [256]byteKinds
	// multiline says that the row that is being written has a line end in it.
	multiline bool
}

type writtenCell struct {
	name   string
	offset uintptr
	append cellAppender
}

type cellAppender func(dst []byte, p unsafe.Pointer) ([]byte, error)

type byteKinds byte

const (
	needsQuotes byteKinds = 1 << iota
	breaksCell
	endsLine
	// needsCheck is for bytes that may not be text.
	needsCheck
)

func newRowWriter(t reflect.Type, s settings) (*rowWriter, error) {
	w := &rowWriter{separator: cmp.Or(s.separator, ','), verbatim: s.verbatim}
	for c := utf8.RuneSelf; c < len(w.kinds); c++ {
		w.kinds[c] = needsCheck
	}
	w.kinds[0], w.kinds['"'], w.kinds[','], w.kinds[w.separator] = needsCheck, needsQuotes, needsQuotes, needsQuotes
	for _, c := range cellBreaks {
		w.kinds[c] = needsQuotes | breaksCell
	}
	w.kinds['\r'] |= endsLine
	w.kinds['\n'] |= endsLine

	columns, err := columnsOf(t, textMarshaler)
	if err != nil || s.err != nil {
		return w, errors.Join(s.err, err)
	}
	h, err := messageHeader(columns, s)
	for place, name := range h.cells {
		cell := writtenCell{name: name, append: func(dst []byte, _ unsafe.Pointer) ([]byte, error) { return dst, nil }}
		if i := slices.Index(h.places, place); i >= 0 {
			cell.offset, cell.append = columns[i].offset, w.appenderOf(columns[i].typ)
		}
		w.cells = append(w.cells, cell)
	}
	return w, err
}

func (w *rowWriter) header() (row []byte) {
	for i, cell := range w.cells {
		if i > 0 {
			row = append(row, w.separator)
		}
		row = appendCell(row, cell.name, w.kindsIn(cell.name))
	}
	return row
}

func (w *rowWriter) append(dst []byte, record unsafe.Pointer) (_ []byte, err error) {
	start := len(dst)
	w.multiline = false
	for i := range w.cells {
		if i > 0 {
			dst = append(dst, w.separator)
		}
		cell := &w.cells[i]
		dst, err = cell.append(dst, unsafe.Add(record, cell.offset))
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", cell.name, err)
		}
	}
	switch {
	case len(dst) == start:
		return append(dst, `""`...), nil // Readers pass over an empty line.
	case w.multiline && w.looksLikeRows(dst[start:]):
		return w.quoteEveryCell(dst, start), nil
	}
	return dst, nil
}

// looksLikeRows reports whether a reader might suspect a stray quote, because several of a row's lines have a cell for each column.
func (w *rowWriter) looksLikeRows(text []byte) bool {
	rows := 0
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if bytes.Count(line, []byte{w.separator}) == len(w.cells)-1 {
			rows++
		}
	}
	return rows > 1
}

// quoteEveryCell writes the row at dst[start:] again, so that a reader sees that its quotes are meant.
func (w *rowWriter) quoteEveryCell(dst []byte, start int) []byte {
	text := bytes.Clone(dst[start:])
	r := row{separator: w.separator, limit: len(w.cells)}
	_ = r.cut(text, true) // It is well formed.
	dst = dst[:start]
	for _, c := range r.cells {
		dst = append(append(append(dst, '"'), text[c.start:c.end]...), '"', w.separator)
	}
	return dst[:len(dst)-1]
}

func (w *rowWriter) appenderOf(t reflect.Type) cellAppender {
	switch {
	case t.Kind() == reflect.Pointer:
		appendTarget := w.appenderOf(t.Elem())
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) {
			if target := *(*unsafe.Pointer)(p); target != nil {
				return appendTarget(dst, target)
			}
			return dst, nil
		}
	case t == timeType:
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) { return (*time.Time)(p).AppendText(dst) }
	case t == durationType:
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) {
			return append(dst, (*time.Duration)(p).String()...), nil
		}
	case reflect.PointerTo(t).Implements(textMarshaler):
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) {
			text, err := reflect.NewAt(t, p).Interface().(encoding.TextMarshaler).MarshalText()
			if err != nil || len(text) > 0 && numberEnd(view(text), 0) == len(text) {
				return append(dst, text...), err
			}
			return w.appendText(dst, view(text))
		}
	case t.Kind() == reflect.String:
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) { return w.appendText(dst, *(*string)(p)) }
	}
	return scalarAppenders[t.Kind()]
}

var scalarAppenders = map[reflect.Kind]cellAppender{
	reflect.Int: appendInt[int], reflect.Int8: appendInt[int8], reflect.Int16: appendInt[int16], reflect.Int32: appendInt[int32], reflect.Int64: appendInt[int64],
	reflect.Uint: appendUint[uint], reflect.Uint8: appendUint[uint8], reflect.Uint16: appendUint[uint16], reflect.Uint32: appendUint[uint32],
	reflect.Uint64: appendUint[uint64], reflect.Uintptr: appendUint[uintptr], reflect.Float32: appendFloat[float32], reflect.Float64: appendFloat[float64],
	reflect.Bool: func(dst []byte, p unsafe.Pointer) ([]byte, error) { return strconv.AppendBool(dst, *(*bool)(p)), nil },
}

func appendInt[N int | int8 | int16 | int32 | int64](dst []byte, p unsafe.Pointer) ([]byte, error) {
	return strconv.AppendInt(dst, int64(*(*N)(p)), 10), nil
}

func appendUint[N uint | uint8 | uint16 | uint32 | uint64 | uintptr](dst []byte, p unsafe.Pointer) ([]byte, error) {
	return strconv.AppendUint(dst, uint64(*(*N)(p)), 10), nil
}

func appendFloat[F float32 | float64](dst []byte, p unsafe.Pointer) ([]byte, error) {
	f := float64(*(*F)(p))
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return nil, fmt.Errorf("%v is not a finite number", f)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 8*int(unsafe.Sizeof(F(0)))), nil
}

func (w *rowWriter) kindsIn(text string) (kinds byteKinds) {
	for ; len(text) >= 4; text = text[4:] {
		kinds |= w.kinds[text[0]] | w.kinds[text[1]] | w.kinds[text[2]] | w.kinds[text[3]]
	}
	for i := range len(text) {
		kinds |= w.kinds[text[i]]
	}
	return kinds
}

func (w *rowWriter) appendText(dst []byte, text string) ([]byte, error) {
	kinds := w.kindsIn(text)
	if kinds&needsCheck != 0 && !IsText(unsafe.Slice(unsafe.StringData(text), len(text))) {
		return nil, ErrNotText
	}
	w.multiline = w.multiline || kinds&endsLine != 0
	// Text that starts with a letter or a digit, and that no spreadsheet would cut, is no formula.
	if !w.verbatim && text != "" && (kinds&breaksCell != 0 || !isDigit(text[0]) && (text[0]|0x20)-'a' >= 26) {
		text = defuse(text)
	}
	return appendCell(dst, text, kinds), nil
}

func appendCell(dst []byte, text string, kinds byteKinds) []byte {
	if kinds&needsQuotes == 0 && !strings.HasPrefix(text, " ") && (kinds&needsCheck == 0 || !strings.Contains(text, byteOrderMark)) {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for {
		n := strings.IndexByte(text, '"')
		if n < 0 {
			return append(append(dst, text...), '"')
		}
		dst, text = append(append(dst, text[:n+1]...), '"'), text[n+1:]
	}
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
