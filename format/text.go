package format

import (
	"bytes"
	"errors"
	"strings"
	"unsafe"

	"github.com/segmentio/asm/utf8"
)

// ErrNotText is the error for bytes that are not UTF-8, or that hold a NUL byte.
var ErrNotText = errors.New("it is not UTF-8 text, or holds a NUL byte")

// IsText reports whether bytes are UTF-8, with no NUL byte. Those of a binary file, or of UTF-16, are not.
func IsText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

const byteOrderMark = "\uFEFF"

// view returns bytes as a string, without a copy. The string must not outlive the call that was given the bytes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Strings share blocks, since the garbage collector's work grows with the number of objects.
// A short block holds the strings of about one small record, and a long block about eight long strings.
const (
	shortBlockBytes = 128
	longBlockBytes  = 32 << 10
)

// stringBlocks copies strings out of a read buffer. A string that a job keeps
// keeps at most one block alive, and never the buffer.
type stringBlocks struct {
	// short[:used] holds strings that were given out, and never changes.
	short *[shortBlockBytes]byte
	used  int
	long  strings.Builder
}

func (s *stringBlocks) copy(text []byte) string {
	if len(text) == 0 || len(text) > shortBlockBytes/2 {
		return s.copyLong(text)
	}
	if s.short == nil || len(text) > shortBlockBytes-s.used {
		s.short, s.used = new([shortBlockBytes]byte), 0
	}
	room := s.short[s.used:]
	s.used += len(text)
	return view(room[:copy(room, text)])
}

// copyLong gives a string memory of its own, unless it would take a fair part of a long block.
func (s *stringBlocks) copyLong(text []byte) string {
	if len(text) < longBlockBytes/16 || len(text) > longBlockBytes/4 {
		return string(text)
	}
	if len(text) > s.long.Cap()-s.long.Len() {
		s.long.Reset()
		s.long.Grow(longBlockBytes)
	}
	s.long.Write(text)
	return s.long.String()[s.long.Len()-len(text):]
}
