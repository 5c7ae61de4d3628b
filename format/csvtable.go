package format

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// table reads the rows of one CSV file into one type of struct.
type table struct {
	typ       reflect.Type
	columns   []column
	separator byte
	quoting   quoting
	cells     cellReader
	search    headerSearch

	// The rest is set once the header is found.
	header header
	fields []tableField
	// width is the number of cells up to the last that has a name.
	width int
	// padded says that the header has spaces around its separators, and so have the rows.
	padded bool
	// typed says that some field takes only certain text.
	typed bool
	// row is the row that is being read, and trial is for looking at others meanwhile.
	row, trial row
}

// tableField is a column that the header has.
type tableField struct {
	column
	place  int
	set    setter
	number bool
}

func newTable(t reflect.Type, s settings) (*table, error) {
	columns, err := columnsOf(t, textUnmarshaler)
	cells := cellReader{times: newTimeParser(s), numbers: numberReader{mark: DecimalMark(s.decimal)}}
	return &table{typ: t, columns: columns, separator: s.separator, quoting: s.quoting, cells: cells}, errors.Join(s.err, err)
}

func (r *row) piece(text []byte) Piece {
	p := Piece{Bytes: nextLine(text, r.end), Lines: 1}
	if r.multiline {
		inside := text[:r.end]
		p.Lines += bytes.Count(inside, []byte("\n")) + bytes.Count(inside, []byte("\r")) - bytes.Count(inside, []byte("\r\n"))
	}
	return p
}

func firstLine(text []byte) Piece { return Piece{Bytes: nextLine(text, lineEnd(text, 0)), Lines: 1} }

func (t *table) read(text []byte, rest Rest, record unsafe.Pointer) (Piece, error) {
	if t.fields == nil {
		return t.seekHeader(text, rest)
	}
	piece, err := t.cutRow(&t.row, text, rest)
	if !piece.IsRecord {
		return piece, err
	}
	mark := t.cells.numbers.mark
	err = t.fill(&t.row, text, record)
	if err != nil && mark == 0 && errors.Is(err, errAmbiguousNumber) {
		reflect.NewAt(t.typ, record).Elem().SetZero()
		mark = t.seekMark(text, rest)
		t.cells.numbers.mark = mark
		if mark == 0 {
			return Piece{}, nil
		}
		err = t.fill(&t.row, text, record)
	}
	if err != nil {
		t.cells.numbers.mark, piece.IsRecord = mark, false // A bad row settles nothing.
	}
	return piece, err
}

// cutRow cuts the row that text starts with. The piece is a record if the row has a cell for each column.
func (t *table) cutRow(r *row, text []byte, rest Rest) (Piece, error) {
	err := r.cut(text, t.quoting != unquoted)
	if err != nil || r.multiline {
		switch open := errors.Is(err, errOpenQuote); {
		case r.multiline && t.hasStrayQuote(r, text, err):
			return firstLine(text), errStrayQuote
		case open && rest != NoMore:
			return Piece{}, nil
		case open:
			return firstLine(text), err
		case errors.Is(err, errAfterQuote) && !r.multiline && r.separator == '\t' && t.quoting == likelyQuoted:
			err = r.cut(text, false) // Many programs write tabs and no quotes, and this line shows that it is from one.
		}
	}
	piece := r.piece(text)
	switch {
	case !IsText(text[:r.end]):
		return piece, ErrNotText
	case err != nil && !errors.Is(err, errTooManyCells):
		return piece, err
	case err != nil && strings.Trim(view(text[:r.end]), ` "`+string(r.separator)) == "":
		return piece, nil
	case err != nil:
		return piece, fmt.Errorf("the row has more than the header's %d cells: a cell that holds %q needs quotes", r.limit, r.separator)
	case r.blank(text) && (r.limit > 1 || r.quotedCells == 0) || t.width > 1 && r.holds(text, t.header.cells):
		return piece, nil
	case len(r.cells) < t.width:
		return piece, fmt.Errorf("the row has only %d of the header's %d cells", len(r.cells), t.width)
	}
	piece.IsRecord = true
	return piece, nil
}

func (t *table) fill(r *row, text []byte, record unsafe.Pointer) error {
	for i := range t.fields {
		f := &t.fields[i]
		value := r.characters(text, f.place)
		if t.padded && !r.cells[f.place].quoted {
			value = bytes.Trim(value, " ")
		}
		if err := f.set(unsafe.Add(record, f.offset), value); err != nil {
			return fmt.Errorf("column %q: %.60q %w", f.name, value, err)
		}
	}
	return nil
}

// markSearchBytes is how far below a number such as 2.500 the file is searched for one that shows its decimal mark.
const markSearchBytes = 8 << 20

// seekMark looks for the decimal mark in the rows from the start of text on. It returns zero if it needs more text.
func (t *table) seekMark(text []byte, rest Rest) DecimalMark {
	if len(text) >= markSearchBytes {
		text, rest = text[:bytes.LastIndexAny(text[:markSearchBytes], "\r\n")+1], MoreLater
	}
	r := row{separator: t.row.separator, limit: t.row.limit}
	var numbers numberReader
	for len(text) > 0 && numbers.mark == 0 {
		piece, _ := t.cutRow(&r, text, rest)
		if piece.Bytes == 0 {
			break
		}
		for i := 0; i < len(t.fields) && piece.IsRecord; i++ {
			if f := &t.fields[i]; f.number {
				_, _ = numbers.plain(view(trimSpace(r.characters(text, f.place))))
			}
		}
		text = text[piece.Bytes:]
	}
	switch {
	case numbers.mark != 0 || rest == MoreNow:
		return numbers.mark
	case r.separator == ',':
		return likelyPoint
	}
	return noMarkFound
}
