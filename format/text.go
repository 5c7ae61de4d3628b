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
