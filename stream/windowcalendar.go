package stream

import (
	"fmt"
	"time"
)

// Days are tumbling windows from one midnight to the next in a time zone, such as "Europe/Berlin".
// So a day on which daylight saving time starts or ends is shorter or longer than the others.
func Days(zone string) Windows { return Windows{kind: days, zone: zone} }

// Weeks are tumbling windows of seven [Days], which start on the given one.
func Weeks(zone string, first time.Weekday) Windows {
	return Windows{kind: weeks, zone: zone, firstDay: first}
}

// Months are tumbling windows of the [Days] of a month.
func Months(zone string) Windows { return Windows{kind: months, zone: zone} }

// calendar is the arithmetic of days, weeks and months. Each is one pane.
type calendar struct {
	Windows
	location *time.Location
}

func loadZone(zone string) (*time.Location, error) {
	if zone == "" || zone == "Local" {
		return nil, fmt.Errorf(`the time zone %q is not the same on every host: name one, such as "UTC" or "Europe/Berlin"`, zone)
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return nil, fmt.Errorf("%w: check its name, and import time/tzdata if this host has no zone database", err)
	}
	return location, nil
}

func (c calendar) paneOf(t int64) pane {
	instant := time.UnixMicro(t)
	_, east := instant.In(c.location).Zone()
	reading := instant.UTC().Add(time.Duration(east) * time.Second).Add(-c.offset)
	year, month, day := reading.Date()
	nextMonth, nextDay := 0, 1
	switch c.kind {
	case weeks:
		day, nextDay = day-int(7+reading.Weekday()-c.firstDay)%7, 7
	case months:
		day, nextMonth, nextDay = 1, 1, 0
	}
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	// A clock that is set back over midnight shows a date again, though the next day has begun.
	for start := c.begins(date); ; {
		date = date.AddDate(0, nextMonth, nextDay)
		end := c.begins(date)
		if t < end {
			return pane{start, end, end, end}
		}
		start = end
	}
}

// begins returns the first instant at which the zone's clocks show the start of a date or later.
// The date is given in UTC. [time.Date] will not do, since clocks may skip that reading or show it twice.
func (c calendar) begins(date time.Time) int64 {
	const widestZone = 24 * time.Hour
	reading := date.Add(c.offset)
	for from := reading.Add(-widestZone).In(c.location); ; {
		_, east := from.Zone()
		_, until := from.ZoneBounds()
		at := reading.Add(-time.Duration(east) * time.Second)
		if !until.After(from) || at.Before(until) {
			return max(from.UnixMicro(), at.UnixMicro())
		}
		from = until
	}
}

func (c calendar) endAfter(t int64) int64  { return c.paneOf(t).end }
func (c calendar) endBy(t int64) int64     { return c.paneOf(t).start }
func (c calendar) startOf(end int64) int64 { return c.paneOf(end - 1).start }
