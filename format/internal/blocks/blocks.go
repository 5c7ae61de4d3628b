// Package blocks makes the strings of decoded records with few allocations.
package blocks

import (
	"strings"
	"unsafe"
)

// Strings share blocks, since the garbage collector's work grows with the number of objects.
// A short block holds the strings of about one small record, and a long block about eight long strings.
const (
	shortBlockBytes = 128
	longBlockBytes  = 32 << 10
)

// Strings copies strings out of a read buffer. A string that a job keeps
// keeps at most one block alive, and never the buffer.
type Strings struct {
	// short[:used] holds strings that were given out, and never changes.
	short *[shortBlockBytes]byte
	used  int
	long  strings.Builder
}

// Copy returns bytes as a string.
func (s *Strings) Copy(text []byte) string {
	if len(text) == 0 || len(text) > shortBlockBytes/2 {
		return s.copyLong(text)
	}
	if s.short == nil || len(text) > shortBlockBytes-s.used {
		s.short, s.used = new([shortBlockBytes]byte), 0
	}
	room := s.short[s.used:]
	s.used += len(text)
	return unsafe.String(&room[0], copy(room, text))
}

// copyLong gives a string memory of its own, unless it would take a fair part of a long block.
func (s *Strings) copyLong(text []byte) string {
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
