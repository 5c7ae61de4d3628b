package format

import (
	"errors"
	"strings"
	"time"
)

// layoutTraits says what the times in a job's layout show.
type layoutTraits struct {
	hasClock, hasOffset, hasZoneName bool
	// endsInUTC says that the layout ends in a name of UTC that package time takes for plain text, as in http.TimeFormat.
	endsInUTC bool
	// swapsDayAndMonth says that the usual spellings would read the layout's day as its month, as for "1.2.2006".
	swapsDayAndMonth bool
}

func traitsOf(layout string) layoutTraits {
	sample := func(hour int, zone string, offset int) string {
		return time.Date(2026, time.March, 4, hour, 0, 0, 0, time.FixedZone(zone, offset)).Format(layout)
	}
	text := sample(1, "UTC", 0)
	usual, err := (&timeParser{zone: time.UTC}).parseSpelled(text)
	return layoutTraits{
		hasClock: text != sample(2, "UTC", 0), hasOffset: text != sample(1, "UTC", 3600), hasZoneName: text != sample(1, "GMT", 0),
		endsInUTC:        strings.HasSuffix(layout, "Z") || strings.HasSuffix(layout, "GMT") || strings.HasSuffix(layout, "UTC"),
		swapsDayAndMonth: err == nil && usual.Month() == time.April,
	}
}

// parseLayout reports false if the text is left to the usual spellings.
func (p *timeParser) parseLayout(text string) (_ time.Time, fits bool, _ error) {
	zone := time.UTC
	if p.traits.hasOffset {
		zone = p.zone
	}
	t, err := time.ParseInLocation(p.layout, text, zone)
	switch {
	case err != nil && p.traits.swapsDayAndMonth:
		err = errOtherLayout(p.layout)
	case err != nil:
		return t, false, nil
	case p.traits.hasOffset || p.traits.endsInUTC:
	case p.traits.hasZoneName:
		// Package time has kept the name, and taken the clock for UTC.
		name, _ := t.Zone()
		t, err = p.inZone(t.UTC(), name)
	case p.traits.hasClock:
		t, err = p.inJobZone(t)
	default:
		t, err = p.startOfDay(t)
	}
	return t, true, err
}

func errOtherLayout(layout string) error { return errors.New("does not have the layout " + layout) }
