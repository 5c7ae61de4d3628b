package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The client moves a starting offset without a word only in a race with its own metadata, which no broker can be made to lose.
func TestAFetchMustGoOnFromThePosition(t *testing.T) {
	fetched := func(logStart, first int64) kgo.FetchPartition {
		return kgo.FetchPartition{LogStartOffset: logStart, Records: []*kgo.Record{{Offset: first}}}
	}
	for name, c := range map[string]struct {
		next kgo.FetchPartition
		lost bool
	}{
		"the next record":              {fetched(0, 5), false},
		"the first that is left":       {fetched(5, 5), false},
		"a gap from compaction":        {fetched(5, 8), false},
		"moved up to the log's start":  {fetched(6, 6), true},
		"moved back to the log's end":  {fetched(0, 4), true},
		"the broker refuses an offset": {kgo.FetchPartition{Err: kerr.OffsetOutOfRange}, true},
	} {
		p := &partition[string]{feed: &feed{id: partitionID{"orders", 2}}, at: Position{Offset: 5}}
		err := p.check(t.Context(), fetch{FetchPartition: c.next})
		if (err != nil) != c.lost || c.lost && !strings.Contains(err.Error(), "topic orders partition 2 offset 5 is no longer in the log") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
