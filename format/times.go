package format

import (
	"errors"
	"reflect"
	"time"
)

var (
	errNotTime     = errors.New("is not a date in a known spelling: write it as 2006-01-02 15:04:05, or name its layout with the option TimeLayout")
	errNoEpochUnit = errors.New("is not a date. If it counts from 1970, name its unit with the option EpochUnit. If it is a spreadsheet's day number, save the column as dates")
	errEpochRange  = errors.New("is not within the years 0 to 9999: check the unit that EpochUnit names")

	timeType = reflect.TypeFor[time.Time]()
)

// timeParser reads times by the job's options. What it remembers never changes an answer.
type timeParser struct {
	layout    string
	zone      *time.Location
	epochUnit time.Duration
	traits    layoutTraits

	// fixed is the zone that was last made for an offset.
	fixed  *time.Location
	offset int
}

func newTimeParser(s settings) timeParser {
	return timeParser{layout: s.layout, zone: s.zone, epochUnit: s.epochUnit, traits: traitsOf(s.layout)}
}

// parse reads a time. The time does not refer to the text. An error reads on from the text.
func (p *timeParser) parse(text string) (time.Time, error) {
	if p.layout != "" {
		if t, fits, err := p.parseLayout(text); fits {
			return t, err
		}
	}
	if t, fits, err := p.parseISO(text); fits {
		return t, err
	}
	number := text != "" && numberEnd(text, 0) == len(text)
	if number && p.epochUnit != 0 {
		return p.parseEpoch(text)
	}
	t, err := p.parseSpelled(text)
	if err != nil && number {
		return t, errNoEpochUnit
	}
	return t, err
}

// The first second of the year 0, and the last of 9999.
const firstSecond, lastSecond = -62167219200, 253402300799

// parseEpoch takes a number in JSON's spelling.
func (p *timeParser) parseEpoch(number string) (time.Time, error) {
	if p.epochUnit == 0 {
		return time.Time{}, errNoEpochUnit
	}
	d, err := parseDecimal(number)
	perSecond := uint64(time.Second / p.epochUnit)
	if err != nil || d.whole/perSecond > lastSecond {
		return time.Time{}, errEpochRange
	}
	seconds, nanos := int64(d.whole/perSecond), int64(d.whole%perSecond*uint64(p.epochUnit)+d.billionths/perSecond)
	if d.negative {
		seconds, nanos = -seconds, -nanos
	}
	t := time.Unix(seconds, nanos)
	if t.Unix() < firstSecond {
		return time.Time{}, errEpochRange
	}
	return t.In(p.zone), nil
}

// parseISO is the fast path, for 2006-01-02 15:04:05.999Z07:00 with a space or a T.
// The fraction and the zone may be absent.
func (p *timeParser) parseISO(s string) (_ time.Time, fits bool, _ error) {
	if len(s) < 19 || s[4] != '-' || s[7] != '-' || s[10] != 'T' && s[10] != ' ' || s[13] != ':' || s[16] != ':' {
		return time.Time{}, false, nil
	}
	century, year := twoDigits(s[0], s[1]), twoDigits(s[2], s[3])
	c := calendarTime{
		year: century*100 + year, month: twoDigits(s[5], s[6]), day: twoDigits(s[8], s[9]),
		hour: twoDigits(s[11], s[12]), minute: twoDigits(s[14], s[15]), second: twoDigits(s[17], s[18]),
	}
	zone := s[19:]
	if len(zone) > 1 && zone[0] == '.' && isDigit(zone[1]) {
		c.nanos, zone = cutFraction(zone[1:])
	}
	switch {
	case !c.valid():
	case zone == "Z" || zone == "" && p.zone == time.UTC:
		return c.utc(), true, nil
	case zone == "":
		t, err := p.inJobZone(c.utc())
		return t, true, err
	default:
		if offset, rest, ok := cutOffset(zone); ok && rest == "" {
			return p.atOffset(c.utc(), offset), true, nil
		}
	}
	return time.Time{}, false, nil
}

// twoDigits returns a number that is too large for any part of a time, unless both bytes are digits.
func twoDigits(tens, ones byte) int {
	if !isDigit(tens) || !isDigit(ones) {
		return 10000
	}
	return int(tens-'0')*10 + int(ones-'0')
}

// cutFraction reads the digits of a fraction of a second.
func cutFraction(s string) (nanos int, rest string) {
	i := 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		if i < 9 {
			nanos = nanos*10 + int(s[i]-'0')
		}
	}
	return nanos * int(powersOfTen[9-min(i, 9)]), s[i:]
}

// calendarTime is a date and a clock, in no zone. No part is negative.
type calendarTime struct{ year, month, day, hour, minute, second, nanos int }

// daysBefore counts the days before each month, and before the next year, in a year that is not a leap year.
var daysBefore = [13]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

func (c *calendarTime) leap() bool { return c.year%4 == 0 && (c.year%100 != 0 || c.year%400 == 0) }

func (c *calendarTime) valid() bool {
	if c.year > 9999 || c.month < 1 || c.month > 12 || c.day < 1 || c.hour > 23 || c.minute > 59 || c.second > 59 {
		return false
	}
	return c.day <= daysBefore[c.month]-daysBefore[c.month-1] || c.month == 2 && c.day == 29 && c.leap()
}

// utc is what [time.Date] gives for a valid time in UTC, at a third of the cost.
func (c *calendarTime) utc() time.Time {
	days := c.year*365 + (c.year+3)/4 - (c.year+99)/100 + (c.year+399)/400 + daysBefore[c.month-1] + c.day - 1
	if c.month > 2 && c.leap() {
		days++
	}
	return time.Unix(firstSecond+int64(days)*86400+int64(c.hour*3600+c.minute*60+c.second), int64(c.nanos)).UTC()
}
