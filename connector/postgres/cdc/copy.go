package cdc

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/stream"
)

// chunkBatches is how many batches of small rows make a chunk. No more than that many of a chunk wait to be emitted.
const (
	chunkBatches = 8
	chunkRows    = chunkBatches * batchChanges
)

// chunk is the chunkRows rows that follow a key, which one connection reads.
type chunk[T any] struct {
	after key
	// batches is closed once the whole chunk is in it.
	batches chan *batch[T]
}

// copier reads the chunks of a snapshot side by side, and emits them in order.
type copier[T any] struct {
	layout *layout
	// chunks has those that are being read or wait to be emitted, in order. It is closed after the last.
	chunks chan chunk[T]

	mu sync.Mutex
	// next is the key that the next chunk follows, unless the last one is claimed.
	next       key
	allClaimed bool
}

// copyRest emits the snapshot's rows after the position's last key.
func copyRest[T any](ctx context.Context, s *session, e *emitter[T]) error {
	c := &copier[T]{layout: s.snapshot.layout, chunks: make(chan chunk[T], len(s.snapshot.conns)), next: e.at.LastKey}
	group, ctx := errgroup.WithContext(ctx)
	for _, conn := range s.snapshot.conns {
		group.Go(func() error { return c.readChunks(ctx, conn) })
	}
	group.Go(func() error {
		copied := s.s.Counter("copied")
		return drain(ctx, c.chunks, func(next chunk[T]) error {
			return drain(ctx, next.batches, func(b *batch[T]) error {
				defer copied.Add(int64(len(b.changes)))
				return e.emit(b)
			})
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	s.watch.copying.Store(false)
	return e.endCopy()
}

func (c *copier[T]) readChunks(ctx context.Context, conn *pgx.Conn) error {
	decoder := newRowDecoder(c.layout.bindings)
	for {
		claimed, ok, err := c.claim(ctx, conn)
		if ok {
			err = c.read(ctx, conn, decoder, claimed)
		}
		if !ok || err != nil {
			return err
		}
	}
}

// claim takes the next chunk, and finds out where the one after it begins.
func (c *copier[T]) claim(ctx context.Context, conn *pgx.Conn) (claimed chunk[T], ok bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.allClaimed {
		return claimed, false, nil
	}
	claimed = chunk[T]{after: c.next, batches: make(chan *batch[T], chunkBatches)}
	keys := c.layout.onlyKey()
	last := keys.rowsAfter(ctx, conn, c.next, chunkRows-1, 1).Read()
	if err := last.Err; err != nil {
		return claimed, false, err
	}
	if err := send(ctx, c.chunks, claimed); err != nil {
		return claimed, false, err
	}
	if len(last.Rows) == 0 {
		c.allClaimed = true
		close(c.chunks)
	} else {
		c.next = keyOf(last.Rows[0], keys.key)
	}
	return claimed, true, nil
}

func (c *copier[T]) read(ctx context.Context, conn *pgx.Conn, decoder *rowDecoder, claimed chunk[T]) error {
	rows := c.layout.rowsAfter(ctx, conn, claimed.after, 0, chunkRows)
	defer rows.Close()
	var b *batch[T]
	for rows.NextRow() {
		if b == nil {
			b = &batch[T]{changes: make([]stream.Change[T], 0, batchChanges), marks: make([]mark, 0, batchChanges)}
		}
		values := rows.Values()
		b.add(decoder, mark{key: keyOf(values, c.layout.key)}, values, false)
		for _, value := range values {
			b.bytes += len(value)
		}
		if b.full() {
			if err := send(ctx, claimed.batches, b); err != nil {
				return err
			}
			b = nil
		}
	}
	_, err := rows.Close()
	if err == nil && b != nil {
		err = send(ctx, claimed.batches, b)
	}
	if err == nil {
		close(claimed.batches)
	}
	return err
}

func send[V any](ctx context.Context, to chan<- V, value V) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// drain handles a channel's values until it is closed.
func drain[V any](ctx context.Context, from <-chan V, handle func(V) error) error {
	for {
		select {
		case value, open := <-from:
			if !open {
				return nil
			}
			if err := handle(value); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
