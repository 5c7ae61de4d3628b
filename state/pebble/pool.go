package pebble

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/internal/lsm"
)

// These are shares of a pool's memory, in percent. The backends divide the share for filters
// equally, and have the block cache in common. The rest is for pages that are copied or sorted while an image
// is written, and for compactions.
const (
	tableShare  = 35
	blockShare  = 25
	filterShare = 10
	// leastBlocks keeps Pebble from reading a filter again for every lookup.
	leastBlocks = 4 << 20
)

// Each table owns a quarter of an equal part of the tables' share. It borrows the rest from the pool, in steps, and
// gives that back when it spills. So an operator with much state gets the memory that the others do not need.
const (
	ownedDivisor = 4
	loanDivisor  = 8
)

// A pool lets one backend restore or write at a time for each writerBytes of its memory, and one file be uploaded for each uploadBytes.
const (
	writerBytes  = 32 << 20
	leastWriters = 2
	uploadBytes  = 8 << 20
	leastUploads = 8
)

// A Pool is the memory that the backends of one process have together. They share one block
// cache, and take turns at the work whose buffers do not shrink with a backend's share.
type Pool struct {
	blockBytes       int64
	shared           *lsm.Shared
	writers, uploads turns
	// spare is how many bytes the pool can still lend to tables.
	spare atomic.Int64
}

// NewPool returns a pool of so many bytes. Each of its backends gets its part of them as [state.Env.Memory].
func NewPool(memory int64) *Pool {
	blockBytes := max(memory/100*blockShare, leastBlocks)
	p := &Pool{
		blockBytes: blockBytes,
		shared:     lsm.NewShared(blockBytes),
		writers:    make(turns, max(memory/writerBytes, leastWriters)),
		uploads:    make(turns, max(memory/uploadBytes, leastUploads)),
	}
	forTables := memory / 100 * tableShare
	p.spare.Store(forTables - forTables/ownedDivisor)
	return p
}

// lend takes up to so many bytes from the spare ones, and returns how many it took.
func (p *Pool) lend(bytes int64) int64 {
	for {
		spare := p.spare.Load()
		if lent := min(bytes, spare); p.spare.CompareAndSwap(spare, spare-lent) {
			return lent
		}
	}
}

// OffHeap returns how many of the pool's bytes Go's memory limit does not count.
func (p *Pool) OffHeap() int64 {
	if blocksOffHeap {
		return p.blockBytes
	}
	return 0
}

// New returns a backend for t.
func (p *Pool) New(t *state.Table, env state.Env) state.Backend {
	if env.Log == nil {
		env.Log = zap.NewNop()
	}
	return &backend{pool: p, table: t, env: env}
}

// New returns a backend for t that has a pool to itself.
func New(t *state.Table, env state.Env) state.Backend { return NewPool(env.Memory).New(t, env) }

// turns limits how many goroutines do some work at once to its capacity.
type turns chan struct{}

// take waits for a turn, and does work in it.
func (t turns) take(ctx context.Context, work func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
