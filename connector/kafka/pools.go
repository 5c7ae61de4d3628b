package kafka

import (
	"math/bits"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchPools lends franz-go the memory for what it fetches. It implements [kgo.PoolDecompressBytes] and [kgo.PoolRecords].
// Only a source whose format keeps nothing of a record uses it.
type fetchPools struct {
	bytes   slicePool[byte]
	records slicePool[kgo.Record]
}

// withPools returns the cluster with options that give its client pools of its own.
func (c Cluster) withPools() Cluster {
	pools := &fetchPools{}
	c.Options = append([]kgo.Opt{kgo.WithPools(pools)}, c.Options...)
	settings, err := resolve(append(c.defaults(), c.Options...))
	if err != nil {
		return c // Connecting reports it.
	}
	chosen := settings.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	if reflect.TypeOf(chosen) == reflect.TypeOf(kgo.DefaultDecompressor()) {
		c.Options = append(c.Options, kgo.WithDecompressor(blockDecompressor{chosen, pools, settings.OptValue(kgo.MaxDecompressBatchBytes).(int)}))
	}
	return c
}

// GetDecompressBytes guesses that data is compressed to between a third and a sixteenth. A slice that is too short is grown.
func (p *fetchPools) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	return p.bytes.get(3*len(compressed), 16*len(compressed))
}

func (p *fetchPools) PutDecompressBytes(data []byte) { p.bytes.put(data) }

func (p *fetchPools) GetRecords(n int) []kgo.Record { return p.records.get(n, 2*n) }

func (p *fetchPools) PutRecords(records []kgo.Record) { p.records.put(records) }

// slicePool keeps slices by their capacity, so that a small batch never holds a large one.
// Class c has those with room for 2^c elements, and for less than twice that.
type slicePool[E any] struct{ classes [bits.UintSize]sync.Pool }

// get returns an empty slice with room for at least least elements, and for less than twice most.
func (p *slicePool[E]) get(least, most int) []E {
	lowest := bits.Len(uint(max(least, 1) - 1))
	for class := bits.Len(uint(most)) - 1; class >= lowest; class-- {
		if kept, ok := p.classes[class].Get().(*[]E); ok {
			return (*kept)[:0]
		}
	}
	return make([]E, 0, 1<<lowest)
}

func (p *slicePool[E]) put(slice []E) {
	if cap(slice) > 0 {
		p.classes[bits.Len(uint(cap(slice)))-1].Put(&slice)
	}
}
