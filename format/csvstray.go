package format

import (
	"errors"
	"reflect"
)

var errStrayQuote = errors.New("a quote is opened in this row, and takes in lines that look like rows of their own. " +
	"Say whether the file quotes its cells, with the option Quoted")

// sampleLines is how many lines of a row are looked at, to judge its quotes.
const sampleLines = 16

// hasStrayQuote judges a row of several lines, which was cut with the given error. It reports whether
// the quote that joins them is more likely plain text, as in a cell that reads: "Big screen.
// Only the first line is then rejected, so that the others are still read.
//
// The answer for a quote that is still open can only change from false to true as
// more text comes. So it does not depend on how much of the file has been read.
func (t *table) hasStrayQuote(r *row, text []byte, err error) bool {
	if t.quoting == quoted || t.width == 1 {
		return false
	}
	open := errors.Is(err, errOpenQuote)
	malformed := !open && (err != nil || len(r.cells) < t.width)
	var lines, rows int
	for text = text[:r.end]; len(text) > 0 && lines < sampleLines; {
		end := lineEnd(text, 0)
		line := text[:end]
		text = text[nextLine(text, end):]
		if len(trimSpace(line)) == 0 {
			continue
		}
		lines++
		switch {
		case malformed && lines > 1 && (t.hasWidth(line, false) || t.hasWidth(line, true)):
			return true
		case malformed:
		case t.hasWidth(line, false) && t.fitsTypes(line):
			rows++
		}
	}
	switch {
	case malformed || lines < 2:
		return false
	case lines < sampleLines && open:
		return false
	case lines < sampleLines && r.quotedCells > 1 && (r.separator == ',' || r.quotedCells == len(r.cells)):
		return false // The program that wrote the row knows the rules.
	case r.separator == ',' && !t.typed:
		// Commas are common in text, as in an address of two lines, so it takes more of them.
		return rows == lines && lines >= 3 && lines+t.width >= 6
	}
	return 2*rows > lines
}

// hasWidth cuts a line into t.trial, and reports whether it has as many cells as the header.
func (t *table) hasWidth(line []byte, withQuotes bool) bool {
	return t.trial.cut(line, withQuotes) == nil && len(t.trial.cells) >= t.width
}

// fitsTypes reports whether the cells of t.trial make a record. That is asked only of commas, since other separators are rare in text.
func (t *table) fitsTypes(line []byte) bool {
	if t.trial.separator != ',' {
		return true
	}
	mark := t.cells.numbers.mark
	t.cells.numbers.mark = '.'
	err := t.fill(&t.trial, line, reflect.New(t.typ).UnsafePointer())
	t.cells.numbers.mark = mark
	return err == nil
}
