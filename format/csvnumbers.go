package format

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	errNotNumber       = errors.New("is not a number: give digits alone, with no unit or currency")
	errAmbiguousNumber = errors.New("could have a decimal mark or a thousands separator: say which with the option Decimal")
	errOtherMark       = errors.New("has another decimal mark than the one in use, and a source has only one: correct it, or name the mark with the option Decimal")
	errLostDigits      = errors.New("has an exponent, so digits may have been lost: save the column as whole numbers")
)

// DecimalMark is what is known of a file's decimal mark: '.', ',', or zero for nothing.
// It may also say that a search found none. Checkpoints store it.
type DecimalMark byte

// These are the marks of a file that was searched in vain.
const (
	// likelyPoint is for cells between commas, since where the decimal mark is a comma, spreadsheets use
	// another separator. 2.500 has a decimal point then, but 2,500 is still ambiguous.
	likelyPoint DecimalMark = 'p'
	noMarkFound DecimalMark = '?'
)

// other returns the mark that groups thousands, where m is the decimal mark.
func (m DecimalMark) other() DecimalMark { return '.' + ',' - m }

// numberReader reads the numbers of one file. The first that can have only one decimal mark settles it for the others.
type numberReader struct {
	mark   DecimalMark
	buffer []byte
}

// plain returns a number in Go's spelling. It is good until the next call.
func (n *numberReader) plain(cell string) (string, error) {
	if strings.IndexByte(cell, "！"[0]) >= 0 {
		cell = strings.Map(narrow, cell)
	}
	mark := n.mark
	if mark != '.' && mark != ',' {
		mark = '.'
		switch withPoint, withComma := n.respell(cell, '.'), n.respell(cell, ','); {
		case withPoint && withComma && (strings.Contains(cell, ",") || n.mark != likelyPoint && strings.Contains(cell, ".")):
			return "", errAmbiguousNumber
		case withPoint && !withComma:
			n.mark = '.'
		case withComma && !withPoint && n.mark != likelyPoint:
			n.mark, mark = ',', ','
		}
	}
	switch {
	case n.respell(cell, mark):
		return view(n.buffer), nil
	case n.respell(cell, mark.other()):
		return "", errOtherMark
	}
	return "", errNotNumber
}

// respell puts a number in the buffer in Go's spelling. It reports false if the cell is no number with that decimal mark.
func (n *numberReader) respell(cell string, mark DecimalMark) bool {
	n.buffer = n.buffer[:0]
	cell, negative := cutSign(cell)
	if negative {
		n.buffer = append(n.buffer, '-')
	}
	signBytes := len(n.buffer)
	rest, grouped, ok := n.respellWhole(cell, mark)
	digits := len(n.buffer) - signBytes
	if rest != "" && rest[0] == byte(mark) {
		end := digitsEnd(rest, 1)
		n.buffer, rest, digits = append(append(n.buffer, '.'), rest[1:end]...), rest[end:], digits+end-1
	}
	// No program groups the digits before an exponent, so the point of 1.999E+01 is a decimal mark.
	if rest != "" && !grouped && isExponent(rest) {
		n.buffer, rest = append(n.buffer, rest...), ""
	}
	return ok && digits > 0 && rest == ""
}

// cutSign takes off a number's sign. Accountants write a negative number as (5), and some of their programs as 5-.
func cutSign(cell string) (unsigned string, negative bool) {
	switch first, size := utf8.DecodeRuneInString(cell); {
	case first == '+':
		return cell[size:], false
	case first == '-' || first == '\u2212':
		return cell[size:], true
	case first == '(' && strings.HasSuffix(cell, ")"):
		return cell[1 : len(cell)-1], true
	}
	return strings.CutSuffix(cell, "-")
}

// narrow turns the full-width digits and marks of East Asian keyboards into ASCII.
func narrow(r rune) rune {
	if '！' <= r && r <= '～' {
		return r - '！' + '!'
	}
	return r
}

// respellWhole takes the digits before the decimal mark. Their groups are of three, or in India of two before the last.
func (n *numberReader) respellWhole(cell string, mark DecimalMark) (rest string, grouped, ok bool) {
	first := digitsEnd(cell, 0)
	n.buffer, rest = append(n.buffer, cell[:first]...), cell[first:]
	between, size := utf8.DecodeRuneInString(rest)
	// Spaces and apostrophes only ever group digits.
	if rest == "" || between == rune(mark) || between != rune(mark.other()) && !strings.ContainsRune(" \u00a0\u202f\u2009'’", between) {
		return rest, false, true
	}
	western, indian := first <= 3, first <= 2 && between == ','
	length := 0
	for separator := rest[:size]; strings.HasPrefix(rest, separator); rest = rest[size+length:] {
		indian = indian && (length == 2 || len(rest) == len(cell)-first)
		length = digitsEnd(rest, size) - size
		western = western && length == 3
		n.buffer = append(n.buffer, rest[size:size+length]...)
	}
	return rest, true, first > 0 && cell[0] != '0' && (western || indian && length == 3)
}

func isExponent(s string) bool {
	start := 1
	if len(s) > 1 && (s[1] == '+' || s[1] == '-') {
		start++
	}
	return s[0]|0x20 == 'e' && start < len(s) && digitsEnd(s, start) == len(s)
}

// hidesDigits reports whether a number in Go's spelling has an exponent that stands for digits before the decimal point.
func hidesDigits(number string) bool {
	e := strings.IndexAny(number, "eE")
	if e < 0 {
		return false
	}
	_, fraction, _ := strings.Cut(number[:e], ".")
	exponent, _ := strconv.Atoi(number[e+1:]) // Out of range, it gives the nearest limit.
	return exponent > len(fraction)
}
