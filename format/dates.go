package format

import (
	"errors"
	"strings"
	"time"
)

var (
	errAmbiguousDate = errors.New(`could have its day or its month first: say which with the option TimeLayout, such as "2/1/2006" for the day`)
	errShortYear     = errors.New("has a year of two digits, so its order and century are unknown: name its layout with the option TimeLayout")
	errWeekday       = errors.New("names a day of the week that its date does not have")
)

// plainSpaces replaces the spaces that browsers and spreadsheets put before AM and PM.
var plainSpaces = strings.NewReplacer("\u202f", " ", "\u00a0", " ")

// parseSpelled reads the ways in which people and programs write times in
// English or in digits: a weekday, a date, a clock and a zone. Only the date is needed.
func (p *timeParser) parseSpelled(text string) (time.Time, error) {
	if strings.IndexByte(text, 0xe2) >= 0 || strings.IndexByte(text, 0xc2) >= 0 {
		text = plainSpaces.Replace(text)
	}
	r := dateReader{rest: strings.TrimSpace(text), layout: p.layout}
	weekday := r.name(weekdays)
	r.skip(", ")
	if err := r.readDate(); err != nil {
		return time.Time{}, err
	}
	if !r.hasClock {
		r.readClock()
	}
	if r.bad || !r.valid() || !r.hasClock && r.rest != "" {
		return time.Time{}, errNotTime
	}
	clock := r.utc()
	if weekday != 0 && weekday != int(clock.Weekday())+1 {
		return time.Time{}, errWeekday
	}
	if zone := strings.TrimSpace(r.rest); zone != "" {
		return p.inZone(clock, strings.TrimSuffix(zone, "[UTC]"))
	}
	if !r.hasClock {
		return p.startOfDay(clock)
	}
	return p.inJobZone(clock)
}

// dateReader takes the parts of a time off the front of a text.
type dateReader struct {
	calendarTime
	rest     string
	layout   string
	hasClock bool
	// bad is set once a part is missing or malformed.
	bad bool
}

var (
	weekdays = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
	months   = []string{"january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december"}
)

const dateMarks = " -/.,"

func (r *dateReader) readDate() error {
	r.month = r.name(months)
	if r.month != 0 {
		r.skip(dateMarks)
		r.day = r.number(1)
		r.skipOrdinal()
		r.skip(dateMarks)
		if _, _, rest := cutNumber(r.rest); strings.HasPrefix(rest, ":") {
			return r.readClockThenYear()
		}
		return r.readYear()
	}
	first, length, rest := cutNumber(r.rest)
	r.rest = rest
	switch length {
	case 8:
		r.year, r.month, r.day = first/10000, first/100%100, first%100
		return nil
	case 4:
		r.year = first
		r.readMonthAndDay()
		return nil
	case 1, 2:
		return r.readAfterDayOrMonth(first)
	}
	return errNotTime
}

func (r *dateReader) readMonthAndDay() {
	mark := r.mark()
	r.month = r.name(months)
	if r.month == 0 {
		r.month = r.number(1)
	}
	r.bad = r.mark() != mark || r.bad
	r.day = r.number(1)
}

func (r *dateReader) readAfterDayOrMonth(first int) error {
	r.skipOrdinal()
	mark := r.mark()
	r.month = r.name(months)
	if r.month != 0 {
		r.day = first
		r.skip(dateMarks)
		return r.readYear()
	}
	r.day, r.month = first, r.number(1)
	r.bad = r.mark() != mark || r.bad
	switch err := r.readYear(); {
	case err != nil || mark == '.': // Whoever writes dots has the day first.
		return err
	case r.layout != "":
		return errOtherLayout(r.layout)
	case r.month > 12:
		r.day, r.month = r.month, r.day
	case r.day <= 12 && r.day != r.month:
		return errAmbiguousDate
	}
	return nil
}

// readClockThenYear reads the rest of "Mar 14 08:30:00 CET 2026", and leaves the zone.
func (r *dateReader) readClockThenYear() error {
	r.readClock()
	i := strings.LastIndexByte(r.rest, ' ')
	if i < 0 {
		return errNotTime
	}
	zone := r.rest[:i]
	r.rest = r.rest[i+1:]
	err := r.readYear()
	r.bad, r.rest = r.bad || r.rest != "", zone
	return err
}

func (r *dateReader) readYear() error {
	var length int
	r.year, length, r.rest = cutNumber(r.rest)
	switch {
	case !r.bad && length == 2:
		return errShortYear
	case r.bad || length != 4:
		return errNotTime
	}
	return nil
}

func (r *dateReader) readClock() {
	if r.rest == "" {
		return
	}
	r.hasClock = true
	afterT := r.take("T")
	if !afterT && !r.take(":") {
		r.skip(", ")
		r.take("at ")
	}
	first, length, rest := cutNumber(r.rest)
	r.rest = rest
	var hasMinute, hasSecond bool
	switch {
	case afterT && length == 6:
		r.hour, r.minute, r.second, hasMinute, hasSecond = first/10000, first/100%100, first%100, true, true
	case afterT && length == 4:
		r.hour, r.minute, hasMinute = first/100, first%100, true
	case length == 1 || length == 2:
		r.hour, hasMinute = first, r.take(":")
		if hasMinute {
			r.minute, hasSecond = r.number(2), r.take(":")
		}
		if hasSecond {
			r.second = r.number(2)
		}
	default:
		r.bad = true
	}
	if hasSecond && len(r.rest) > 1 && (r.rest[0] == '.' || r.rest[0] == ',') && isDigit(r.rest[1]) {
		r.nanos, r.rest = cutFraction(r.rest[1:])
	}
	r.bad = !r.readHalfOfDay() && !hasMinute || r.bad
}

// readHalfOfDay reads AM or PM, and reports whether one was there.
func (r *dateReader) readHalfOfDay() bool {
	word, rest, _ := strings.Cut(strings.TrimLeft(r.rest, " "), " ")
	if letters, _ := cutLetters(word); len(letters) >= 2 && (len(letters) == 2 || letters[2:] == "Z") {
		word, rest = letters[:2], strings.TrimLeft(r.rest, " ")[2:]
	}
	afternoon := strings.EqualFold(word, "pm") || strings.EqualFold(word, "p.m.")
	if !afternoon && !strings.EqualFold(word, "am") && !strings.EqualFold(word, "a.m.") {
		return false
	}
	r.bad, r.hour, r.rest = r.bad || r.hour > 12, r.hour%12, " "+rest
	if afternoon {
		r.hour += 12
	}
	return true
}

// name takes a name, or at least its first three letters, and returns its number from 1. It returns 0 if there is none.
func (r *dateReader) name(names []string) int {
	word, rest := cutLetters(r.rest)
	for i := 0; i < len(names) && len(word) >= 3; i++ {
		if len(word) <= len(names[i]) && word[0]|0x20 == names[i][0] && strings.EqualFold(word, names[i][:len(word)]) {
			r.rest = rest
			return i + 1
		}
	}
	return 0
}

// number takes a number of at most two digits.
func (r *dateReader) number(fewestDigits int) int {
	n, length, rest := cutNumber(r.rest)
	r.bad, r.rest = r.bad || length < fewestDigits || length > 2, rest
	return n
}

// mark takes what stands between two parts of a date, and returns its first byte.
func (r *dateReader) mark() byte {
	if r.rest == "" || strings.IndexByte(dateMarks, r.rest[0]) < 0 {
		return 0
	}
	mark := r.rest[0]
	r.rest = strings.TrimLeft(r.rest[1:], " ")
	return mark
}

func (r *dateReader) skipOrdinal() {
	for _, ending := range []string{"st", "nd", "rd", "th"} {
		if r.take(ending) {
			return
		}
	}
}

func (r *dateReader) skip(marks string) {
	for r.rest != "" && strings.IndexByte(marks, r.rest[0]) >= 0 {
		r.rest = r.rest[1:]
	}
}

// take takes a text in either case, if it comes next.
func (r *dateReader) take(text string) bool {
	if len(r.rest) < len(text) || r.rest[0]|0x20 != text[0]|0x20 || !strings.EqualFold(r.rest[:len(text)], text) {
		return false
	}
	r.rest = r.rest[len(text):]
	return true
}

// cutNumber reads digits. The number is right only if there are at most nine, and is never negative.
func cutNumber(s string) (n, length int, rest string) {
	for ; length < len(s) && isDigit(s[length]); length++ {
		if length < 9 {
			n = n*10 + int(s[length]-'0')
		}
	}
	return n, length, s[length:]
}

func cutLetters(s string) (letters, rest string) {
	i := 0
	for i < len(s) && (s[i]|0x20)-'a' < 26 {
		i++
	}
	return s[:i], s[i:]
}
