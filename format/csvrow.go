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
	// unescaped has the characters of the cells that have escapes.
	unescaped []byte
	// end is where the row's last line ends, before its line end.
	end         int
	quotedCells int
	// multiline says that a quoted cell holds a line end.
	multiline bool
}

// cell is a place in the text, without the quotes around it.
type cell struct {
	start, end int
	quoted     bool
	// If the cell has quotes that are written twice, its characters are the row's unescaped[from:to].
	from, to int
}

func (c *cell) escaped() bool { return c.to > 0 }

// cut reads the row that text starts with. After an error, the row ends with the line in which the error is.
func (r *row) cut(text []byte, withQuotes bool) error {
	r.cells, r.unescaped, r.quotedCells, r.multiline = r.cells[:0], r.unescaped[:0], 0, false
	if cap(r.unescaped) > maxKeptBytes {
		r.unescaped = nil
	}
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
	c := cell{start: start, quoted: true, from: len(r.unescaped)}
	for rest := start; ; rest = c.end + len(`""`) {
		n := bytes.IndexByte(text[rest:], '"')
		if n < 0 {
			r.multiline = r.multiline || hasLineEnd(text[start:])
			return failed
		}
		c.end = rest + n
		if byteAt(text, c.end+1) == '"' {
			r.unescaped = append(r.unescaped, text[rest:c.end+1]...)
			continue
		}
		if rest > start {
			r.unescaped = append(r.unescaped, text[rest:c.end]...)
			c.to = len(r.unescaped)
		}
		r.cells = append(r.cells, c)
		r.multiline = r.multiline || hasLineEnd(text[start:c.end])
		return blanksEnd(text, c.end+1)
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

// characters returns those of the cell at a place. They are good until the next cut.
func (r *row) characters(text []byte, place int) []byte {
	c := &r.cells[place]
	if c.escaped() {
		return r.unescaped[c.from:c.to:c.to]
	}
	return text[c.start:c.end:c.end]
}

func (r *row) strings(text []byte) []string {
	cells := make([]string, len(r.cells))
	for i := range r.cells {
		cells[i] = string(r.characters(text, i))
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
	for i := range r.cells {
		if i == len(cells) || string(r.characters(text, i)) != cells[i] {
			return false
		}
	}
	return len(r.cells) == len(cells)
}
