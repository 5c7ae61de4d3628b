package why

import "testing"

func TestExplainEventTime(t *testing.T) {
	const (
		job = `name: "j" state: RUNNING now {seconds: 1000} plan {
			operators {id: "in" task: 0 event_time {max_disorder_micros: 5000000 max_ahead_micros: 600000000}}
			operators {id: "work" task: 1 key_schema: "k"} edges {from: "in" to: "work" routing: KEYED}}`
		late    = idle + `counters {name: "late" value: 20} `
		ahead   = idle + `counters {name: "ahead" value: 50} ahead {split: "b" micros: 7200000000} `
		quiet   = idle + `quiet {split: "a" micros: 30000000} `
		waiting = idle + `late_before_micros: 890000000 next_timer_micros: 900000000 `
	)
	for _, c := range []struct {
		name, status string
		want         []Cause
		words        string
	}{
		{"a spoiled watermark", report(0, 0, ``, idle+split("a", 900, 900)) + report(1, 0, ``, late+`late_before_micros: 2900000000000000`), []Cause{FutureTime}, "at 2061-11-23T19:33:20Z, in the future"},
		{"a spoiled job of the first release", report(0, 0, ``, idle+split("a", 900, 2900000000)) + report(1, 0, ``, idle+`watermark_micros: 2900000000000000`), []Cause{FutureTime}, "in the future"},
		{"a simulation of the future", report(0, 0, ``, idle) + report(1, 0, ``, idle+`late_before_micros: 1500000000`), nil, "Nothing"},
		{"TTLs that stand still", report(1, 0, ``, idle+`ttl_clock_micros: 87400000000`), []Cause{FutureTime}, "stand still at 1970-01-02T00:16:40Z"},

		{"one record ahead", report(0, 0, ``, idle+`counters {name: "ahead" value: 1} ahead {split: "b" micros: 1}`), nil, "Nothing"},
		{"a split that is all ahead", report(0, 0, ``, ahead+`slowest_split: "b" latest_micros: 5`), []Cause{Ahead}, `in the split "b", and 2h0m0s ahead`},

		{"a few late records", report(1, 0, ``, idle+`counters {name: "late" value: 9}`), nil, "Nothing"},
		{"disorder", report(0, 0, ``, idle+`disorder {split: "a" micros: 41500000}`) + report(1, 0, ``, late), []Cause{Late}, `20 of the 50 records that reached "work" were late. The split "a" of "in" has had a record 42s behind its latest, and allows 5s.`},
		{"a split that woke", report(0, 0, ``, idle+`woke {split: "b"}`) + report(1, 0, ``, late), []Cause{Late}, `without the split "b"`},
		{"old input", report(0, 0, split("a", 5, 5), idle+split("a", 10, 10)) + report(1, 0, ``, late), []Cause{Late}, `The slowest split is "a"`},
		{"late only now", report(1, 0, `records_in: 1000000`, `records_in: 1000050 idle {seconds: 10} counters {name: "late" value: 50}`), []Cause{Late}, "were late"},

		{"an open window on quiet input", report(0, 0, ``, quiet) + report(0, 1, ``, idle) + report(1, 0, ``, waiting), []Cause{Quiet}, `30s ago, in the split "a" of "in". A window or timer of "work" waits for 1970-01-01T00:15:00Z`},
		{"a window that is not over", report(0, 0, ``, quiet) + report(1, 0, ``, idle+`next_timer_micros: 1100000000`), nil, "Nothing"},
		{"no window is open", report(0, 0, ``, quiet) + report(1, 0, ``, idle), nil, "Nothing"},
		{"another split is read", report(0, 0, ``, quiet) + report(0, 1, split("b", 880, 880), idle+split("b", 890, 890)) + report(1, 0, ``, waiting), nil, "Nothing"},
	} {
		t.Run(c.name, func(t *testing.T) { check(t, job+c.status, c.words, c.want...) })
	}
}
