package results

import (
	"fmt"
	"slices"
	"strings"
)

// Rate is the figure that speeds are compared by.
const Rate = "records_per_s"

// Sheet says what the tables show, and the targets.
type Sheet struct {
	Speeds []Speed
	// MeanTarget is for the geometric mean of the speed-ups in Speeds.
	MeanTarget float64
	// Pipelines have a table of their own, and are no part of that mean.
	Pipelines []Speed
	// Suites each have a table and a mean of their own.
	Suites []Suite
	// Pauses are measured on Weir, and some of them on two of Flink's backends.
	Pauses []Limit
	// Compared are measured on Flink too, and Alone on Weir only.
	Compared, Alone []Limit
	// Growth starts with the case that the others are divided by.
	Growth []Case
	Costs  []Cost
}

// Suite is a table of speeds, with a target for their geometric mean.
type Suite struct {
	Heading    string
	Speeds     []Speed
	MeanTarget float64
}

// Speed is a row in which Weir must be Target times as fast as Flink.
type Speed struct {
	Row, Label    string
	Records, Keys uint64
	Target        float64
}

// Limit is a figure that must not exceed its Target, unless that is zero.
type Limit struct {
	Row, Figure, Label, Unit string
	Target                   float64
}

// Case is a row of the table of growth.
type Case struct{ Row, Label string }

// Cost is a column of the table of growth.
type Cost struct{ Figure, Label, Unit string }

// Markdown returns the tables that the session has figures for. Medians decide whether a target is met.
func (sheet Sheet) Markdown(s *Session) string {
	var parts []string
	if s.Scale != 1 {
		parts = append(parts, ScaleWarning(s.Scale)+"\n")
	}
	parts = append(parts, "Medians, with the least and the greatest run in brackets. "+strings.Join(s.Setups, "; ")+".\n")
	pipelines, _ := speeds(s, "Pipeline", sheet.Pipelines)
	tables := []table{Suite{"Workload", sheet.Speeds, sheet.MeanTarget}.table(s), pipelines}
	for _, suite := range sheet.Suites {
		tables = append(tables, suite.table(s))
	}
	tables = append(tables, limits(s, sheet.Pauses, Tuned, ForSt, Weir), limits(s, sheet.Compared, Flink, Tuned, Weir), limits(s, sheet.Alone, Weir))
	for _, t := range append(tables, sheet.growth(s)) {
		if len(t) > 1 {
			parts = append(parts, t.String())
		}
	}
	for _, t := range s.Trials {
		for _, failure := range t.Failures {
			parts = append(parts, fmt.Sprintf("**Failed, and not counted:** `%s`, %s\n", t.Row, failure))
		}
	}
	return strings.Join(parts, "\n")
}

// ScaleWarning is what heads the results of a scaled session.
func ScaleWarning(scale float64) string {
	return fmt.Sprintf("**SCALED RUN: %g times the records. These figures do not compare with the targets.**", scale)
}

// table starts with its heading.
type table [][]string

func (t table) String() string {
	var text strings.Builder
	for i, cells := range t {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
	}
	return text.String()
}

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

// speeds also returns the median speed-up of each row that has one.
func speeds(s *Session, heading string, rows []Speed) (t table, medians Samples) {
	t = table{{heading, "Records", "Keys", "Runs", "Flink, records/s", "Weir, records/s", "Ratio", "Target", "Met"}}
	for _, row := range rows {
		weir, ratios, met := s.values(row.Row, Weir, Rate), s.speedups(row.Row), ""
		if len(weir) == 0 {
			continue
		}
		runs := fmt.Sprint(len(weir))
		if len(ratios) > 0 {
			medians, met = append(medians, ratios.Median()), verdict(ratios.Median() >= row.Target)
			if len(ratios) < len(weir) {
				runs += fmt.Sprintf(", %d with Flink", len(ratios))
			}
		}
		t = append(t, []string{
			row.Label, Number(float64(row.Records) * s.Scale), Number(float64(row.Keys)), runs,
			s.values(row.Row, Flink, Rate).spread(""), weir.spread(""), ratios.spread("×"), fmt.Sprintf("%g×", row.Target), met,
		})
	}
	return t, medians
}

// table leaves out the column of keys if no row gives their number.
func (suite Suite) table(s *Session) table {
	t, medians := speeds(s, suite.Heading, suite.Speeds)
	if len(medians) > 0 {
		label, met := "Geometric mean", verdict(medians.geometricMean() >= suite.MeanTarget)
		if len(medians) < len(suite.Speeds) {
			label, met = fmt.Sprintf("%s of %d rows in %d", label, len(medians), len(suite.Speeds)), ""
		}
		t = append(t, []string{label, "", "", "", "", "", Number(medians.geometricMean()) + "×", fmt.Sprintf("%g×", suite.MeanTarget), met})
	}
	if !slices.ContainsFunc(suite.Speeds, func(row Speed) bool { return row.Keys > 0 }) {
		keys := slices.Index(t[0], "Keys")
		for i := range t {
			t[i] = slices.Delete(t[i], keys, keys+1)
		}
	}
	return t
}

func limits(s *Session, rows []Limit, engines ...Engine) table {
	t := table{{"Figure", "Runs"}}
	for _, engine := range engines {
		t[0] = append(t[0], string(engine))
	}
	t[0] = append(t[0], "Target", "Met")
	for _, row := range rows {
		weir := s.values(row.Row, Weir, row.Figure)
		if len(weir) == 0 {
			continue
		}
		cells, target, met := []string{row.Label, fmt.Sprint(len(weir))}, "", ""
		for _, engine := range engines {
			cells = append(cells, s.values(row.Row, engine, row.Figure).spread(row.Unit))
		}
		if row.Target > 0 {
			target, met = fmt.Sprintf("%g%s", row.Target, row.Unit), verdict(weir.Median() <= row.Target)
		}
		t = append(t, append(cells, target, met))
	}
	return t
}

func (sheet Sheet) growth(s *Session) table {
	t := table{{"Growth"}}
	for _, cost := range sheet.Costs {
		t[0] = append(t[0], cost.Label)
	}
	for i, c := range sheet.Growth {
		cells := []string{c.Label}
		for _, cost := range sheet.Costs {
			base, grown := s.values(sheet.Growth[0].Row, Weir, cost.Figure), s.values(c.Row, Weir, cost.Figure)
			switch {
			case len(grown) == 0:
			case i == 0 || len(base) == 0:
				cells = append(cells, grown.spread(cost.Unit))
			default:
				cells = append(cells, fmt.Sprintf("%s× (%s%s)", Number(grown.Median()/base.Median()), Number(grown.Median()), cost.Unit))
			}
		}
		if len(cells) == len(t[0]) {
			t = append(t, cells)
		}
	}
	return t
}
