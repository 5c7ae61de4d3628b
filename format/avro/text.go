package avro

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"
	"unsafe"
)

var errNotUTF8 = errors.New("the text is not UTF-8: use bytes for it")

// smallMessage is the size of the largest message whose strings are all cut from one copy of it.
// That spares a copy for each string, and a string that a job keeps holds little memory.
const smallMessage = 256

func readString(d *decoder, p unsafe.Pointer) {
	text := d.bytes()
	if len(text) == 0 || len(d.message) > smallMessage {
		d.setString(p, text)
		return
	}
	start := d.at - len(text)
	if !endsInASCII(d.message[:d.at], len(text)) && !utf8.Valid(text) {
		d.fail(errNotUTF8)
	}
	if d.copied == "" {
		d.copied = string(d.message)
	}
	*(*string)(p) = d.copied[start:d.at]
}

func (d *decoder) setString(p unsafe.Pointer, text []byte) {
	if !utf8.Valid(text) {
		d.fail(errNotUTF8)
	}
	*(*string)(p) = d.strings.Copy(text)
}

func (e *encoder) appendString(dst []byte, text string) []byte {
	if len(text) <= asciiWindow {
		if longer := appendBytes(dst, text); endsInASCII(longer, len(text)) {
			return longer
		}
	}
	if !utf8.ValidString(text) {
		e.fail(errNotUTF8)
	}
	return appendBytes(dst, text)
}

// asciiWindow is how many bytes endsInASCII looks at.
const asciiWindow = 24

// highBits, from index n on, is a mask for the high bits of a window's last n bytes.
var highBits = func() (mask [2 * asciiWindow]byte) {
	for i := range asciiWindow {
		mask[asciiWindow+i] = utf8.RuneSelf
	}
	return mask
}()

// endsInASCII is a quick way to tell that the last n bytes of data are ASCII. If it reports false, they may still be.
// It takes the same steps for every n, whereas the processor guesses wrong where a loop over a short text ends.
func endsInASCII(data []byte, n int) bool {
	if n > asciiWindow || len(data) < asciiWindow {
		return false
	}
	window, mask, word := data[len(data)-asciiWindow:], highBits[n:n+asciiWindow], binary.LittleEndian.Uint64
	return word(window)&word(mask)|word(window[8:])&word(mask[8:])|word(window[16:])&word(mask[16:]) == 0
}
