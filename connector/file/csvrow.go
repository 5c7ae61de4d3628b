package file

import (
	"errors"
	"fmt"
	"strings"
)

// maxCells is as many columns as a spreadsheet has.
const maxCells = 1 << 14

var (
	errAfterQuote   = errors.New("text follows a closing quote: a quote inside quotes is written twice")
	errTooManyCells = fmt.Errorf("the row has more than %d cells", maxCells)
)

// rowParser cuts lines into cells by RFC 4180. It also takes spaces around a
// quoted cell, and quotes inside one that is not quoted.
type rowParser struct {
	separator byte
	cells     []string
	// inQuotes says that the last line ended within a cell, whose text so far is in cell.
	inQuotes bool
	cell     []byte
}

// feed takes the next line, and reports whether the row has ended.
func (p *rowParser) feed(line string) (bool, error) {
	if p.inQuotes {
		p.cell = append(p.cell, '\n')
	} else {
		p.cells = p.cells[:0]
	}
	for {
		if len(p.cells) == maxCells {
			return true, errTooManyCells
		}
		if !p.inQuotes {
			quoted, ok := strings.CutPrefix(strings.TrimLeft(line, " "), `"`)
			if !ok {
				i := strings.IndexByte(line, p.separator)
				if i < 0 {
					p.cells = append(p.cells, line)
					return true, nil
				}
				p.cells, line = append(p.cells, line[:i]), line[i+1:]
				continue
			}
			line, p.inQuotes, p.cell = quoted, true, p.cell[:0]
		}
		switch line = strings.TrimLeft(p.readQuoted(line), " "); {
		case line == "":
			return !p.inQuotes, nil
		case line[0] != p.separator:
			return true, errAfterQuote
		}
		line = line[1:]
	}
}

// readQuoted reads up to the closing quote, and returns what follows it.
func (p *rowParser) readQuoted(line string) string {
	for {
		text, rest, closed := strings.Cut(line, `"`)
		if p.cell = append(p.cell, text...); !closed {
			return ""
		}
		if !strings.HasPrefix(rest, `"`) {
			p.cells, p.inQuotes = append(p.cells, string(p.cell)), false
			return rest
		}
		p.cell, line = append(p.cell, '"'), rest[1:]
	}
}
