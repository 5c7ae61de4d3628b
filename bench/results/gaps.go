package results

import (
	"fmt"
	"slices"
	"time"
)

// ProbeKeys is how many keys of the steady job report when they are handled. They are enough for every subtask to have some.
const ProbeKeys = 32

// Probe is a line of the steady job's output: a probe key has had this many records.
type Probe struct{ Key, Count uint64 }

// CheckProbes returns an error unless each probe key's counts run from one, with none missing or repeated.
func CheckProbes(lines []Probe) error {
	counts := map[uint64][]uint64{}
	for _, line := range lines {
		counts[line.Key] = append(counts[line.Key], line.Count)
	}
	if len(counts) != ProbeKeys {
		return fmt.Errorf("the output has %d probe keys, not %d", len(counts), ProbeKeys)
	}
	for key, all := range counts {
		slices.Sort(all)
		for i, count := range all {
			if count != uint64(i+1) {
				return fmt.Errorf("record %d of probe key %d has the count %d", i+1, key, count)
			}
		}
	}
	return nil
}

// LongestGap returns the longest time without an event that reaches into the span from one time to another.
// The events are in order, and none is after the span's end.
func LongestGap(events []time.Time, from, to time.Time) (longest time.Duration) {
	first, _ := slices.BinarySearchFunc(events, from, time.Time.Compare)
	last := from
	if first > 0 {
		last = events[first-1]
	}
	for _, at := range events[first:] {
		longest, last = max(longest, at.Sub(last)), at
	}
	return max(longest, to.Sub(last))
}
