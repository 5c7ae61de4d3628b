package codec

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

type basket struct {
	ID    string
	Items []basketItem
}

type basketItem struct {
	SKU   string
	Cents int64
}

func randomBasket(rng *rand.Rand) basket {
	b := basket{ID: randomWord(rng)}
	for range 1 + rng.IntN(3) {
		b.Items = append(b.Items, basketItem{randomWord(rng), rng.Int64N(1e4)})
	}
	return b
}

func TestSlicesOfABatchShareAllocationsAndDoNotOverlap(t *testing.T) {
	c, want := must(For[basket]()), batchOf(randomBasket)
	want[7].Items = make([]basketItem, 1000) // This one is larger than a slab.
	var data []byte
	for i := range want {
		data = must(c.Append(data, &want[i]))
	}
	got := make([]basket, len(want))
	if n := testing.AllocsPerRun(2, func() { must(0, c.DecodeBatch(data, got)) }); n > batchSize/20 {
		t.Errorf("%d records took %v allocations", batchSize, n)
	}
	for _, b := range got {
		_ = append(b.Items, basketItem{SKU: "one more"})
	}
	if !reflect.DeepEqual(got, want) {
		t.Error("the batch did not come back as it was")
	}
}

func BenchmarkBaskets(b *testing.B) { benchmarkCodec(randomBasket)(b) }
