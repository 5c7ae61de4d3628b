package results

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

const (
	chartWidth = 720
	plotLeft   = 250
	plotWidth  = 400
	plotTop    = 64
	rowHeight  = 30
)

// The chart paints its own background, because a page's theme need not be the one that its images are told of.
const chartStyle = `<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 }
.paper { fill: #fff } .bar { fill: #54aeff } .line { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .paper { fill: #0d1117 } .bar { fill: #1f6feb } .line { stroke: #e6edf3 }
}
</style>
`

// Chart returns an SVG of the speed-ups over Flink, or nothing if there are none.
func (sheet Sheet) Chart(s *Session) string {
	var rows []Speed
	var longest float64
	for _, row := range slices.Concat(sheet.Speeds, sheet.Pipelines) {
		if ratios := s.speedups(row.Row); len(ratios) > 0 {
			rows, longest = append(rows, row), max(longest, slices.Max(ratios))
		}
	}
	if len(rows) == 0 {
		return ""
	}
	title := "Weir's records a second, as a multiple of Flink's"
	if s.Scale != 1 {
		title += fmt.Sprintf(" (SCALED RUN: %g times the records)", s.Scale)
	}

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	x := func(ratio float64) float64 { return plotLeft + plotWidth*ratio/longest }
	height := plotTop + rowHeight*len(rows) + 12
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, chartWidth, height)
	draw(`<title>%s</title>%s<rect class="paper" width="100%%" height="100%%" rx="6"/>`, title, chartStyle)
	draw(`<text class="title" x="16" y="26">%s</text>`, title)
	draw(`<text x="16" y="46">Bar: the median. Thin line: the least to the greatest run.</text>`)
	for i, row := range rows {
		ratios, y := s.speedups(row.Row), plotTop+rowHeight*i+rowHeight/2
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, plotLeft-10, y+4, html.EscapeString(strings.ReplaceAll(row.Label, "`", "")))
		draw(`<rect class="bar" x="%d" y="%d" width="%.1f" height="18"/>`, plotLeft, y-9, x(ratios.Median())-plotLeft)
		draw(`<path class="line" d="M%.1f %dH%.1f"/>`, x(slices.Min(ratios)), y, x(slices.Max(ratios)))
		draw(`<text x="%.1f" y="%d">%s×</text>`, x(slices.Max(ratios))+8, y+4, Number(ratios.Median()))
	}
	draw(`</svg>`)
	return svg.String()
}
