package network

import (
	"encoding/binary"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

const (
	// A batch is full at either limit, or sooner if the consumer is slow.
	maxBatchRecords = 8192
	maxBatchBytes   = 120 << 10

	// bufferSize leaves room for the record that fills a batch.
	bufferSize = 128 << 10

	// batchOverhead is charged to each batch, so that credit bounds the memory of many tiny ones.
	batchOverhead = 128

	timestampSize = 8
)

// Batch is a run of records on one channel, and what follows them.
type Batch struct {
	// Data holds the packed records and then, on a timed channel, a timestamp for each.
	Data    []byte
	Records int
	// Combined says that each record stands for several. Such records go to the input after the channel's own.
	Combined bool
	// Progress is how far the sender had come after these records.
	Progress eventtime.Progress
	// Barrier, if not nil, follows the records.
	Barrier *weirpb.Barrier
}

// cost is the credit that the batch uses. One with no records is free.
func (b *Batch) cost() amount {
	if b.Records == 0 {
		return amount{}
	}
	return amount{records: int64(b.Records), bytes: int64(len(b.Data) + batchOverhead)}
}

// Times holds the timestamps of a batch. It is empty on a channel with no event time.
type Times []byte

// At returns the timestamp of record i.
func (t Times) At(i int) int64 {
	return int64(binary.LittleEndian.Uint64(t[i*timestampSize:]))
}

func (t Times) set(i int, micros int64) {
	binary.LittleEndian.PutUint64(t[i*timestampSize:], uint64(micros))
}

// Append adds a timestamp.
func (t Times) Append(micros int64) Times {
	return binary.LittleEndian.AppendUint64(t, uint64(micros))
}

// buffers holds free buffers of bufferSize, and of a half, a quarter and an eighth of that.
var buffers [4]sync.Pool

// newBuffer returns an empty buffer for size bytes, and at most twice as large. A small
// batch gets one of its own size, since it may wait in a queue with thousands of others.
func newBuffer(size int) []byte {
	for class := range buffers {
		if capacity := bufferSize >> class; size <= capacity && size > capacity/2 {
			if free, ok := buffers[class].Get().(*[]byte); ok {
				return (*free)[:0]
			}
			return make([]byte, 0, capacity)
		}
	}
	return make([]byte, 0, size)
}

func recycle(buffer []byte) {
	for class := range buffers {
		if cap(buffer) == bufferSize>>class {
			buffers[class].Put(new(buffer))
		}
	}
}
