package state

import (
	"testing"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
)

func TestPeekAddsNoRow(t *testing.T) {
	table := NewTable(keygroup.RangeOf(0, 1), &Clock{}, func(err error) { t.Fatal(err) })
	ints, _ := codec.For[int]()
	NewValue(table, Spec[int]{Name: "value", Codec: ints})
	for _, key := range []string{"", "short", "a key that is too long for a slot"} {
		err := table.Peek("value", []byte(key), func(Peeked) bool {
			t.Errorf("key %q holds something", key)
			return true
		})
		if err != nil || table.rows.count != 0 {
			t.Fatalf("after a peek at %q the table has %d rows: %v", key, table.rows.count, err)
		}
	}
}
