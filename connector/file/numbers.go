package file

import (
	"errors"
	"regexp"
	"strings"
)

var (
	errNotNumber       = errors.New("is not a number: give digits alone, with no unit or currency")
	errAmbiguousNumber = errors.New("could have a decimal mark or a thousands separator: say which with file.Decimal")

	// Spaces and apostrophes only ever group digits.
	groupMarks = strings.NewReplacer(" ", "_", "\u00a0", "_", "\u202f", "_", "\u2009", "_", "'", "_", "’", "_")
	// The groups are of three digits, or in India of two before the last.
	withPoint = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|[1-9]\d{0,2}(?:_\d{3})+)(?:\.(\d*))?([eE][-+]?\d+)?$`)
	withComma = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(?:\.\d{3})+|[1-9]\d{0,2}(?:_\d{3})+)(?:,(\d*))?([eE][-+]?\d+)?$`)
)

// plainNumber returns a number as package strconv reads it.
func (s spelling) plainNumber(cell string) (string, error) {
	if s.isPlain(cell) {
		return cell, nil
	}
	sign, unsigned := "", strings.TrimPrefix(cell, "+")
	for _, minus := range []string{"-", "\u2212"} {
		if rest, ok := strings.CutPrefix(cell, minus); ok {
			sign, unsigned = "-", rest
		}
	}
	unsigned = groupMarks.Replace(unsigned)
	point, comma := readNumber(withPoint, unsigned), readNumber(withComma, unsigned)
	switch {
	case s.decimal == ',' || s.decimal == 0 && point == "":
		point = comma
	case s.decimal == 0 && comma != "" && comma != point && (!s.pointLikely || strings.Contains(cell, ",")):
		return "", errAmbiguousNumber
	}
	if point == "" {
		return "", errNotNumber
	}
	return sign + point, nil
}

// isPlain spares the common case the regular expressions: digits, with a point that can only be a decimal mark.
func (s spelling) isPlain(cell string) bool {
	whole, fraction, marked := strings.Cut(strings.TrimPrefix(cell, "-"), ".")
	certain := !marked || s.decimal == '.' || s.decimal == 0 && (s.pointLikely || len(fraction) != 3)
	return certain && whole != "" && allDigits(whole) && allDigits(fraction)
}

func allDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// readNumber returns a number that has the given form without its grouping, or else nothing.
func readNumber(form *regexp.Regexp, s string) string {
	m := form.FindStringSubmatch(s)
	if m == nil || m[1]+m[2] == "" {
		return ""
	}
	whole := strings.Map(func(r rune) rune {
		if r == ',' || r == '.' || r == '_' {
			return -1
		}
		return r
	}, m[1])
	return "0" + whole + "." + m[2] + m[3]
}
