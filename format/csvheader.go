package format

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

const (
	// maxPreamble is how many lines of text may stand above the header.
	maxPreamble = 50
	// maxHeaderBytes is how far a quote in a header's first line is followed.
	maxHeaderBytes = 1 << 20
)

// UnreadableError is a fault that leaves the rest of a file unreadable, such as a missing header.
type UnreadableError struct{ Err error }

func (e UnreadableError) Error() string { return e.Err.Error() }
func (e UnreadableError) Unwrap() error { return e.Err }

// headerSearch is what has been seen above a file's header.
type headerSearch struct {
	lines   int
	closest header
}

// seekHeader tries each separator on the row that text starts with. If that is no header, it passes over one line.
func (t *table) seekHeader(text []byte, rest Rest) (Piece, error) {
	var best header
	var bestRow row
	line := text[:lineEnd(text, 0)]
	near := text[:min(len(text), len(line)+maxHeaderBytes)]
	for _, separator := range []byte(t.candidates()) {
		r := row{separator: separator, limit: maxCells}
		err := r.cut(near, t.quoting != unquoted)
		if errors.Is(err, errOpenQuote) && rest != NoMore && len(near) == len(text) {
			return Piece{}, nil
		}
		if err != nil || r.blank(text) {
			continue
		}
		h := matchHeader(t.columns, r.strings(text))
		if h.complete() && h.better(best) {
			best, bestRow = h, r
		}
		if h.better(t.search.closest) {
			t.search.closest = h
		}
	}
	switch {
	case !IsText(text[:max(len(line), bestRow.end)]):
		return Piece{}, UnreadableError{ErrNotText}
	case best.complete():
		return bestRow.piece(text), t.adopt(best, bestRow.separator)
	case strings.Trim(view(line), ` "`+separators+byteOrderMark) != "":
		t.search.lines++
	}
	if t.search.lines > maxPreamble {
		return Piece{}, t.end()
	}
	return firstLine(text), nil
}

func (t *table) candidates() string {
	if t.separator != 0 {
		return string(t.separator)
	}
	return separators
}

// adopt makes the table ready for the rows below a header.
func (t *table) adopt(h header, separator byte) error {
	if h.doubled != "" {
		return UnreadableError{fmt.Errorf("the header has the column %q twice: rename one", h.doubled)}
	}
	t.header, t.search, t.padded = h, headerSearch{}, len(h.cells) > 1
	t.row = row{separator: separator, limit: len(h.cells)}
	t.trial = t.row
	for i, cell := range h.cells {
		if strings.TrimSpace(cell) != "" {
			t.width, t.padded = i+1, t.padded && (i == 0 || cell[0] == ' ')
		}
	}
	for i, c := range t.columns {
		if h.places[i] >= 0 {
			t.fields = append(t.fields, tableField{c, h.places[i], t.cells.setterOf(c.typ), isPlainNumber(withoutPointer(c.typ))})
			t.typed = t.typed || !isPlainString(withoutPointer(c.typ))
		}
	}
	return nil
}

// end says what is wrong, if anything, with the file ending here.
func (t *table) end() error {
	if t.search.lines == 0 {
		return nil
	}
	closest := t.search.closest.cells
	return UnreadableError{fmt.Errorf("no header has the columns %s: the closest row is %.200q, with cells cut at any of %q",
		cmp.Or(strings.Join(matchHeader(t.columns, closest).missing, ", "), "of the record"), strings.Join(closest, ","), t.candidates())}
}
