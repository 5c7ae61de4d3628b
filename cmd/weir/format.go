package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/weirstream/weir/jobmanager/describe"
)

// notef writes a line for a person, which is no part of a command's result.
func notef(format string, args ...any) { console.println(fmt.Sprintf(format, args...)) }

// printable escapes what a terminal would obey, such as a control sequence in a job's key.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// table aligns rows on stdout.
type table struct{ writer *tabwriter.Writer }

func newTable(header ...any) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if len(header) > 0 {
		t.row(header...)
	}
	return t
}

func (t table) row(cells ...any) {
	oneLine := strings.NewReplacer("\n", " ", "\t", " ")
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = oneLine.Replace(printable(fmt.Sprint(cell)))
	}
	fmt.Fprintln(t.writer, strings.Join(texts, "\t"))
}

// rowIf adds a label and its value, unless that is empty.
func (t table) rowIf(label, value string) {
	if value != "" {
		t.row(label, value)
	}
}

func (t table) flush() { _ = t.writer.Flush() }

func number(n int64) string { return humanize.Comma(n) }

// The commands put figures into the same words as the dashboard's sentences.
var size, short, ago, utc = describe.Size, describe.Span, describe.Ago, describe.UTC
