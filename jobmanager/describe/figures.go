package describe

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Size returns a number of bytes, such as "1.5 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Span rounds a duration to what a person wants to know of it.
func Span(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// Ago says how long before now something happened, or "never" for nil.
func Ago(now, then *timestamppb.Timestamp) string {
	if then == nil {
		return "never"
	}
	return Span(max(now.AsTime().Sub(then.AsTime()), 0)) + " ago"
}

// UTC returns a time as in RFC 3339, or "?" for nil.
func UTC(t *timestamppb.Timestamp) string {
	if t == nil {
		return "?"
	}
	return t.AsTime().Format(time.RFC3339)
}

// FirstLine returns a text's first line, cut to limit bytes. The result is a copy, so it does not keep a long text in memory.
func FirstLine(text string, limit int) string {
	line, _, _ := strings.Cut(text, "\n")
	if len(line) > limit {
		return strings.ToValidUTF8(line[:limit], "") + "…"
	}
	return strings.Clone(strings.TrimSpace(line))
}
