package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	fastutf8 "github.com/segmentio/asm/utf8"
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

// quotedEnd finds the end of the string whose opening quote is at i, and checks all of it but its escapes.
func quotedEnd(b []byte, i int) (end int, escaped bool) {
	i++
	// Most strings are short and plain. For others, it pays to call functions that look at more bytes at once.
	for limit := min(len(b)-8, i+40); i <= limit; i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		quotes, backslashes, controls := (w^'"'*eachByte)-eachByte, (w^'\\'*eachByte)-eachByte, w-' '*eachByte
		if mask := (quotes | backslashes | controls | w) & highBits; mask != 0 {
			i += bits.TrailingZeros64(mask) / 8
			if b[i] == '"' {
				return i + 1, false
			}
			break
		}
	}
	end = closingQuote(b, i)
	if end == failed || !isStringText(b[i:end]) {
		return failed, false
	}
	return end + 1, bytes.IndexByte(b[i:end], '\\') >= 0
}

// closingQuote returns the index of the next quote that is not escaped. No escape may be open at i.
func closingQuote(b []byte, i int) int {
	for ; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return failed
		}
		i += n
		backslashes := 0
		for backslashes < n && b[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// isStringText reports whether text is UTF-8, with no control character.
func isStringText(text []byte) bool {
	const spaces = ' ' * eachByte
	var controls, all uint64
	rest := text
	for ; len(rest) >= 32; rest = rest[32:] {
		a, b := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
		c, d := binary.LittleEndian.Uint64(rest[16:]), binary.LittleEndian.Uint64(rest[24:])
		all |= a | b | c | d
		controls |= (a-spaces)&^a | (b-spaces)&^b | (c-spaces)&^c | (d-spaces)&^d
	}
	for ; len(rest) >= 8; rest = rest[8:] {
		w := binary.LittleEndian.Uint64(rest)
		all, controls = all|w, controls|(w-spaces)&^w
	}
	for _, c := range rest {
		all, controls = all|uint64(c), controls|uint64((c-' ')&^c)
	}
	return controls&highBits == 0 && (all&highBits == 0 || fastutf8.Valid(text))
}

// stringEnd reads the string whose opening quote is at i.
func stringEnd(b []byte, i int) int {
	end, escaped := quotedEnd(b, i)
	for escaped {
		n := bytes.IndexByte(b[i:end], '\\')
		i += n
		switch {
		case n < 0:
			return end
		case shortEscapes[b[i+1]] == 0 && unicodeEscape(b[i:end]) < 0:
			return failed
		}
		i += len(`\n`)
	}
	return end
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

var errBadEscape = errors.New("has a backslash that starts no escape")

// appendUnescaped takes the inside of a string that quotedEnd has found. Its error is errBadEscape, or else errSurrogate.
func appendUnescaped(dst, text []byte) (_ []byte, err error) {
	for len(text) > 0 {
		if text[0] != '\\' {
			n := bytes.IndexByte(text, '\\')
			if n < 0 {
				return append(dst, text...), err
			}
			dst, text = append(dst, text[:n]...), text[n:]
		}
		if c := shortEscapes[text[1]]; c != 0 {
			dst, text = append(dst, c), text[2:]
			continue
		}
		r := unicodeEscape(text)
		if r < 0 {
			return dst, errBadEscape
		}
		text = text[6:]
		if utf16.IsSurrogate(r) {
			r = utf16.DecodeRune(r, unicodeEscape(text))
			if r == utf8.RuneError {
				err = errSurrogate
			} else {
				text = text[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, err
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
		return stringEnd(b, i)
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
				i = colonEnd(b, stringEnd(b, i))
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
