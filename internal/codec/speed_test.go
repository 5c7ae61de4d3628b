package codec

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

type visit struct {
	User  uint64
	Page  string
	Cents int64
	Score float64
	Flags [2]uint8
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	type flat struct {
		A [3]int32
		B float64
		T time.Time
	}
	flats, words, visits := must(For[flat]()), must(For[string]()), must(For[visit]())
	ints, names, accounts := must(KeyFor[int32]()), must(KeyFor[string]()), must(KeyFor[account]())
	buf, flatBytes, flatSchema := make([]byte, 0, 1024), encoded(flat{B: 1}), flats.Schema()
	wordBatch, visitBatch := []byte(strings.Repeat("\x02ab", 100)), []byte(strings.Repeat(string(encoded(visit{Page: "ab"})), 100))
	intoWords, intoVisits := make([]string, 100), make([]visit, 100)
	for name, c := range map[string]struct {
		allocations float64
		run         func()
	}{
		"Append":       {0, func() { must(flats.Append(buf, &flat{B: 1})) }},
		"Append visit": {0, func() { must(visits.Append(buf, &visit{Page: "ab"})) }},
		"Decode":       {0, func() { must(0, flats.Decode(flatBytes, new(flat))) }},
		"exact JSON":   {1, func() { must(flatSchema.AppendExactJSON(buf, flatBytes)) }},
		"flat view":    {0, func() { must(ViewFlat[int64](AppendFlat(buf, int64(1)), 1)) }},
		"integer key":  {0, func() { ints.Group(must(ints.Decode(ints.Append(buf, 7)))) }},
		"string key":   {0, func() { names.Group("word"); names.Append(buf, "word") }},
		"struct key":   {0, func() { accounts.Group(account{Tenant: "a"}); accounts.Append(buf, account{Tenant: "a"}) }},
		"word batch":   {1, func() { must(0, words.DecodeBatch(wordBatch, intoWords)) }},
		"visit batch":  {1, func() { must(0, visits.DecodeBatch(visitBatch, intoVisits)) }},
	} {
		if got := testing.AllocsPerRun(20, c.run); got > c.allocations {
			t.Errorf("%s allocates %v times, want %v", name, got, c.allocations)
		}
	}
}

const batchSize = 4096

func batchOf[T any](next func(*rand.Rand) T) []T {
	rng, batch := rand.New(rand.NewPCG(3, 0)), make([]T, batchSize)
	for i := range batch {
		batch[i] = next(rng)
	}
	return batch
}

func randomWord(rng *rand.Rand) string { return fmt.Sprint("w", rng.Uint32()>>rng.IntN(28)) }

func randomVisit(rng *rand.Rand) visit {
	return visit{rng.Uint64N(1e6), randomWord(rng), rng.Int64N(1e4), rng.Float64(), [2]uint8{}}
}

func perRecord(b *testing.B, batch func()) {
	for b.Loop() {
		batch()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*batchSize), "ns/record")
}

func benchmarkGroup[K comparable](next func(*rand.Rand) K) func(*testing.B) {
	return func(b *testing.B) {
		c, keys, groups := must(KeyFor[K]()), batchOf(next), make([]uint16, batchSize)
		perRecord(b, func() {
			for i, k := range keys {
				groups[i] = c.Group(k)
			}
		})
	}
}

func BenchmarkGroup(b *testing.B) {
	b.Run("integer", benchmarkGroup((*rand.Rand).Int64))
	b.Run("string", benchmarkGroup(randomWord))
	b.Run("struct", benchmarkGroup(func(rng *rand.Rand) [2]string { return [2]string{randomWord(rng), "eu"} }))
}

func BenchmarkWord(b *testing.B) {
	c, keys, words := must(KeyFor[int64]()), batchOf((*rand.Rand).Int64), make([]uint64, batchSize)
	perRecord(b, func() {
		for i, k := range keys {
			words[i], _ = c.Word(k)
		}
	})
}

func benchmarkCodec[T any](next func(*rand.Rand) T) func(*testing.B) {
	return func(b *testing.B) {
		c, values := must(For[T]()), batchOf(next)
		var data []byte
		encode := func() {
			data = data[:0]
			for i := range values {
				data, _ = c.Append(data, &values[i])
			}
		}
		encode()
		b.Run("Append", func(b *testing.B) { perRecord(b, encode) })
		b.Run("DecodeBatch", func(b *testing.B) { perRecord(b, func() { must(0, c.DecodeBatch(data, values)) }) })
	}
}

func BenchmarkCodec(b *testing.B) {
	b.Run("string", benchmarkCodec(randomWord))
	b.Run("struct", benchmarkCodec(randomVisit))
}
