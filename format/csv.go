package format

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// CSVFile reads one CSV file into structs of type T, a row at a time.
//
// A field's column is named by its csv tag, or else by its json tag or its own
// name. Letter case, spaces and punctuation do not matter. The header is the
// first row that has every column not tagged `csv:",optional"`, and it shows the
// separator. An empty cell is a nil pointer or an empty string, and is an error
// for any other field. So is a number or a date that could mean two things: see
// [Decimal] and [TimeLayout].
type CSVFile[T any] struct{ table *table }

// NewCSVFile returns a reader that is at the start of a file.
func NewCSVFile[T any](options ...Option) (CSVFile[T], error) {
	t, err := newTable(reflect.TypeFor[T](), settingsOf(options))
	return CSVFile[T]{t}, err
}

// Rest says what follows the text that a reader is given.
type Rest int

const (
	// MoreNow says that the file may have more, which can be read at once.
	MoreNow Rest = iota
	// MoreLater says that the file may grow. The reader asks for more only if it cannot do without.
	MoreLater
	// NoMore says that the file ends with the text.
	NoMore
)

// Piece is the start of a text, as far as it has been read.
type Piece struct {
	// Bytes and Lines count whole lines, with their ends. Both are zero if the reader
	// needs more of the file: call it again, with a longer text that starts at the same place.
	Bytes, Lines int
	// IsRecord is false for a reject, a header, a title or an empty row.
	IsRecord bool
}

// Read reads the row that text starts with into a zero record. The text is one
// or more whole lines. An error rejects the piece, unless it is an [UnreadableError].
func (f CSVFile[T]) Read(text []byte, rest Rest, record *T) (Piece, error) {
	return f.table.read(text, rest, unsafe.Pointer(record))
}

// HasHeader reports whether the header has been read. From then on, reading may go on at any row.
func (f CSVFile[T]) HasHeader() bool { return f.table.fields != nil }

// End says what is wrong, if anything, with the file ending after what has been read.
func (f CSVFile[T]) End() error { return f.table.end() }

// Mark returns what the rows so far have shown of the file's decimal mark.
func (f CSVFile[T]) Mark() DecimalMark { return f.table.cells.numbers.mark }

// Resume takes the mark of an earlier reader, which stopped where this one goes on. The option [Decimal] overrules it.
func (f CSVFile[T]) Resume(mark DecimalMark) {
	f.table.cells.numbers.mark = cmp.Or(f.Mark(), mark)
}

// CSV is the format of messages that are one row of CSV each, with no header. See [Columns] and [Separator].
//
// Cells are read as by [CSVFile]. A message cannot show the decimal mark of other
// messages, so between commas the mark is the point unless [Decimal] names it.
// Text that a spreadsheet would run as a formula is written with an apostrophe in front, unless [Verbatim] is given.
func CSV[T any](options ...Option) Format[T] {
	s := settingsOf(options)
	s.separator = cmp.Or(s.separator, ',')
	return Format[T]{
		NewDecoder: func() (Decoder[T], error) {
			t, err := newMessageTable(reflect.TypeFor[T](), s)
			mark := t.cells.numbers.mark
			return func(message []byte, record *T) error {
				t.cells.numbers.mark = mark
				return t.readMessage(message, unsafe.Pointer(record))
			}, err
		},
		NewEncoder: func() (Encoder[T], error) {
			w, err := newRowWriter(reflect.TypeFor[T](), s)
			return func(dst []byte, record *T) ([]byte, error) { return w.append(dst, unsafe.Pointer(record)) }, err
		},
	}
}

// CSVHeader returns the row that names the cells which [CSV] writes, with no line end.
func CSVHeader[T any](options ...Option) ([]byte, error) {
	w, err := newRowWriter(reflect.TypeFor[T](), settingsOf(options))
	return w.header(), err
}

// messageHeader returns the header that messages would have.
func messageHeader(columns []column, s settings) (header, error) {
	names := s.columns
	if names == nil {
		for _, c := range columns {
			names = append(names, c.name)
		}
	}
	h := matchHeader(columns, names)
	switch {
	case !h.complete():
		return h, fmt.Errorf("the option Columns lacks %s", cmp.Or(strings.Join(h.missing, ", "), "all of the record's columns"))
	case h.doubled != "":
		return h, fmt.Errorf("the option Columns has %q twice", h.doubled)
	}
	return h, nil
}

func newMessageTable(typ reflect.Type, s settings) (*table, error) {
	t, err := newTable(typ, s)
	if err != nil {
		return t, err
	}
	if s.decimal == 0 && s.separator == ',' {
		t.cells.numbers.mark = likelyPoint
	}
	h, err := messageHeader(t.columns, s)
	if err != nil {
		return t, err
	}
	return t, t.adopt(h, s.separator)
}

func (t *table) readMessage(message []byte, record unsafe.Pointer) error {
	piece, err := t.read(message, NoMore, record)
	switch {
	case err != nil:
		return err
	case len(trimSpace(message[piece.Bytes:])) > 0:
		return errors.New("it holds more than one row, and a message must be one record")
	case !piece.IsRecord:
		return errors.New("it is an empty row or a header, which is no record")
	}
	return nil
}
