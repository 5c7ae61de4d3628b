package file

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/weirstream/weir/format"
)

const (
	// A read takes readBytes, or up to maxReadBytes where lines are long.
	// The files that a subtask reads at once share sharedReadBytes for such reads.
	readBytes       = 128 << 10
	maxReadBytes    = 1 << 20
	sharedReadBytes = 8 << 20
	// maxKeptBytes is the largest buffer that is kept when no long line needs it.
	maxKeptBytes = 2 * maxReadBytes
	// tailBytes is how much text a position's Tail covers.
	tailBytes = 256
)

// errCannotExtend says that text was given back, and no more can be added to it within the limit.
var errCannotExtend = errors.New("the row is too long")

// scanner cuts text into chunks of whole lines. A line ends in LF, CR LF or CR.
type scanner struct {
	r io.Reader
	// fills says that no read waits for the file to grow, so that the buffer may be
	// filled first. Otherwise the scanner returns what it has before it reads again.
	fills bool
	// buffer[:start] has been returned, and is kept for hashing. buffer[start] is at offset.
	buffer []byte
	start  int
	offset int64
	err    error
	// held counts the bytes from start on that were given back. stuck says that nothing could be added to the last chunk.
	held  int
	stuck bool
	// wanted is how much to read at once, if that is more than readBytes.
	wanted int
}

// chunk is a run of lines, after up to tailBytes of the text before them. It is good until the next scan.
type chunk struct {
	text []byte
	// next is where the next line starts in text, and base the offset of text[0].
	next int
	base int64
	rest format.Rest
	// cut says that the chunk is a piece of one line, with no end.
	cut bool
	// onlyLF says that it has no CR, once searched says that line has looked for one.
	onlyLF, searched bool
}

// scan returns the next chunk, which is cut if no line ends within limit bytes.
// It starts with what was given back, and has more than that if there is more.
func (s *scanner) scan(limit int) (chunk, error) {
	s.compact()
	for searched := s.start + s.held; ; {
		end := len(s.buffer)
		if s.err == io.EOF && end > s.start {
			return s.take(end, format.NoMore), nil
		}
		if end > searched && s.buffer[end-1] == '\r' {
			end-- // an LF may follow
		}
		if i := lastLineEnd(s.buffer[searched:end]); i >= 0 && s.held <= limit {
			return s.take(searched+i+1, format.MoreNow), nil
		}
		tooLong := end-s.start-s.held > limit || s.held > limit
		switch {
		case !tooLong && s.err == nil:
			searched = end
			s.read()
		case s.held > 0 && !s.stuck:
			c := s.take(s.start+s.held, format.MoreLater)
			s.stuck = true
			return c, nil
		case !tooLong:
			return chunk{}, s.err
		case s.held > 0:
			return chunk{}, errCannotExtend
		default:
			c := s.take(end, format.MoreNow)
			c.cut = true
			return c, nil
		}
	}
}

// lastLineEnd returns the index of the last CR or LF, or else -1. It is much quicker to look
// forwards, so it looks at a window at a time, from the last one back.
func lastLineEnd(text []byte) int {
	const window = 256
	for end := len(text); end > 0; end -= window {
		start := max(end-window, 0)
		if part := text[start:end]; bytes.IndexByte(part, '\n') >= 0 || bytes.IndexByte(part, '\r') >= 0 {
			i := end - 1
			for text[i] != '\n' && text[i] != '\r' {
				i--
			}
			return i
		}
	}
	return -1
}

// fit makes reads larger where lines are long, since it costs much the same to hand the subtask a few records as a few hundred.
func (s *scanner) fit(bytes, lines, openFiles int64) {
	if s.fills && lines > 0 {
		s.wanted = int(min(bytes/lines*256, maxReadBytes, sharedReadBytes/openFiles))
	}
}

// giveBack takes back the lines of the last chunk that were not read, since a record needs more than those.
func (s *scanner) giveBack(c *chunk) {
	s.held, s.start, s.offset = s.start-c.next, c.next, c.offset()
	c.text = c.text[:c.next]
}

// read reads at least as much as was given back, if it can, so that a long record is gone over only a few times.
func (s *scanner) read() {
	amount := max(readBytes, s.held, s.wanted)
	if cap(s.buffer)-len(s.buffer) < amount {
		s.buffer = slices.Grow(s.buffer, max(len(s.buffer), amount+amount/8))
	}
	for full := len(s.buffer) + amount; ; {
		n, err := s.r.Read(s.buffer[len(s.buffer):full])
		s.buffer, s.err = s.buffer[:len(s.buffer)+n], err
		if !s.fills || err != nil || len(s.buffer) == full {
			return
		}
	}
}

func (s *scanner) compact() {
	drop, kept := max(s.start-tailBytes, 0), 8*readBytes
	if s.fills {
		kept = maxKeptBytes
	}
	if rest := s.buffer[drop:]; cap(s.buffer) > max(kept, 8*len(rest)) {
		s.buffer = bytes.Clone(rest)
	} else {
		s.buffer = append(s.buffer[:0], rest...)
	}
	s.start -= drop
}

func (s *scanner) take(end int, rest format.Rest) chunk {
	if rest == format.MoreNow && !s.fills {
		rest = format.MoreLater
	}
	c := chunk{text: s.buffer[:end], next: s.start, base: s.offset - int64(s.start), rest: rest}
	s.start, s.offset, s.held, s.stuck = end, c.base+int64(end), 0, false
	return c
}

func (c *chunk) more() bool { return c.next < len(c.text) }

func (c *chunk) offset() int64 { return c.base + int64(c.next) }

// line returns the bounds of the next line without its line end, and the start of the line after it.
// It leaves out a byte order mark. Files that were joined have those in the middle.
func (c *chunk) line() (start, end, next int) {
	rest := c.text[c.next:]
	if !c.searched {
		c.onlyLF, c.searched = bytes.IndexByte(rest, '\r') < 0, true
	}
	length := len(rest)
	if !c.onlyLF {
		length = firstLineEnd(rest)
	} else if i := bytes.IndexByte(rest, '\n'); i >= 0 {
		length = i
	}
	start, end, next = c.next, c.next+length, c.next+min(length+1, len(rest))
	if length+1 < len(rest) && rest[length] == '\r' && rest[length+1] == '\n' {
		next++
	}
	if length >= len(byteOrderMark) && string(rest[:len(byteOrderMark)]) == byteOrderMark {
		start += len(byteOrderMark)
	}
	return start, end, next
}

const byteOrderMark = "\uFEFF"

// firstLineEnd returns the index of the first CR or LF, or else the text's length. It
// looks at a window at a time, since the one of the two that the file lacks may be far away.
func firstLineEnd(text []byte) int {
	const window = 512
	for start := 0; start < len(text); start += window {
		part := text[start:min(start+window, len(text))]
		cr := bytes.IndexByte(part, '\r')
		if cr >= 0 {
			part = part[:cr]
		}
		if lf := bytes.IndexByte(part, '\n'); lf >= 0 {
			return start + lf
		} else if cr >= 0 {
			return start + cr
		}
	}
	return len(text)
}
