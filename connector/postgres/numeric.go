package postgres

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// The binary format of numeric has four 16-bit words, and then digits in base 10,000. The words are
// the number of those digits, the power of the first one, one of these signs, and the decimal places.
const (
	numericPositive      = 0x0000
	numericNegative      = 0x4000
	numericNaN           = 0xc000
	numericInfinity      = 0xd000
	numericMinusInfinity = 0xf000

	maxWholeDigits = 131_072
	maxPlaces      = 16_383
)

// appendNumeric encodes a number in any spelling that PostgreSQL 15 reads. pgx refuses
// many of those, reads ".-5" as a number, and takes time that grows with the square of the length.
func appendNumeric(dst []byte, text string) ([]byte, error) {
	number := strings.Trim(text, " \t\n\r\v\f")
	unsigned, negative := strings.CutPrefix(number, "-")
	sign := numericNegative
	if !negative {
		unsigned, sign = strings.TrimPrefix(number, "+"), numericPositive
	}
	d, ok := parseDecimal(unsigned)
	infinite := !ok && (strings.EqualFold(unsigned, "inf") || strings.EqualFold(unsigned, "infinity"))
	switch {
	case ok:
		return d.append(dst, sign)
	case infinite && negative:
		return appendWords(dst, 0, 0, numericMinusInfinity, 0), nil
	case infinite:
		return appendWords(dst, 0, 0, numericInfinity, 0), nil
	case strings.EqualFold(number, "nan"):
		return appendWords(dst, 0, 0, numericNaN, 0), nil
	}
	return nil, fmt.Errorf("%.40q is not a number", text)
}

// decimal is the number whole.fraction × 10^exponent.
type decimal struct {
	whole, fraction string
	exponent        int
}

func parseDecimal(text string) (d decimal, ok bool) {
	d.whole, text = cutDigits(text)
	if rest, found := strings.CutPrefix(text, "."); found {
		d.fraction, text = cutDigits(rest)
	}
	if text != "" {
		exponent, err := strconv.ParseInt(text[1:], 10, 30)
		if err != nil || text[0] != 'e' && text[0] != 'E' {
			return d, false
		}
		d.exponent = int(exponent)
	}
	return d, d.whole != "" || d.fraction != ""
}

func cutDigits(text string) (digits, rest string) {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return text[:n], text[n:]
}

// digit returns the decimal digit that counts 10^power.
func (d decimal) digit(power int) int {
	switch i := power - d.exponent; {
	case i >= 0 && i < len(d.whole):
		return int(d.whole[len(d.whole)-1-i] - '0')
	case i < 0 && -i <= len(d.fraction):
		return int(d.fraction[-i-1] - '0')
	}
	return 0
}

func (d decimal) append(dst []byte, sign int) ([]byte, error) {
	highest, lowest := d.exponent+len(d.whole)-1, d.exponent-len(d.fraction)
	for highest >= lowest && d.digit(highest) == 0 {
		highest--
	}
	places, zero := max(-lowest, 0), highest < lowest
	switch {
	case places > maxPlaces || !zero && highest >= maxWholeDigits:
		return nil, fmt.Errorf("a numeric has at most %d digits before its point, and %d after it", maxWholeDigits, maxPlaces)
	case zero:
		return appendWords(dst, 0, 0, numericPositive, places), nil
	}
	first, last := highest>>2, lowest>>2 // A shift rounds down, also below zero.
	dst = appendWords(dst, first-last+1, first, sign, places)
	for power := 4 * first; power >= 4*last; power -= 4 {
		dst = appendWords(dst, 1000*d.digit(power+3)+100*d.digit(power+2)+10*d.digit(power+1)+d.digit(power))
	}
	return dst, nil
}

func appendWords(dst []byte, words ...int) []byte {
	for _, word := range words {
		dst = binary.BigEndian.AppendUint16(dst, uint16(word))
	}
	return dst
}
