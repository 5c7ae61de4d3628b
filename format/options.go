package format

import (
	"errors"
	"time"
)

// Option adjusts a format. A format ignores the options that do not concern it.
type Option func(*settings)

type settings struct {
	layout string
	zone   *time.Location
	// epochUnit is zero if the job has not named one.
	epochUnit time.Duration
	keepHTML  bool
	err       error
}

func settingsOf(options []Option) settings {
	s := settings{zone: time.UTC}
	for _, option := range options {
		option(&s)
	}
	return s
}

func (s *settings) require(holds bool, mistake string) {
	if !holds {
		s.err = errors.Join(s.err, errors.New(mistake))
	}
}

// Check returns the mistakes in some options, if there are any.
func Check(options ...Option) error { return settingsOf(options).err }

// TimeLayout names the layout of times, as for [time.Parse], such as "2/1/2006"
// for dates with the day first. The usual spellings are tried after it.
func TimeLayout(layout string) Option { return func(s *settings) { s.layout = layout } }

// TimeZone names the zone of times that give none. Without it they are in UTC.
// It also says what the zone's own abbreviations mean, such as PST.
func TimeZone(zone *time.Location) Option {
	return func(s *settings) {
		s.require(zone != nil, "the time zone is nil")
		s.zone = zone
	}
}

// EpochUnit has a number read into a [time.Time] as a count of this unit since
// 1970: [time.Second], [time.Millisecond], [time.Microsecond] or [time.Nanosecond].
func EpochUnit(unit time.Duration) Option {
	return func(s *settings) {
		known := unit == time.Second || unit == time.Millisecond || unit == time.Microsecond || unit == time.Nanosecond
		s.require(known, "the unit of epoch numbers must be a second, a millisecond, a microsecond or a nanosecond")
		s.epochUnit = unit
	}
}

// KeepHTML has JSON written with <, > and & as they are. Without it they are escaped, as package json does.
func KeepHTML() Option { return func(s *settings) { s.keepHTML = true } }
