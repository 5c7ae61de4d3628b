package results

import (
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var sheet = Sheet{
	Speeds:     []Speed{{"a", "A", 2_000_000, 100, 6}, {"b", "B & b", 50_000, 10, 20}},
	MeanTarget: 15,
	Compared:   []Limit{{"kill", "s", "Kill", " s", 0.7}, {"unmeasured", "s", "Other", " s", 1}},
	Alone:      []Limit{{"a", "mib", "Memory", " MiB", 500}},
	Growth:     []Case{{"base", "Base"}, {"keys", "Keys"}},
	Costs:      []Cost{{"s", "Time", " s"}},
}

func session() *Session {
	s := &Session{Format: Format, Scale: 1, Setups: []string{"v1"}, Trials: []Trial{
		{Row: "a", Runs: map[Engine]Figures{Weir: {Rate: 80, "mib": 600}, Flink: {Rate: 10}}},
		{Row: "a", Runs: map[Engine]Figures{Weir: {Rate: 100, "mib": 450}, Flink: {Rate: 20}}},
		{Row: "a", Runs: map[Engine]Figures{Weir: {Rate: 360, "mib": 520}, Flink: {Rate: 40}}},
		{Row: "b", Runs: map[Engine]Figures{Weir: {Rate: 18e6}, Flink: {Rate: 1e6}}},
		{Row: "b", Runs: map[Engine]Figures{Weir: {Rate: 20e6}}, Failures: []string{"Flink: a wrong checksum"}},
		{Row: "kill", Runs: map[Engine]Figures{Weir: {"s": 0.5}, Flink: {"s": 22}, Tuned: {"s": 2}}},
		{Row: "base", Runs: map[Engine]Figures{Weir: {"s": 2}}},
		{Row: "keys", Runs: map[Engine]Figures{Weir: {"s": 3}}},
	}}
	for i := range s.Trials {
		s.Trials[i].Began = time.Unix(int64(i), 0)
	}
	return s
}

// The ratio of A's medians would be 5, but its runs count in pairs.
const tables = `Medians, with the least and the greatest run in brackets. v1.

| Workload | Records | Keys | Runs | Flink, records/s | Weir, records/s | Ratio | Target | Met |
|---|---|---|---|---|---|---|---|---|
| A | 2.00 M | 100 | 3 | 20.0 (10.0 to 40.0) | 100 (80.0 to 360) | 8.00× (5.00 to 9.00) | 6× | yes |
| B & b | 50.0 k | 10.0 | 2, 1 with Flink | 1.00 M | 19.0 M (18.0 M to 20.0 M) | 18.0× | 20× | **no** |
| Geometric mean |  |  |  |  |  | 12.0× | 15× | **no** |

| Figure | Runs | Flink | Flink tuned | Weir | Target | Met |
|---|---|---|---|---|---|---|
| Kill | 1 | 22.0 s | 2.00 s | 0.500 s | 0.7 s | yes |

| Figure | Runs | Weir | Target | Met |
|---|---|---|---|---|
| Memory | 3 | 520 MiB (450 to 600) | 500 MiB | **no** |

| Growth | Time |
|---|---|
| Base | 2.00 s |
| Keys | 1.50× (3.00 s) |

**Failed, and not counted:** ` + "`b`" + `, Flink: a wrong checksum
`

func TestTables(t *testing.T) {
	if got := sheet.Markdown(session()); got != tables {
		t.Errorf("got:\n%s", got)
	}
}

func TestASuiteHasItsOwnMean(t *testing.T) {
	withSuite, s := sheet, session()
	withSuite.Suites = []Suite{{"Queries", []Speed{{"q", "Q", 600, 0, 3}, {"r", "R", 600, 0, 3}}, 10}}
	s.Trials = append(s.Trials,
		Trial{Row: "q", Runs: map[Engine]Figures{Weir: {Rate: 20}, Flink: {Rate: 10}}},
		Trial{Row: "r", Runs: map[Engine]Figures{Weir: {Rate: 80}, Flink: {Rate: 10}}})
	const want = `| Geometric mean |  |  |  |  |  | 12.0× | 15× | **no** |

| Queries | Records | Runs | Flink, records/s | Weir, records/s | Ratio | Target | Met |
|---|---|---|---|---|---|---|---|
| Q | 600 | 1 | 10.0 | 20.0 | 2.00× | 3× | **no** |
| R | 600 | 1 | 10.0 | 80.0 | 8.00× | 3× | yes |
| Geometric mean |  |  |  |  | 4.00× | 10× | **no** |
`
	if got := withSuite.Markdown(s); !strings.Contains(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func TestPipelinesStayOutOfTheMean(t *testing.T) {
	withPipeline, s := sheet, session()
	withPipeline.Pipelines = []Speed{{"p", "P", 600, 50, 4}}
	s.Trials = append(s.Trials, Trial{Row: "p", Runs: map[Engine]Figures{Weir: {Rate: 50}, Flink: {Rate: 10}}})
	const want = `| Geometric mean |  |  |  |  |  | 12.0× | 15× | **no** |

| Pipeline | Records | Keys | Runs | Flink, records/s | Weir, records/s | Ratio | Target | Met |
|---|---|---|---|---|---|---|---|---|
| P | 600 | 50.0 | 1 | 10.0 | 50.0 | 5.00× | 4× | yes |
`
	if got := withPipeline.Markdown(s); !strings.Contains(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func TestScaledAndPartialSessionsSaySo(t *testing.T) {
	s := session()
	s.Scale, s.Trials = 0.5, s.Trials[:1]
	got := sheet.Markdown(s)
	for _, want := range []string{"**SCALED RUN: 0.5 ", "| A | 1.00 M |", "| Geometric mean of 1 rows in 2 |", "| 8.00× | 15× |  |"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestSessionsMerge(t *testing.T) {
	save := func(scale float64, from, to int) string {
		s, path := session(), filepath.Join(t.TempDir(), "session.json")
		s.Scale, s.Trials = scale, s.Trials[from:to]
		if err := s.Save(path); err != nil {
			t.Fatal(err)
		}
		return path
	}
	merged, err := Load(save(1, 0, 3), save(1, 2, 8))
	if err != nil {
		t.Fatal(err)
	}
	if got := sheet.Markdown(merged); got != tables {
		t.Errorf("got:\n%s", got)
	}
	if _, err := Load(save(1, 0, 3), save(0.1, 3, 8)); err == nil {
		t.Error("two scales were merged")
	}
}

func TestChartHasABarForEachRatio(t *testing.T) {
	var svg struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(sheet.Chart(session())), &svg); err != nil {
		t.Fatal(err)
	}
	// The ratio of 18 spans the plot.
	if r := svg.Rects; len(r) != 3 || r[1].Width != "177.8" || r[2].Width != "400.0" {
		t.Errorf("got %v", r)
	}
}

func TestPercentiles(t *testing.T) {
	h := Histogram{{30, 1}, {10, 50}, {20, 40}, {20, 9}}
	for p, want := range map[uint64]time.Duration{50: 10, 51: 20, 99: 20, 100: 30} {
		if got := h.Percentile(p); got != want {
			t.Errorf("p%d is %d, want %d", p, got, want)
		}
	}
}

func TestPauseIsTheLongestThatAnyKeyCouldSee(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	spans := []Span{{1, at(0), at(10)}, {1, at(0), at(11)}, {2, at(12), at(20)}, {2, at(14), at(20)}}
	if pause, ok := Pause(spans, 1); pause != 4*time.Second || !ok {
		t.Errorf("got %v, %t", pause, ok)
	}
	if _, ok := Pause(spans, 2); ok {
		t.Error("the last attempt has a pause after it")
	}
}
