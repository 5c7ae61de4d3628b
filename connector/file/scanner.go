package file

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	readBytes = 128 << 10
	// tailBytes is how much text a position's Tail covers.
	tailBytes = 256
)

// scanner cuts text into chunks of whole lines. A line ends in LF, CR LF or CR.
// It returns what it has before it reads again, so a read may wait for a file to grow.
type scanner struct {
	r io.Reader
	// buffer[:start] has been returned, and is kept for hashing. buffer[start] is at offset.
	buffer []byte
	start  int
	offset int64
	err    error
}

// chunk is a run of lines, after up to tailBytes of the text before them.
type chunk struct {
	text string
	// next is where the next line starts in text, and base the offset of text[0].
	next int
	base int64
	// cut says that the chunk is a piece of one line, with no end.
	cut bool
	// clean says that all of it is good text, and onlyLF that it has no CR.
	clean, onlyLF bool
}

// scan returns the next chunk, which is cut if no line ends within limit bytes.
func (s *scanner) scan(limit int) (chunk, error) {
	s.compact()
	for searched := s.start; ; {
		end := len(s.buffer)
		if s.err == io.EOF && end > s.start {
			return s.take(end, false), nil
		}
		if end > s.start && s.buffer[end-1] == '\r' {
			end-- // an LF may follow
		}
		if i := bytes.LastIndexAny(s.buffer[searched:end], "\r\n"); i >= 0 {
			return s.take(searched+i+1, false), nil
		}
		if end-s.start > limit {
			return s.take(end, true), nil
		}
		if s.err != nil {
			return chunk{}, s.err
		}
		searched = end
		s.read()
	}
}

func (s *scanner) read() {
	filled := len(s.buffer)
	if cap(s.buffer)-filled < readBytes/2 {
		s.buffer = slices.Grow(s.buffer, max(filled, readBytes))
	}
	n, err := s.r.Read(s.buffer[filled:min(cap(s.buffer), filled+readBytes)])
	s.buffer, s.err = s.buffer[:filled+n], err
}

func (s *scanner) compact() {
	drop := max(s.start-tailBytes, 0)
	if rest := s.buffer[drop:]; cap(s.buffer) > 8*readBytes {
		s.buffer = bytes.Clone(rest)
	} else {
		s.buffer = append(s.buffer[:0], rest...)
	}
	s.start -= drop
}

func (s *scanner) take(end int, cut bool) chunk {
	c := chunk{text: string(s.buffer[:end]), next: s.start, base: s.offset - int64(s.start), cut: cut}
	c.clean, c.onlyLF = isText(c.text[c.next:]), !strings.Contains(c.text[c.next:], "\r")
	s.start, s.offset = end, c.base+int64(end)
	return c
}

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

func (c *chunk) more() bool { return c.next < len(c.text) }

func (c *chunk) offset() int64 { return c.base + int64(c.next) }

// line returns the next line, without its end or a byte order mark. Files that were joined have marks in the middle.
func (c *chunk) line() string {
	rest := c.text[c.next:]
	var i int
	if c.onlyLF {
		i = strings.IndexByte(rest, '\n')
	} else {
		i = strings.IndexAny(rest, "\r\n")
	}
	switch {
	case i < 0:
		i, c.next = len(rest), len(c.text)
	case strings.HasPrefix(rest[i:], "\r\n"):
		c.next += i + 2
	default:
		c.next += i + 1
	}
	return strings.TrimPrefix(rest[:i], "\uFEFF")
}
