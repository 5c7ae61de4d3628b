package format

import (
	"errors"
	"strings"
	"time"
)

var (
	errZoneName = errors.New("has a zone whose abbreviation is unknown, or means several zones: name the place with the option TimeZone")
	errRepeated = errors.New("came twice in the zone that TimeZone names, since its clocks were put back: give the time its offset, such as +01:00")
	errSkipped  = errors.New("never came in the zone that TimeZone names, since its clocks were put forward: correct the time, or check that zone")
)

const day = 24 * time.Hour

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
		// The job's zone has first say: at that time, or else in whichever season it uses the name.
		first, second := p.instantsOf(clock)
		switch isFirst, isSecond := first.isNamed(name), second.isNamed(name); {
		case isFirst && isSecond:
			return time.Time{}, errRepeated
		case isFirst:
			return first.at, nil
		case isSecond:
			return second.at, nil
		}
		for _, days := range [...]time.Duration{0, -1, 1, -91, 91, 182} {
			if own, offset := clock.Add(days * day).In(p.zone).Zone(); strings.EqualFold(own, name) {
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

// instant is a moment at which the job's zone may show a certain clock.
type instant struct {
	at time.Time
	// exists says that it does show that clock then.
	exists bool
}

func (i instant) isNamed(name string) bool {
	own, _ := i.at.Zone()
	return i.exists && strings.EqualFold(own, name)
}

// instantsOf reads what clock shows in UTC with the offset that the job's zone had a day before, and with any other
// that it had a day after. Both exist in an hour that the zone repeats, and neither in one that it skips.
func (p *timeParser) instantsOf(clock time.Time) (first, second instant) {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(p.zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(clock.Add(-day)), offsetAt(clock.Add(day))
	early, late := clock.Add(-before).In(p.zone), clock.Add(-after).In(p.zone)
	if before == after {
		return instant{early, true}, instant{late, false}
	}
	return instant{early, offsetAt(early) == before}, instant{late, offsetAt(late) == after}
}

// inJobZone returns the one instant at which the job's zone shows what clock shows in UTC.
func (p *timeParser) inJobZone(clock time.Time) (time.Time, error) {
	switch first, second := p.instantsOf(clock); {
	case first.exists && second.exists:
		return time.Time{}, errRepeated
	case first.exists:
		return first.at, nil
	case second.exists:
		return second.at, nil
	}
	return time.Time{}, errSkipped
}

// startOfDay returns when a date began in the job's zone, even if that zone repeated or skipped its midnight.
func (p *timeParser) startOfDay(midnight time.Time) (time.Time, error) {
	switch first, second := p.instantsOf(midnight); {
	case !first.exists && second.exists:
		return second.at, nil
	case first.at.Day() == midnight.Day():
		return first.at, nil
	}
	return time.Time{}, errSkipped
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
