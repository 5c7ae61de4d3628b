package results

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// Samples are several measurements of one thing.
type Samples []float64

// Median needs at least one sample.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s Samples) geometricMean() float64 {
	var logs float64
	for _, v := range s {
		logs += math.Log(v)
	}
	return math.Exp(logs / float64(len(s)))
}

// spread is such as "6.20× (5.90 to 7.00)".
func (s Samples) spread(unit string) string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return Number(s[0]) + unit
	}
	return fmt.Sprintf("%s%s (%s to %s)", Number(s.Median()), unit, Number(slices.Min(s)), Number(slices.Max(s)))
}

// Number prints three significant digits, and large numbers in k or M.
func Number(v float64) string {
	switch {
	case v >= 1e6:
		return Number(v/1e6) + " M"
	case v >= 1e4:
		return Number(v/1e3) + " k"
	case v <= 0:
		return fmt.Sprint(v)
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}

// Bucket counts records that took at most Latency.
type Bucket struct {
	Latency time.Duration
	Records uint64
}

// Histogram holds the buckets of all subtasks, in any order.
type Histogram []Bucket

// Records is how many it has counted.
func (h Histogram) Records() (n uint64) {
	for _, b := range h {
		n += b.Records
	}
	return n
}

// Percentile returns the least latency that p percent of the records are within.
func (h Histogram) Percentile(p uint64) time.Duration {
	all, seen := h.Records(), uint64(0)
	for _, b := range slices.SortedFunc(slices.Values(h), func(a, b Bucket) int { return cmp.Compare(a.Latency, b.Latency) }) {
		seen += b.Records
		if 100*seen >= p*all {
			return b.Latency
		}
	}
	return 0
}

// Span is when one subtask handled its first and its last record of an attempt.
type Span struct {
	Attempt     int
	First, Last time.Time
}

// Pause is the time from when the first subtask of an attempt stopped until the
// last of the next attempt began, so no key waited longer.
func Pause(spans []Span, attempt int) (pause time.Duration, ok bool) {
	for _, before := range spans {
		for _, after := range spans {
			if before.Attempt == attempt && after.Attempt == attempt+1 {
				pause, ok = max(pause, after.First.Sub(before.Last)), true
			}
		}
	}
	return pause, ok
}
