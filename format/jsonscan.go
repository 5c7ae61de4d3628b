package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// The functions here check JSON's grammar. Each takes the text and an index into
// it, and returns the index after what it has read, or failed.

// maxDepth is how deep objects and arrays may nest, as in package json.
const maxDepth = 10000

// spaceEnd passes over white space.
func spaceEnd(b []byte, i int) int {
	for uint(i) < uint(len(b)) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// byteAt returns zero, which the grammar has nowhere, for an index that is failed or past the end.
func byteAt(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func wordEnd(b []byte, i int, word string) int {
	if len(b)-i >= len(word) && string(b[i:i+len(word)]) == word {
		return i + len(word)
	}
	return failed
}

func numberEnd(s string, i int) int {
	if s[i] == '-' {
		i++
	}
	end := digitsEnd(s, i)
	if end == i || s[i] == '0' && end > i+1 {
		return failed
	}
	if end < len(s) && s[end] == '.' {
		i, end = end+1, digitsEnd(s, end+1)
		if end == i {
			return failed
		}
	}
	if end < len(s) && s[end]|0x20 == 'e' {
		i = end + 1
		if i < len(s) && (s[i] == '+' || s[i] == '-') {
			i++
		}
		end = digitsEnd(s, i)
		if end == i {
			return failed
		}
	}
	return end
}

// shortNumberAt is readShortNumber with JSON's rules: no leading zero, and nothing more of the number after it.
func shortNumberAt(b []byte, i int) (shortNumber, int) {
	n, end := readShortNumber(view(b), i)
	if n.negative {
		i++
	}
	if next := byteAt(b, end); next == '.' || next|0x20 == 'e' || byteAt(b, i) == '0' && isDigit(byteAt(b, i+1)) {
		return n, failed
	}
	return n, end
}

// Eight bytes are looked at in one word. In these masks the lowest bit that is
// set is in the first byte of the kind. Bits in later bytes may be set wrongly.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// stops marks quotes, backslashes and control characters, and may mark bytes that are not ASCII.
func stops(w uint64) uint64 {
	return (((w ^ '"'*eachByte) - eachByte) | ((w ^ '\\'*eachByte) - eachByte) | (w - ' '*eachByte)) & highBits
}

// stringEnd reads the string whose opening quote is at i, and checks that it is UTF-8.
func stringEnd(b []byte, i int) (end int, escaped bool) {
	i++
	for limit := min(len(b)-8, i+32); i <= limit; i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		if mask := stops(w) | w&highBits; mask != 0 {
			i += bits.TrailingZeros64(mask) / 8
			if b[i] == '"' {
				return i + 1, false
			}
			return mixedStringEnd(b, i)
		}
	}
	if n := bytes.IndexByte(b[i:], '"'); n >= 0 && isPlainASCII(b[i:i+n]) {
		return i + n + 1, false
	}
	return mixedStringEnd(b, i)
}

// isPlainASCII reports whether text is ASCII, with no backslash or control character.
func isPlainASCII(text []byte) bool {
	var marks uint64
	rest := text
	for ; len(rest) >= 32; rest = rest[32:] {
		a, b := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
		c, d := binary.LittleEndian.Uint64(rest[16:]), binary.LittleEndian.Uint64(rest[24:])
		marks |= a | b | c | d | (a - ' '*eachByte) | (b - ' '*eachByte) | (c - ' '*eachByte) | (d - ' '*eachByte)
	}
	for ; len(rest) >= 8; rest = rest[8:] {
		w := binary.LittleEndian.Uint64(rest)
		marks |= w | (w - ' '*eachByte)
	}
	for _, c := range rest {
		marks |= uint64(c | (c - ' '))
	}
	return marks&highBits == 0 && bytes.IndexByte(text, '\\') < 0
}

// mixedStringEnd reads the rest of a string that may have escapes, or bytes that are not ASCII.
func mixedStringEnd(b []byte, i int) (end int, escaped bool) {
	var seen uint64
	for start := i; i < len(b); {
		if len(b)-i >= 8 {
			w := binary.LittleEndian.Uint64(b[i:])
			seen |= w
			mask := stops(w) &^ w
			if mask == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(mask) / 8
		}
		switch c := b[i]; {
		case c == '"' && (seen&highBits == 0 || utf8.Valid(b[start:i])):
			return i + 1, escaped
		case c == '"' || c < ' ':
			return failed, false
		case c != '\\':
			seen |= uint64(c)
			i++
		case shortEscapes[byteAt(b, i+1)] != 0:
			i, escaped = i+2, true
		case unicodeEscape(b[i:]) >= 0:
			i, escaped = i+6, true
		default:
			return failed, false
		}
	}
	return failed, false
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

// appendUnescaped takes the inside of a string that stringEnd has checked. It
// reports false if there is half of a surrogate pair, which is no character.
func appendUnescaped(dst, text []byte) (_ []byte, whole bool) {
	whole = true
	for len(text) > 0 {
		if text[0] != '\\' {
			n := bytes.IndexByte(text, '\\')
			if n < 0 {
				return append(dst, text...), whole
			}
			dst, text = append(dst, text[:n]...), text[n:]
		}
		if text[1] != 'u' {
			dst, text = append(dst, shortEscapes[text[1]]), text[2:]
			continue
		}
		r := unicodeEscape(text)
		text = text[6:]
		if utf16.IsSurrogate(r) {
			r = utf16.DecodeRune(r, unicodeEscape(text))
			if r == utf8.RuneError {
				whole = false
			} else {
				text = text[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, whole
}

// colonEnd reads the colon after a name, with the space around it.
func colonEnd(b []byte, i int) int {
	i = spaceEnd(b, i)
	if byteAt(b, i) != ':' {
		return failed
	}
	return spaceEnd(b, i+1)
}

// firstItem reads the bracket at i. It returns where the first item starts, or else the end of an empty object or array.
func firstItem(b []byte, i int, closer byte) (next int, more bool) {
	i = spaceEnd(b, i+1)
	if byteAt(b, i) == closer {
		return i + 1, false
	}
	return i, true
}

// nextItem reads what follows an item. It returns where the next starts, or else the end of the object or array.
func nextItem(b []byte, i int, closer byte) (next int, more bool) {
	if uint(i+1) < uint(len(b)) && i >= 0 && b[i] == ',' && b[i+1] > ' ' {
		return i + 1, true
	}
	return nextItemAfterSpace(b, i, closer)
}

func nextItemAfterSpace(b []byte, i int, closer byte) (next int, more bool) {
	i = spaceEnd(b, i)
	switch byteAt(b, i) {
	case ',':
		return spaceEnd(b, i+1), true
	case closer:
		return i + 1, false
	}
	return failed, false
}

// valueEnd reads any value. The depth counts the objects and arrays around it.
func valueEnd(b []byte, i, depth int) int {
	switch c := byteAt(b, i); c {
	case '"':
		end, _ := stringEnd(b, i)
		return end
	case '{', '[':
		if depth >= maxDepth {
			return failed
		}
		closer := c + '}' - '{'
		i, more := firstItem(b, i, closer)
		for more {
			if c == '{' {
				if byteAt(b, i) != '"' {
					return failed
				}
				i, _ = stringEnd(b, i)
				i = colonEnd(b, i)
			}
			i, more = nextItem(b, valueEnd(b, i, depth+1), closer)
		}
		return i
	case 't':
		return wordEnd(b, i, "true")
	case 'f':
		return wordEnd(b, i, "false")
	case 'n':
		return wordEnd(b, i, "null")
	case 0:
		return failed
	}
	return numberEnd(view(b), i)
}
