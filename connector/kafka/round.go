package kafka

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// A round is full when it holds this much. Two rounds fit in franz-go's default buffer.
	maxRoundRecords = 24 << 10
	maxRoundBytes   = 16 << 20
	// blockBytes is the size of the blocks that a round copies keys and values to.
	blockBytes = 256 << 10
)

// round is records that an at-least-once sink has sent one after another, and what became of them.
// franz-go tells only a record's callback that it failed, and would flush the others as if nothing had happened.
type round struct {
	// sent never grows past its capacity, since the client points into it.
	sent  []kgo.Record
	bytes int
	// blocks hold the records' bytes. Those before the one at index filling are full.
	blocks  [][]byte
	filling int

	// note is the records' callback. It raises answered whenever no record is pending.
	note func(*kgo.Record, error)
	// pending also counts records that the client turned away, which its Flush does not wait for.
	pending  atomic.Int64
	answered signal

	mu       sync.Mutex
	failures failures
}

// failures are the records that failed, each with its error. A record that a
// broker refuses takes its batch with it, and what is queued for the same partition.
type failures map[*kgo.Record]error

func newRound() *round {
	o := &round{sent: make([]kgo.Record, 0, maxRoundRecords), answered: newSignal(), failures: failures{}}
	o.note = func(r *kgo.Record, err error) {
		if err != nil {
			o.mu.Lock()
			o.failures[r] = err
			o.mu.Unlock()
		}
		if o.pending.Add(-1) == 0 {
			o.answered.raise()
		}
	}
	return o
}

// add copies a record, whose bytes are only lent, and returns the place for what is to be produced.
func (o *round) add(r *record) *kgo.Record {
	r.Key, r.Value, r.Headers = o.keep(r.Key), o.keep(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = o.keep(r.Headers[i].Value)
	}
	o.sent, o.bytes = o.sent[:len(o.sent)+1], o.bytes+r.size()
	return &o.sent[len(o.sent)-1]
}

func (o *round) keep(lent []byte) []byte {
	if len(lent) == 0 || len(lent) > blockBytes/2 {
		return slices.Clone(lent)
	}
	if o.filling < len(o.blocks) && len(o.blocks[o.filling])+len(lent) > blockBytes {
		o.filling++
	}
	if o.filling == len(o.blocks) {
		o.blocks = append(o.blocks, make([]byte, 0, blockBytes))
	}
	block := append(o.blocks[o.filling], lent...)
	o.blocks[o.filling] = block
	return block[len(block)-len(lent) : len(block) : len(block)]
}

func (o *round) full() bool { return len(o.sent) == cap(o.sent) || o.bytes >= maxRoundBytes }

func (o *round) produce(ctx context.Context, c *client, r *kgo.Record) {
	o.pending.Add(1)
	c.Produce(ctx, r, o.note)
}

// await waits until no record is pending. From then on the failures may be used without the lock.
func (o *round) await(ctx context.Context) error {
	for o.pending.Load() > 0 {
		select {
		case <-o.answered:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// reset empties a round that has no record pending.
func (o *round) reset() {
	clear(o.sent)
	o.sent, o.bytes, o.filling = o.sent[:0], 0, 0
	for i := range o.blocks {
		o.blocks[i] = o.blocks[i][:0]
	}
}

// cause returns one of the errors, a refusal if there is one, or nil.
func (f failures) cause() (cause error) {
	for _, cause = range f {
		if refused(cause) {
			break
		}
	}
	return cause
}
