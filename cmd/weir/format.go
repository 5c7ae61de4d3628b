package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"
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

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// short rounds a duration to what a person wants to know of it.
func short(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func ago(now, then *timestamppb.Timestamp) string {
	if then == nil {
		return "never"
	}
	return short(max(now.AsTime().Sub(then.AsTime()), 0)) + " ago"
}
