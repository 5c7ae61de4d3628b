package file

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxZstdWindow is the limit that the zstd command has by default.
const maxZstdWindow = 128 << 20

// errMismatch says that a file does not hold what was read from it before.
var errMismatch = errors.New("it was truncated, replaced or rewritten since it was last read")

// unreadableError is a fault that leaves the rest of a file unreadable.
type unreadableError struct{ error }

// opener opens a file's bytes at an offset.
type opener func(offset int64) (io.ReadCloser, error)

// text is a file's contents as UTF-8.
type text struct {
	open opener
	raw  rawReader
	r    io.Reader
	zstd *zstd.Decoder
	// packed says that the file is compressed, and direct that the text is its very bytes.
	packed, direct bool
}

// rawReader remembers its error, so that a store's failure is not taken for a damaged file.
type rawReader struct {
	io.ReadCloser
	err error
}

func (r *rawReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.ReadCloser.Read(p)
	r.err = err
	return n, err
}

func openText(open opener, named encoding.Encoding) (*text, error) {
	file, err := open(0)
	if err != nil {
		return nil, err
	}
	t := &text{open: open, raw: rawReader{ReadCloser: file}}
	buffered := bufio.NewReader(&t.raw)
	head, _ := buffered.Peek(2)
	first, size := utf8.DecodeRune(head)
	t.direct = named == nil && (first != utf8.RuneError || size == 0 || !utf8.FullRune(head))
	if err := t.unpack(buffered); err != nil {
		return nil, errors.Join(t.explain(err), t.Close())
	}
	t.direct = t.direct && !t.packed
	if !t.direct {
		if named == nil {
			named = encoding.Nop
		}
		t.r = transform.NewReader(t.r, unicode.BOMOverride(named.NewDecoder()))
	}
	return t, nil
}

// unpack goes by a file's first bytes, whatever its name.
func (t *text) unpack(r *bufio.Reader) (err error) {
	t.r = r
	switch {
	case startsWith(r, "\x1f\x8b"):
		t.packed = true
		t.r, err = gzip.NewReader(r)
	case startsWith(r, "\x28\xb5\x2f\xfd") || startsWith(r, "\x50\x2a\x4d\x18"):
		t.packed = true
		t.zstd, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		t.r = t.zstd
	case t.raw.err != io.EOF:
		err = t.raw.err
	}
	return err
}

// startsWith reads no further than the first byte that differs, since a read may wait for the file to grow.
func startsWith(r *bufio.Reader, magic string) bool {
	for n := 1; n <= len(magic); n++ {
		if head, _ := r.Peek(n); string(head) != magic[:n] {
			return false
		}
	}
	return true
}

func (t *text) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	if err != nil && err != io.EOF {
		err = t.explain(err)
	}
	return n, err
}

func (t *text) explain(err error) error {
	if t.raw.err != nil && t.raw.err != io.EOF {
		return t.raw.err
	}
	return unreadableError{fmt.Errorf("it is damaged or incomplete: %w", err)}
}

func (t *text) Close() error {
	if t.zstd != nil {
		t.zstd.Close()
	}
	return t.raw.Close()
}

// scanFrom returns a scanner at a position, having checked that the text before
// it is what was read. Nothing may have been read yet.
func (t *text) scanFrom(at Position) (*scanner, error) {
	if t.direct && at.Offset > max(at.Stamp.Size, at.From) {
		return nil, errMismatch
	}
	tail := make([]byte, min(at.Offset-at.From, tailBytes))
	err := t.skip(at.Offset - int64(len(tail)))
	if err == nil {
		_, err = io.ReadFull(t, tail)
	}
	if err == io.EOF || err == io.ErrUnexpectedEOF || err == nil && len(tail) > 0 && xxh3.Hash(tail) != at.Tail {
		return nil, errMismatch
	}
	s := &scanner{r: t, buffer: tail, start: len(tail), offset: at.Offset}
	if err == nil && len(tail) > 0 && !at.MidLine && !bytes.HasSuffix(tail, []byte("\n")) {
		err = s.passLineEnd()
	}
	return s, err
}

func (t *text) skip(n int64) error {
	if n == 0 || !t.direct {
		_, err := io.CopyN(io.Discard, t, n)
		return err
	}
	file, err := t.open(n)
	if err != nil {
		return err
	}
	old := t.raw.ReadCloser
	t.raw, t.r = rawReader{ReadCloser: file}, &t.raw
	return old.Close()
}

// passLineEnd goes on after a line that was read before an LF was there. If the
// line has grown instead, half of it was taken for a record.
func (s *scanner) passLineEnd() error {
	afterCR := s.buffer[s.start-1] == '\r'
	for s.err == nil && (len(s.buffer) == s.start || !afterCR && string(s.buffer[s.start:]) == "\r") {
		s.read()
	}
	rest, n := s.buffer[s.start:], 0
	if !afterCR && bytes.HasPrefix(rest, []byte("\r")) {
		n++
	}
	if bytes.HasPrefix(rest[n:], []byte("\n")) {
		n++
	}
	if n == 0 && len(rest) > 0 && !afterCR {
		return fmt.Errorf("%w: its last line was read and then grew, so use Follow for files that are still being written", errMismatch)
	}
	s.start, s.offset = s.start+n, s.offset+int64(n)
	return nil
}
