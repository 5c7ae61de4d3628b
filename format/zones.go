package format

import (
	"errors"
	"strings"
	"time"
)

var errZoneName = errors.New("has a zone whose abbreviation is unknown, or means several zones: name the place with the option TimeZone")

// zoneMinutes has the offsets of abbreviations that mean one thing in today's
// time zone database. PST, CST, CDT, IST and BST are among those that do not, or are in wider use.
var zoneMinutes = map[string]int{
	"Z": 0, "UT": 0, "UTC": 0, "GMT": 0,
	"WET": 0, "WEST": 60, "CET": 60, "CEST": 120, "EET": 120, "EEST": 180,
	"EST": -300, "EDT": -240, "MST": -420, "MDT": -360, "PDT": -420, "AKST": -540, "AKDT": -480, "HST": -600,
	"SAST": 120, "EAT": 180, "PKT": 300, "HKT": 480, "JST": 540, "KST": 540,
	"AWST": 480, "ACST": 570, "ACDT": 630, "AEST": 600, "AEDT": 660, "NZST": 720, "NZDT": 780,
}

// inZone returns the instant at which a zone's clocks show what clock shows in UTC.
// The zone is an offset, an abbreviation, or both: +01:00, CET, GMT+1, +0100 (CET).
func (p *timeParser) inZone(clock time.Time, zone string) (time.Time, error) {
	name, rest := cutLetters(zone)
	if rest == "" {
		return p.inNamedZone(clock, strings.ToUpper(name))
	}
	offset, rest, ok := cutOffset(strings.TrimLeft(rest, " "))
	if !ok || name != "" && !strings.EqualFold(name, "GMT") && !strings.EqualFold(name, "UTC") || !isZoneRemark(rest, offset) {
		return time.Time{}, errNotTime
	}
	return p.atOffset(clock, offset), nil
}

// isZoneRemark reports whether the text after an offset only names the zone again, as Go, Java and JavaScript do.
func isZoneRemark(text string, offset int) bool {
	remark := strings.TrimLeft(text, " ")
	if remark == "" {
		return true
	}
	if ends := string([]byte{remark[0], remark[len(remark)-1]}); ends == "()" || ends == "[]" {
		return true
	}
	if again, rest, ok := cutOffset(remark); ok {
		return again == offset && rest == "" && remark != text
	}
	name, rest := cutLetters(remark)
	return len(name) >= 3 && rest == ""
}

func (p *timeParser) inNamedZone(clock time.Time, name string) (time.Time, error) {
	if p.zone != time.UTC {
		// The job's zone has first say, in whichever season it uses the name.
		for _, days := range [...]time.Duration{0, -1, 1, -91, 91, 182} {
			if own, offset := clock.Add(days * 24 * time.Hour).In(p.zone).Zone(); own == name {
				return p.atOffset(clock, offset), nil
			}
		}
	}
	minutes, known := zoneMinutes[name]
	if !known {
		return time.Time{}, errZoneName
	}
	return p.atOffset(clock, minutes*60), nil
}

func (p *timeParser) atOffset(clock time.Time, seconds int) time.Time {
	if seconds == 0 {
		return clock
	}
	if seconds != p.offset {
		p.fixed, p.offset = time.FixedZone("", seconds), seconds
	}
	return clock.Add(-time.Duration(seconds) * time.Second).In(p.fixed)
}

// cutOffset reads +1, +01, +0100, +1:00 or +01:00, or the same with a minus.
func cutOffset(s string) (seconds int, rest string, ok bool) {
	if s == "" || s[0] != '+' && s[0] != '-' {
		return 0, "", false
	}
	hours, length, rest := cutNumber(s[1:])
	var minutes int
	switch {
	case length == 4:
		hours, minutes = hours/100, hours%100
	case length != 1 && length != 2:
		return 0, "", false
	case len(rest) >= 3 && rest[0] == ':':
		minutes, rest = twoDigits(rest[1], rest[2]), rest[3:]
	}
	seconds = hours*3600 + minutes*60
	if s[0] == '-' {
		seconds = -seconds
	}
	return seconds, rest, hours < 24 && minutes < 60
}
