package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A parser takes JSON apart. A method that reports false has not found what it reads.
//
// Package json cannot serve here, since it loses the bytes of a string that are not UTF-8.
type parser struct {
	src   []byte
	pos   int
	depth int
	// inKey says that the result is the encoding of a key, and not of a value.
	inKey bool
}

// byteEscapes is the first of the lone surrogates \udc80 to \udcff, less 0x80. Each stands for a byte that is not UTF-8.
const byteEscapes = 0xdc00

func (p *parser) skipSpace() {
	for p.pos < len(p.src) && p.src[p.pos] <= ' ' && strings.IndexByte(" \t\r\n", p.src[p.pos]) >= 0 {
		p.pos++
	}
}

// take passes a token, if that comes next.
func (p *parser) take(token string) bool {
	p.skipSpace()
	end := p.pos + len(token)
	if end > len(p.src) || string(p.src[p.pos:end]) != token {
		return false
	}
	p.pos = end
	return true
}

// each calls item for each item between a pair of brackets. It reports whether the brackets and commas were right.
func (p *parser) each(brackets string, item func() error) (ok bool, err error) {
	if !p.take(brackets[:1]) {
		return false, nil
	}
	if p.take(brackets[1:]) {
		return true, nil
	}
	for more := true; more; more = p.take(",") {
		if err := item(); err != nil {
			return false, err
		}
	}
	return p.take(brackets[1:]), nil
}

// number returns the characters of a number, for the caller to check.
func (p *parser) number() ([]byte, bool) {
	p.skipSpace()
	start := p.pos
	for p.pos < len(p.src) && strings.IndexByte("0123456789-+.eE", p.src[p.pos]) >= 0 {
		p.pos++
	}
	return p.src[start:p.pos], p.pos > start
}

// string returns the bytes of a string, which may share memory with the input.
func (p *parser) string() (text []byte, ok bool) {
	if !p.take(`"`) {
		return nil, false
	}
	for start := p.pos; p.pos < len(p.src); p.pos++ {
		switch c := p.src[p.pos]; {
		case c == '"' && text == nil:
			p.pos++
			return p.src[start : p.pos-1], true
		case c == '"':
			p.pos++
			return append(text, p.src[start:p.pos-1]...), true
		case c == '\\':
			text, ok = p.unescape(append(text, p.src[start:p.pos]...))
			if !ok {
				return nil, false
			}
			start = p.pos + 1
		case c < ' ':
			return nil, false
		}
	}
	return nil, false
}

// unescape appends what the escape at pos stands for, and leaves pos at the escape's last character.
func (p *parser) unescape(dst []byte) ([]byte, bool) {
	p.pos++
	if p.pos == len(p.src) {
		return nil, false
	}
	if i := strings.IndexByte(`"\/bfnrt`, p.src[p.pos]); i >= 0 {
		return append(dst, "\"\\/\b\f\n\r\t"[i]), true
	}
	r, ok := p.unit(p.pos - 1)
	p.pos += 4
	switch {
	case !ok:
		return nil, false
	case byteEscapes+utf8.RuneSelf <= r && r <= byteEscapes+0xff:
		return append(dst, byte(r)), true
	case utf16.IsSurrogate(r):
		second, _ := p.unit(p.pos + 1)
		r = utf16.DecodeRune(r, second)
		p.pos += 6
		ok = r != utf8.RuneError
	}
	return utf8.AppendRune(dst, r), ok
}

// unit reads an escape such as \u00e9.
func (p *parser) unit(at int) (rune, bool) {
	if at+6 > len(p.src) || string(p.src[at:at+2]) != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(string(p.src[at+2:at+6]), 16, 16)
	return rune(n), err == nil
}

func (p *parser) base64() ([]byte, bool) {
	text, ok := p.string()
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	return data, ok && err == nil
}

// stored reads the $stored object, if that comes next.
func (p *parser) stored() ([]byte, bool) {
	start := p.pos
	if p.take("{") && p.take(storedLabel) && p.take(":") {
		if data, ok := p.base64(); ok && p.skipGuess(data) && p.take("}") {
			return data, true
		}
	}
	p.pos = start
	return nil, false
}

// skipGuess passes what renderGuess adds to an encoding, if that comes next. It
// reports false if the amount is not the encoding's, so that an edit of it is not lost.
func (p *parser) skipGuess(encoding []byte) bool {
	if !p.take(",") {
		return true
	}
	if !p.take(guessLabel) || !p.take(":") {
		return false
	}
	r := newReader(encoding)
	data, _ := r.optional()
	want, err := showDecimal(data, false)
	amount, ok := p.string()
	return ok && err == nil && string(amount) == want
}

// raw returns the next value as it is written, or nil if it is not JSON.
func (p *parser) raw() (text json.RawMessage) {
	decoder := json.NewDecoder(bytes.NewReader(p.src[p.pos:]))
	if decoder.Decode(&text) != nil {
		return nil
	}
	p.pos += int(decoder.InputOffset())
	return text
}
