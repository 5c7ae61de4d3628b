package results

import (
	"testing"
	"time"
)

func TestLongestGap(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	events := []time.Time{at(0), at(20), at(23), at(24), at(29)}
	for _, c := range []struct{ from, to, want int64 }{{21, 30, 5}, {19, 30, 20}, {25, 40, 11}} {
		if got := LongestGap(events, at(c.from), at(c.to)); got != time.Duration(c.want)*time.Second {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}

func TestCheckProbes(t *testing.T) {
	var lines []Probe
	for key := range uint64(ProbeKeys) {
		lines = append(lines, Probe{key, 2}, Probe{key, 1})
	}
	if err := CheckProbes(lines); err != nil {
		t.Error(err)
	}
	for _, wrong := range [][]Probe{lines[2:], lines[:len(lines)-1], append(lines, Probe{0, 2})} {
		if CheckProbes(wrong) == nil {
			t.Errorf("%d lines pass", len(wrong))
		}
	}
}
