package format

import (
	"errors"
	"strings"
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

	// decimal and separator are zero if the job has not named them.
	decimal, separator byte
	columns            []string
	quoting            quoting
	verbatim           bool

	err error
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
// for dates with the day first. The usual spellings are tried after it, unless
// they would take its day for the month.
func TimeLayout(layout string) Option { return func(s *settings) { s.layout = layout } }

// TimeZone names the zone of times that give none. Without it they are in UTC.
// It also says what the zone's own abbreviations mean, such as PST. A time that
// gives no zone is an error if the clocks of this one repeated or skipped it.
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

// Decimal names the decimal mark of the numbers that are read from CSV: '.' or ','. The other then groups thousands.
//
// Without the option, the first number that can have only one mark settles it for the file, and checkpoints
// keep it. If a number such as 2.500 comes first, the next 8 MiB are searched, or as much as a growing file
// has so far. If that finds nothing, 2.500 between commas settles the mark as the point. Any other such
// number is an error.
func Decimal(mark byte) Option {
	return func(s *settings) {
		s.require(mark == '.' || mark == ',', "the decimal mark must be '.' or ','")
		s.decimal = mark
	}
}

// separators has what may stand between cells.
const separators = ",;\t|"

// Separator names what stands between the cells of CSV: a comma, semicolon, tab or bar.
// Without it, a file's header shows which it is, and a message has commas.
func Separator(separator byte) Option {
	return func(s *settings) {
		s.require(strings.IndexByte(separators, separator) >= 0, "the separator must be a comma, a semicolon, a tab or a bar")
		s.separator = separator
	}
}

// Columns names the cells of a CSV message, as a file's header would. Without it they are the struct's fields, in order.
func Columns(names ...string) Option { return func(s *settings) { s.columns = names } }

// quoting is what the job has said about quotes in CSV.
type quoting int

const (
	likelyQuoted quoting = iota
	quoted
	unquoted
)

// Quoted says whether the CSV that is read quotes its cells as RFC 4180 does. If it does not,
// a quote is text like any other. Without the option it does, but a row is rejected if
// its quotes take in lines that look like rows themselves.
//
// Only the first line of such a row is rejected, and reading goes on with the next. That happens in these
// cases:
//
//   - The quote is never closed.
//   - The row is malformed, and one of its later lines has a cell for each column.
//   - Most of the row's first 16 lines have a cell for each column. Between commas those cells must also fit
//     the fields' types. If all fields are strings, that must hold for every line, of at least three, or four
//     for two columns. A row of fewer than 16 lines is trusted if it quotes every cell, or between commas any
//     other cell.
//
// Quoted(true) trusts every quote that is closed. A quote inside a cell that is not quoted is always plain
// text. Between tabs, a cell such as `"Big" screen` is read as it stands.
func Quoted(cellsAreQuoted bool) Option {
	return func(s *settings) {
		s.quoting = unquoted
		if cellsAreQuoted {
			s.quoting = quoted
		}
	}
}

// Verbatim has CSV written with no guard against formulas, for text that only programs read.
func Verbatim() Option { return func(s *settings) { s.verbatim = true } }
