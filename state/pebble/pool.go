package pebble

import (
	"context"

	"go.uber.org/zap"

	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/internal/lsm"
)

// These are shares of a pool's memory, in percent. The backends divide the shares for tables and filters
// equally, and have the block cache in common. The rest is for pages that are copied or sorted while an image
// is written, and for compactions.
const (
	tableShare  = 35
	blockShare  = 25
	filterShare = 10
	// leastBlocks keeps Pebble from reading a filter again for every lookup.
	leastBlocks = 4 << 20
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
}

// NewPool returns a pool of so many bytes. Each of its backends gets its part of them as [state.Env.Memory].
func NewPool(memory int64) *Pool {
	blockBytes := max(memory/100*blockShare, leastBlocks)
	return &Pool{
		blockBytes: blockBytes,
		shared:     lsm.NewShared(blockBytes),
		writers:    make(turns, max(memory/writerBytes, leastWriters)),
		uploads:    make(turns, max(memory/uploadBytes, leastUploads)),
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
