package format

import (
	"bytes"
	"errors"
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

// blockBytes is the size of a block of strings. It holds those of about one small record.
const blockBytes = 128

// stringBlocks copies strings out of a read buffer. Short strings share a small
// block, which saves most allocations. So a string that a job keeps in its state
// keeps at most one block alive, and never the buffer.
type stringBlocks struct {
	// block[:used] holds strings that were given out, and never changes.
	block *[blockBytes]byte
	used  int
}

func (s *stringBlocks) copy(text []byte) string {
	if len(text) == 0 || len(text) > blockBytes/2 {
		return string(text)
	}
	if s.block == nil || len(text) > blockBytes-s.used {
		s.block, s.used = new([blockBytes]byte), 0
	}
	room := s.block[s.used:]
	s.used += len(text)
	return view(room[:copy(room, text)])
}
