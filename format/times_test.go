package format

import (
	"net/http"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata"
)

// readsTimes checks each text as a JSON string.
func readsTimes(t *testing.T, wanted map[string]string, options ...Option) {
	t.Helper()
	quoted := map[string]string{}
	for text, want := range wanted {
		if isDigit(want[0]) {
			want = strconv.Quote(want)
		}
		quoted[strconv.Quote(text)] = want
	}
	reads(t, JSON[time.Time](options...), quoted)
}

func zoneNamed(t *testing.T, name string) Option {
	zone, err := time.LoadLocation(name)
	must(t, err)
	return TimeZone(zone)
}

func TestEveryUnambiguousTimeIsRead(t *testing.T) {
	for want, texts := range map[string][]string{
		"2026-03-14T00:00:00Z": {
			"2026-03-14", "2026/3/14", "2026.03.14", "20260314", "14.03.2026", "14. 3. 2026", "14/03/2026", "3/14/2026", "03-14-2026", "14 Mar 2026", "14-MAR-2026",
			"14Mar2026", "2026-Mar-14", "March 14, 2026", "Mar. 14th, 2026", "14th March 2026", "Saturday, March 14, 2026", "Sat 14 March 2026", "3/14/2026 12:00 AM",
		},
		"2026-03-14T08:30:00Z": {
			"2026-03-14 08:30", "2026-03-14t08:30:00z", "20260314T083000Z", "2026-03-14 08:30:00 UTC", "2026-03-14 08:30:00+00", " 2026-03-14 8:30:00 ",
			"Sat, 14 Mar 2026 08:30:00 GMT", "Sat, 14 Mar 2026 08:30:00 +0000", "Sat Mar 14 08:30:00 2026", "Sat Mar 14 08:30:00 UTC 2026", "14.03.2026, 08:30",
			"3/14/2026, 8:30:00\u202fAM", "March 14, 2026 at 8:30am", "Mar 14 2026 8:30 a.m.", "2026-03-14 08:30:00 +0000 UTC", "2026-03-14T08:30Z[UTC]",
		},
		"2026-03-14T20:00:00Z":    {"3/14/2026 8 PM", "3/14/2026 8:00pm GMT"},
		"2026-03-14T08:30:00.25Z": {"2026-03-14 08:30:00.25", "2026-03-14 08:30:00,250", "2026-03-14T08:30:00.2500000000001Z"},
		"2026-03-14T08:30:00+01:00": {
			"2026-03-14T08:30:00+01:00", "2026-03-14 08:30:00+0100", "2026-03-14 08:30:00 +01", "14/Mar/2026:08:30:00 +0100", "Sat Mar 14 08:30:00 CET 2026",
			"Sat Mar 14 2026 08:30:00 GMT+0100 (Central European Standard Time)", "2026-03-14T08:30+01:00[Europe/Paris]", "2026-03-14 08:30:00 +0100 +0100",
			"Sat Mar 14 08:30:00 +0100 2026", "2026-03-14 08:30 UTC+1",
		},
		"2024-02-29T00:00:00Z":             {"2024-02-29T00:00:00Z"},
		"2026-03-03T00:00:00Z":             {"3/3/2026"},
		"error: its day or its month":      {"01/02/2026", "1-2-2026 08:30"},
		"error: year of two digits":        {"14/03/26", "14-Mar-26", "Saturday, 14-Mar-26 08:30:00 GMT"},
		"error: day of the week":           {"Fri, 14 Mar 2026 08:30:00 GMT"},
		"error: with the option TimeZone":  {"2026-03-14 09:00:00 PST", "Sat Mar 14 08:30:00 IST 2026"},
		"error: with the option EpochUnit": {"1773477000", "46095"},
		"error: is not a date": {
			"", "soon", "2026-02-29T00:00:00Z", "2026-03-14 24:00:00", "2026-03-14 08", "2026-03/14", "2026-03-14 13:00 PM", "3.14.2026", "13/13/2026",
			"2026-03-14 08:30:00 +25:00", "2026-03-14 08:30:00 +0100 PM", "2026-03-14 08:30 EST+1", "March 2026", "2026-03-14 08:30:00 5", "2026-03-14+01:00",
			"2026-03-14 8-10", "08:30",
		},
	} {
		for _, text := range texts {
			readsTimes(t, map[string]string{text: want})
		}
	}
}

func TestAZoneAbbreviationGivesTheRightInstantOrAnError(t *testing.T) {
	layout := TimeLayout("02.01.06 15:04:05 MST")
	readsTimes(t, map[string]string{
		"14.01.26 09:00:00 PST":   "error: with the option TimeZone",
		"14.01.26 09:00:00 XYZ":   "error: with the option TimeZone",
		"14.01.26 09:00:00 CEST":  "2026-01-14T09:00:00+02:00",
		"14.01.26 09:00:00 GMT":   "2026-01-14T09:00:00Z",
		"14.01.26 09:00:00 UTC":   "2026-01-14T09:00:00Z",
		"14.01.26 09:00:00 GMT+3": "2026-01-14T09:00:00+03:00",
		"14.01.26 09:00:00 -03":   "2026-01-14T09:00:00-03:00",
	}, layout)
	readsTimes(t, map[string]string{
		"14.01.26 09:00:00 PST":   "2026-01-14T09:00:00-08:00",
		"14.01.26 09:00:00 JST":   "2026-01-14T09:00:00+09:00",
		"14.01.26 09:00:00 CST":   "error: with the option TimeZone",
		"2026-07-14 09:00:00 PST": "2026-07-14T09:00:00-08:00",
		"2026-07-14 09:00:00":     "2026-07-14T09:00:00-07:00",
	}, layout, zoneNamed(t, "America/Los_Angeles"))
	readsTimes(t, map[string]string{"14.01.26 09:00 -0800 PST": "2026-01-14T09:00:00-08:00"}, TimeLayout("02.01.06 15:04 -0700 MST"))
	readsTimes(t, map[string]string{"Sat, 14 Mar 2026 08:30:00 GMT": "2026-03-14T08:30:00Z"}, TimeLayout(http.TimeFormat), zoneNamed(t, "Asia/Tokyo"))
}

func TestAClockThatItsZoneRepeatsOrSkipsIsRefused(t *testing.T) {
	const twice, never = "error: came twice", "error: never came"
	berlin := zoneNamed(t, "Europe/Berlin")
	readsTimes(t, map[string]string{
		"2026-10-25 02:00:00": twice, "2026-10-25T02:59:59.9": twice, "25 Oct 2026 2:30 AM": twice, "25/10/26 02:30": twice,
		"2026-03-29 02:00:00": never, "29.03.2026 02:59": never, "29/03/26 02:30": never,
		"2026-10-25 01:59:59": "2026-10-25T01:59:59+02:00", "25/10/26 03:00": "2026-10-25T03:00:00+01:00",
		"2026-03-29 01:59:59": "2026-03-29T01:59:59+01:00", "29.03.2026 03:00": "2026-03-29T03:00:00+02:00",
		"2026-10-25 02:30 CEST": "2026-10-25T02:30:00+02:00", "2026-10-25 02:30 CET": "2026-10-25T02:30:00+01:00",
		"2026-10-25 02:30:00+01:00": "2026-10-25T02:30:00+01:00",
	}, berlin, TimeLayout("02/01/06 15:04"))
	readsTimes(t, map[string]string{"25/10/26 02:30 +0200": "2026-10-25T02:30:00+02:00"}, berlin, TimeLayout("02/01/06 15:04 -0700"))
	readsTimes(t, map[string]string{"2026-04-05 01:45:00": twice, "2026-04-05 01:15:00": "2026-04-05T01:15:00+11:00"}, zoneNamed(t, "Australia/Lord_Howe"))
	// Moscow kept its abbreviation when it changed its offset.
	readsTimes(t, map[string]string{
		"26/10/14 01:30 MSK": twice, "2014-10-26 01:30 MSK": twice, "2014-10-26 00:30 MSK": "2014-10-26T00:30:00+04:00",
	}, zoneNamed(t, "Europe/Moscow"), TimeLayout("02/01/06 15:04 MST"))
}

func TestADateIsTheFirstInstantOfItsDay(t *testing.T) {
	layout := TimeLayout("02/01/06")
	readsTimes(t, map[string]string{
		"2018-11-04": "2018-11-04T01:00:00-02:00", "04/11/18": "2018-11-04T01:00:00-02:00", "2018-11-04 00:00": "error: never came",
		"2018-02-18": "2018-02-18T00:00:00-03:00", "2018-11-05": "2018-11-05T00:00:00-02:00",
	}, layout, zoneNamed(t, "America/Sao_Paulo"))
	readsTimes(t, map[string]string{"2023-11-05": "2023-11-05T00:00:00-04:00"}, zoneNamed(t, "America/Havana"))
	readsTimes(t, map[string]string{"2011-12-30": "error: never came", "2011-12-31": "2011-12-31T00:00:00+14:00"}, zoneNamed(t, "Pacific/Apia"))
}

func TestTheUsualSpellingsDoNotOverruleALayoutsOrder(t *testing.T) {
	const other = "error: does not have the layout"
	readsTimes(t, map[string]string{"03.04.2026": "2026-03-04T00:00:00Z", "03.04.2026 08:30": other}, TimeLayout("1.2.2006"))
	readsTimes(t, map[string]string{"2026-03-04": "2026-04-03T00:00:00Z", "2026-03-04 08:30:00": other}, TimeLayout("2006-02-01"))
	readsTimes(t, map[string]string{"03.04.2026 08:30": "2026-04-03T08:30:00Z"}, TimeLayout("2.1.2006"))
}

func TestEpochNumbersAreReadInTheUnitThatIsNamed(t *testing.T) {
	reads(t, JSON[time.Time](), map[string]string{`1773477000`: "error: with the option EpochUnit"})
	reads(t, JSON[time.Time](EpochUnit(time.Second)), map[string]string{
		`1773477000`: `"2026-03-14T08:30:00Z"`, `1773477000.123456789`: `"2026-03-14T08:30:00.123456789Z"`, `1.773477E9`: `"2026-03-14T08:30:00Z"`,
		`-1.5`: `"1969-12-31T23:59:58.5Z"`, `"1773477000"`: `"2026-03-14T08:30:00Z"`, `"2026-03-14"`: `"2026-03-14T00:00:00Z"`,
		`1773477000000`: "error: check the unit", `-1e11`: "error: check the unit", `1e30`: "error: check the unit",
	})
	for unit, number := range map[time.Duration]string{time.Millisecond: "1773477000250.0", time.Microsecond: "1773477000250000", time.Nanosecond: "1773477000250000000"} {
		reads(t, JSON[time.Time](EpochUnit(unit)), map[string]string{number: `"2026-03-14T08:30:00.25Z"`})
	}
}

// Any instant reads back from each of the standard layouts, and no text makes the parser panic.
func FuzzTimes(f *testing.F) {
	f.Add(uint64(63940696200), uint32(25e7), int8(4), "Sat Mar 14 08:30:00 CET 2026")
	f.Add(uint64(5e6), uint32(0), int8(-23), "2026-03-14T08:30:00.25+01:00")
	f.Fuzz(func(t *testing.T, seconds uint64, nanos uint32, quarters int8, text string) {
		p := newTimeParser(settingsOf(nil))
		got, err := p.parse(text)
		if want, wantErr := time.Parse(time.RFC3339, text); err == nil && wantErr == nil && !got.Equal(want) {
			t.Fatalf("%q is read as %v", text, got)
		}
		const day = 86400
		at := time.Unix(firstSecond+day+int64(seconds%(lastSecond-firstSecond-2*day)), int64(nanos%1e9)).In(time.FixedZone("", int(quarters%56)*900))
		for _, layout := range []string{time.RFC3339Nano, time.RFC1123Z, time.RubyDate, time.ANSIC, time.DateTime, "2006-01-02 15:04:05.999999999 -0700 MST", "January 2, 2006 3:04:05 PM"} {
			want, err := time.Parse(layout, at.Format(layout))
			if got, gotErr := p.parse(at.Format(layout)); err == nil && (gotErr != nil || !got.Equal(want)) {
				t.Fatalf("%q is read as %v, %v", at.Format(layout), got, gotErr)
			}
		}
	})
}
