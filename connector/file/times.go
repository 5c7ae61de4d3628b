package file

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

var (
	errNotTime       = errors.New("is not a date in a known spelling: write it as 2006-01-02 15:04:05, or name its layout with file.TimeLayout")
	errAmbiguousTime = errors.New(`could have its day or its month first: say which with file.TimeLayout, such as "2/1/2006" for the day`)
	errShortYear     = errors.New("has a year of two digits, so its order and century are unknown: name its layout with file.TimeLayout")

	shortYear = regexp.MustCompile(`^\d\d?[-./ ](\d\d?|\pL+)[-./ ]\d\d\b`)
)

// timeLayout is a spelling of times. Its twin, if it has one, has day and month the other way round.
type timeLayout struct{ layout, twin string }

// maxTimeBytes keeps a long cell from being tried against every layout.
const maxTimeBytes = 100

var timeLayouts = func() (layouts []timeLayout) {
	dates := []timeLayout{
		{layout: "2006-1-2"}, {layout: "2006/1/2"}, {layout: "2006.1.2"}, {layout: "20060102"}, {layout: "2.1.2006"},
		{"2/1/2006", "1/2/2006"}, {"1/2/2006", "2/1/2006"}, {"2-1-2006", "1-2-2006"}, {"1-2-2006", "2-1-2006"},
		{layout: "2 Jan 2006"}, {layout: "2 January 2006"}, {layout: "2-Jan-2006"},
		{layout: "Jan 2, 2006"}, {layout: "January 2, 2006"}, {layout: "Jan 2 2006"}, {layout: "Monday, January 2, 2006"},
	}
	clocks := []string{""}
	for _, clock := range []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04", " 3:04:05 PM", " 3:04 PM"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			clocks = append(clocks, clock+zone)
		}
	}
	for _, clock := range clocks {
		for _, date := range dates {
			if date.layout += clock; date.twin != "" {
				date.twin += clock
			}
			layouts = append(layouts, date)
		}
	}
	return layouts
}()

// timeParser reads the times of one column. It tries the layout that last worked
// first, which never changes the answer.
type timeParser struct {
	layout string
	zone   *time.Location
	last   int
}

func (p *timeParser) parse(cell string) (time.Time, error) {
	if p.layout != "" {
		if t, err := time.ParseInLocation(p.layout, cell, p.zone); err == nil {
			return t, nil
		}
	}
	if len(cell) > maxTimeBytes {
		return time.Time{}, errNotTime
	}
	// Of the zones' names, only these mean the same everywhere.
	cell = strings.ToUpper(cell)
	if strings.HasSuffix(cell, " UTC") || strings.HasSuffix(cell, " GMT") {
		cell = cell[:len(cell)-len("UTC")] + "Z"
	}
	for i := range timeLayouts {
		at := (p.last + i) % len(timeLayouts)
		t, err := time.ParseInLocation(timeLayouts[at].layout, cell, p.zone)
		if err == nil {
			p.last = at
			return t, p.checkOrder(t, timeLayouts[at].twin, cell)
		}
	}
	if shortYear.MatchString(cell) {
		return time.Time{}, errShortYear
	}
	return time.Time{}, errNotTime
}

func (p *timeParser) checkOrder(t time.Time, twin, cell string) error {
	if twin == "" {
		return nil
	}
	if p.layout != "" {
		return errors.New("does not have the layout " + p.layout)
	}
	if other, err := time.ParseInLocation(twin, cell, p.zone); err == nil && !other.Equal(t) {
		return errAmbiguousTime
	}
	return nil
}
