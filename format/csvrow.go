package format

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// maxCells is as many columns as a spreadsheet has.
const maxCells = 1 << 14

var (
	errOpenQuote    = errors.New("a quote is opened in this row and never closed" + quotedHint)
	errAfterQuote   = errors.New("text follows a closing quote, and a quote inside quotes must be written twice" + quotedHint)
	errTooManyCells = errors.New("the row has too many cells")
)

const quotedHint = ". If the file does not quote its cells, say so with the option Quoted(false)"

// row cuts a row into cells by RFC 4180. It also takes spaces around a quoted
// cell, and quotes inside one that is not quoted. A line ends in LF, CR LF or CR.
type row struct {
	separator byte
	// limit is the most cells that a row may have.
	limit int

	cells []cell
	// end is where the row's last line ends, before its line end.
	end         int
	quotedCells int
	// multiline says that a quoted cell holds a line end.
	multiline bool
}

// cell is a place in the text, without the quotes around it.
type cell struct {
	start, end int
	// escaped says that the cell has quotes that are written twice.
	quoted, escaped bool
}

// cut reads the row that text starts with. After an error, the row ends with the line in which the error is.
func (r *row) cut(text []byte, withQuotes bool) error {
	r.cells, r.quotedCells, r.multiline = r.cells[:0], 0, false
	i := 0
	if byteAt(text, 0) == byteOrderMark[0] && bytes.HasPrefix(text, []byte(byteOrderMark)) {
		i = len(byteOrderMark) // Files that were joined have marks in the middle.
	}
	for {
		if len(r.cells) == r.limit {
			r.end = lineEnd(text, i)
			return errTooManyCells
		}
		if first := blanksEnd(text, i); withQuotes && byteAt(text, first) == '"' {
			i = r.cutQuoted(text, first+1)
			if i == failed {
				r.end = len(text)
				return errOpenQuote
			}
		} else {
			end := cellEnd(text, i, r.separator)
			r.cells, i = append(r.cells, cell{start: i, end: end}), end
		}
		switch c := byteAt(text, i); {
		case c == r.separator:
			i++
		case c == '\n' || c == '\r' || i == len(text):
			r.end = i
			return nil
		default:
			r.end = lineEnd(text, i)
			return errAfterQuote
		}
	}
}

// cutQuoted reads up to the closing quote and the spaces after it, and returns their end or failed.
func (r *row) cutQuoted(text []byte, start int) int {
	r.quotedCells++
	for i, escaped := start, false; ; i, escaped = i+len(`""`), true {
		if byteAt(text, i) != '"' {
			n := bytes.IndexByte(text[i:], '"')
			if n < 0 {
				r.multiline = r.multiline || hasLineEnd(text[start:])
				return failed
			}
			i += n
		}
		if byteAt(text, i+1) != '"' {
			r.cells = append(r.cells, cell{start, i, true, escaped})
			r.multiline = r.multiline || hasLineEnd(text[start:i])
			return blanksEnd(text, i+1)
		}
	}
}

func hasLineEnd(text []byte) bool {
	return bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0
}

func blanksEnd(text []byte, i int) int {
	for byteAt(text, i) == ' ' {
		i++
	}
	return i
}

// cellEnd returns the index of the next separator or line end, or else the text's length.
func cellEnd(text []byte, i int, separator byte) int {
	for ; i <= len(text)-8; i += 8 {
		w := binary.LittleEndian.Uint64(text[i:])
		if mask := marksOf(w, separator) | marksOf(w, '\n') | marksOf(w, '\r'); mask != 0 {
			return i + beforeMark(mask)
		}
	}
	for i < len(text) && text[i] != separator && text[i] != '\n' && text[i] != '\r' {
		i++
	}
	return i
}

func lineEnd(text []byte, i int) int { return cellEnd(text, i, '\n') }

// nextLine passes over the line end at i.
func nextLine(text []byte, i int) int {
	if byteAt(text, i) == '\r' && byteAt(text, i+1) == '\n' {
		return i + 2
	}
	return min(i+1, len(text))
}

// in returns the cell's characters. If it has escapes, they are appended to buffer.
func (c cell) in(text, buffer []byte) []byte {
	inside := text[c.start:c.end:c.end]
	if !c.escaped {
		return inside
	}
	for {
		n := bytes.IndexByte(inside, '"')
		if n < 0 {
			return append(buffer, inside...)
		}
		buffer, inside = append(buffer, inside[:n+1]...), inside[n+2:]
	}
}

func (r *row) strings(text []byte) []string {
	cells := make([]string, len(r.cells))
	for i, c := range r.cells {
		cells[i] = string(c.in(text, nil))
	}
	return cells
}

func (r *row) blank(text []byte) bool {
	for _, c := range r.cells {
		if len(trimSpace(text[c.start:c.end])) > 0 {
			return false
		}
	}
	return true
}

// trimSpace is [bytes.TrimSpace], and quicker where there is nothing to trim.
func trimSpace(text []byte) []byte {
	if n := len(text); n > 0 && text[0]-'!' <= '~'-'!' && text[n-1]-'!' <= '~'-'!' {
		return text
	}
	return bytes.TrimSpace(text)
}

// holds reports whether the row has just these cells.
func (r *row) holds(text []byte, cells []string) bool {
	for i, c := range r.cells {
		if i == len(cells) || !c.escaped && c.end-c.start != len(cells[i]) || string(c.in(text, nil)) != cells[i] {
			return false
		}
	}
	return len(r.cells) == len(cells)
}
