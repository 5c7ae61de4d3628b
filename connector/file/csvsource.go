package file

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weirstream/weir/stream"
)

const (
	separators = ",;\t|"
	// maxPreamble is how many lines of text may stand above the header.
	maxPreamble = 50
)

// CSV reads each row as the struct T.
//
// A field's column is named by its csv tag, or else by its json tag or its own
// name. Letter case, spaces and punctuation do not matter. The header is the
// first row that has every column not tagged `csv:",optional"`, and it shows the
// separator. An empty cell is a nil pointer or an empty string, and is rejected
// for any other field. So is a number or a date that could mean two things: see
// [Decimal] and [TimeLayout].
func CSV[T any](path string, options ...Option) stream.Source[T, Position] {
	// A line end may be inside a cell, so a file cannot be entered in the middle.
	return newSource(path, append(slices.Clip(options), InOrder()), func(config sourceConfig) (func() decoder[T], error) {
		columns, err := columnsOf(reflect.TypeFor[T](), textUnmarshaler)
		return func() decoder[T] { return newCSVDecoder[T](columns, config.spelling) }, err
	})
}

type csvDecoder[T any] struct {
	columns  []column
	spelling spelling

	// Until the header is found, each separator is tried, and closest is the best row so far.
	candidates []*rowParser
	closest    header
	lines      int

	parser *rowParser
	header header
	// width is the number of cells up to the last that has a name.
	width int
	// padded says that the header has spaces around its separators, and so have the rows.
	padded  bool
	setters []setter
}

func newCSVDecoder[T any](columns []column, spelling spelling) *csvDecoder[T] {
	d := &csvDecoder[T]{columns: columns, spelling: spelling}
	for _, separator := range []byte(separators) {
		d.candidates = append(d.candidates, &rowParser{separator: separator})
	}
	return d
}

func (d *csvDecoder[T]) primed() bool { return d.parser != nil }

func (d *csvDecoder[T]) decode(line string, record *T) (progress, error) {
	if !d.primed() {
		return d.seekHeader(line)
	}
	ended, err := d.parser.feed(line)
	cells := d.parser.cells
	switch {
	case !ended:
		return partOfRecord, nil
	case err != nil:
		return noRecord, err
	case allBlank(cells) || d.width > 1 && slices.Equal(cells, d.header.cells):
		return noRecord, nil
	case len(cells) < d.width:
		return noRecord, fmt.Errorf("the row has only %d of the header's %d cells", len(cells), d.width)
	case len(cells) > len(d.header.cells):
		return noRecord, fmt.Errorf("the row has %d cells, and the header has %d: a cell that holds %q needs quotes", len(cells), len(d.header.cells), d.parser.separator)
	}
	return endOfRecord, d.fill(reflect.ValueOf(record).Elem(), cells)
}

func (d *csvDecoder[T]) fill(record reflect.Value, cells []string) error {
	for i, place := range d.header.places {
		if place < 0 {
			continue
		}
		cell := cells[place]
		if d.padded {
			cell = strings.Trim(cell, " ")
		}
		if err := d.setters[i](record.FieldByIndex(d.columns[i].index), cell); err != nil {
			return fmt.Errorf("column %q: %.60q %w", d.columns[i].name, cell, err)
		}
	}
	return nil
}

func blank(cell string) bool { return strings.TrimSpace(cell) == "" }

func allBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return !blank(cell) })
}

// seekHeader never leaves a record open, since a position above the header is as good as any.
func (d *csvDecoder[T]) seekHeader(line string) (progress, error) {
	if !isText(line) {
		return noRecord, unreadableError{errNotText}
	}
	for _, parser := range d.candidates {
		if ended, err := parser.feed(line); !ended || err != nil || allBlank(parser.cells) {
			continue
		}
		h := matchHeader(d.columns, parser.cells)
		if h.complete() && (d.parser == nil || h.better(d.header)) {
			d.parser, d.header = parser, h
		}
		if h.better(d.closest) {
			d.closest = h
		}
	}
	if d.primed() {
		return noRecord, d.adoptHeader()
	}
	if strings.Trim(line, ` "`+separators) != "" {
		d.lines++
	}
	if d.lines > maxPreamble {
		return noRecord, d.end()
	}
	return noRecord, nil
}

func (d *csvDecoder[T]) adoptHeader() error {
	if d.header.doubled != "" {
		return unreadableError{fmt.Errorf("the header has the column %q twice: rename one", d.header.doubled)}
	}
	d.padded = len(d.header.cells) > 1
	for i, cell := range d.header.cells {
		if !blank(cell) {
			d.width, d.padded = i+1, d.padded && (i == 0 || cell[0] == ' ')
		}
	}
	// Where the decimal mark is a comma, spreadsheets use another separator.
	d.spelling.pointLikely = d.parser.separator == ','
	for _, c := range d.columns {
		d.setters = append(d.setters, d.spelling.setterOf(reflect.TypeFor[T]().FieldByIndex(c.index).Type))
	}
	d.candidates, d.closest = nil, header{}
	return nil
}

func (d *csvDecoder[T]) end() error {
	switch {
	case d.primed() && d.parser.inQuotes:
		return errors.New("a quote is opened in this row and never closed")
	case d.primed() || d.lines == 0:
		return nil
	}
	missing := matchHeader(d.columns, d.closest.cells).missing
	return unreadableError{fmt.Errorf("no header has the columns %s: the closest row is %.200q, with cells cut at any of %q",
		cmp.Or(strings.Join(missing, ", "), "of the record"), strings.Join(d.closest.cells, ","), separators)}
}
