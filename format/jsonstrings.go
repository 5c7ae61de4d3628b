package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/segmentio/asm/ascii"
	fastutf8 "github.com/segmentio/asm/utf8"
)

// Eight bytes are looked at in one word, with a mask that has the high bit of some of them.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// marksOf marks the first byte of a word that is the ASCII character c. It may also mark later bytes.
func marksOf(w uint64, c byte) uint64 { return ((w ^ uint64(c)*eachByte) - eachByte) &^ w & highBits }

// beforeMark counts the bytes before the first that is marked, which is all eight if none is.
func beforeMark(mask uint64) int { return bits.TrailingZeros64(mask) / 8 }

// nearBytes is how far a string is searched a word at a time. Beyond that, a call that looks at more bytes at once pays.
const nearBytes = 32

// plainRunEnd passes over the start of a string's inside, as far as that is near, ASCII and without escapes.
func plainRunEnd(b []byte, i int) int {
	for limit := min(len(b)-8, i+nearBytes); i <= limit; i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		quotes, backslashes, controls := (w^'"'*eachByte)-eachByte, (w^'\\'*eachByte)-eachByte, w-' '*eachByte
		if mask := (quotes | backslashes | controls | w) & highBits; mask != 0 {
			return i + beforeMark(mask)
		}
	}
	return i
}

// stringEnd reads the string whose opening quote is at i.
func stringEnd(b []byte, i int) int {
	i = plainRunEnd(b, i+1)
	if byteAt(b, i) == '"' {
		return i + 1
	}
	start := i
	for quote := failed; ; i += len(`\n`) {
		i, quote = nextStop(b, i, quote)
		switch {
		case i == failed:
			return failed
		case i == quote && isStringText(b[start:i]):
			return i + 1
		case i == quote || shortEscapes[b[i+1]] == 0 && unicodeEscape(b[i:]) < 0:
			return failed
		}
	}
}

// nextStop returns the index of the next backslash or quote, and that of the next quote.
// It is given the quote that it last returned, so that no text is searched twice.
func nextStop(b []byte, i, quote int) (stop, nextQuote int) {
	if quote < i {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return failed, failed
		}
		quote = i + n
	}
	if b[i] == '\\' {
		return i, quote
	}
	if n := bytes.IndexByte(b[i:quote], '\\'); n >= 0 {
		return i + n, quote
	}
	return quote, quote
}

// text returns the characters of the string whose opening quote is at i. They are good until the next call.
func (d *jsonDecoder) text(b []byte, i int) (text []byte, end int) {
	stop := plainRunEnd(b, i+1)
	if byteAt(b, stop) != '"' {
		return d.mixedText(b, i, stop)
	}
	return b[i+1 : stop : stop], stop + 1
}

// mixedText goes on where the plain run of a string has ended.
func (d *jsonDecoder) mixedText(b []byte, opening, plainEnd int) (text []byte, end int) {
	end, quote := nextStop(b, plainEnd, failed)
	switch end {
	case failed:
	case quote:
		text = b[opening+1 : end : end]
	default:
		var whole bool
		text, end, whole = appendUnescaped(append(d.unescaped[:0], b[opening+1:end]...), b, end, quote)
		d.unescaped = text
		if !whole {
			d.blame(opening, errSurrogate)
		}
	}
	if end == failed || !isStringText(b[plainEnd:end]) {
		return nil, failed
	}
	return text, end + 1
}

// appendUnescaped reads a string from the backslash at i on, and returns the index of its closing quote or failed.
// The string is not whole if it has half of a surrogate pair, which is no character.
func appendUnescaped(dst, b []byte, i, quote int) (_ []byte, end int, whole bool) {
	whole = true
escapes:
	for b[i] != '"' {
		if c := shortEscapes[byteAt(b, i+1)]; c != 0 {
			dst, i = append(dst, c), i+len(`\n`)
		} else {
			r := unicodeEscape(b[i:])
			if r < 0 {
				return dst, failed, whole
			}
			i += len(`\u0000`)
			if utf16.IsSurrogate(r) {
				r = utf16.DecodeRune(r, unicodeEscape(b[i:]))
				if r == utf8.RuneError {
					whole = false
				} else {
					i += len(`\u0000`)
				}
			}
			dst = utf8.AppendRune(dst, r)
		}
		// Escapes come in crowds, as where a string holds JSON.
		if byteAt(b, i) == '\\' {
			continue
		}
		for limit := min(len(b)-8, i+8); i <= limit; {
			w := binary.LittleEndian.Uint64(b[i:])
			n := beforeMark(marksOf(w, '"') | marksOf(w, '\\'))
			dst, i = binary.LittleEndian.AppendUint64(dst, w)[:len(dst)+n], i+n
			if n < 8 {
				continue escapes
			}
		}
		start := i
		i, quote = nextStop(b, i, quote)
		if i == failed {
			return dst, failed, whole
		}
		dst = append(dst, b[start:i]...)
	}
	return dst, i, whole
}

// isStringText reports whether text is UTF-8, with no control character.
func isStringText(text []byte) bool {
	if len(text) > 2*nearBytes && ascii.ValidPrint(text) {
		return true
	}
	// printable marks the bytes of a word that have any of their three highest bits, which control characters lack.
	printable := func(w uint64) uint64 { return w | (w&(0x60*eachByte) + 0x60*eachByte) }
	marks, i := uint64(highBits), 0
	for ; i <= len(text)-32; i += 32 {
		b := (*[32]byte)(text[i:])
		marks &= printable(binary.LittleEndian.Uint64(b[:])) & printable(binary.LittleEndian.Uint64(b[8:])) &
			printable(binary.LittleEndian.Uint64(b[16:])) & printable(binary.LittleEndian.Uint64(b[24:]))
	}
	for ; i <= len(text)-8; i += 8 {
		marks &= printable(binary.LittleEndian.Uint64(text[i:]))
	}
	for _, c := range text[i:] {
		if c < ' ' {
			return false
		}
	}
	return marks == highBits && fastutf8.Valid(text)
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hexDigits has each hexadecimal digit's value, and -1 for other bytes.
var hexDigits = func() (values [256]int8) {
	for c := range values {
		n, err := strconv.ParseUint(string(rune(c)), 16, 4)
		if err != nil {
			values[c] = -1
		} else {
			values[c] = int8(n)
		}
	}
	return values
}()

// unicodeEscape returns the value of the \uXXXX that b starts with, or a negative number.
func unicodeEscape(b []byte) rune {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	return rune(hexDigits[b[2]])<<12 | rune(hexDigits[b[3]])<<8 | rune(hexDigits[b[4]])<<4 | rune(hexDigits[b[5]])
}
