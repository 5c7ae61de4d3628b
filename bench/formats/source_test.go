package formats

import (
	"context"

	"github.com/weirstream/weir/stream"
)

// repeated is some records, so many times over. It takes little memory, so the garbage collector's time is that of the code under test.
type repeated[T any] struct {
	some  []T
	times int
}

func (r repeated[T]) count() int { return len(r.some) * r.times }

func (r repeated[T]) all(yield func(*T) bool) {
	for range r.times {
		for i := range r.some {
			if !yield(&r.some[i]) {
				return
			}
		}
	}
}

// source emits the records from memory, so that a sink is timed alone.
func (r repeated[T]) source() stream.Source[T, int] {
	return func(*stream.Subtask) stream.Reader[T, int] { return r }
}

func (repeated[T]) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "all"})
	return nil
}

func (r repeated[T]) Read(_ context.Context, split stream.Split[int], out *stream.Output[T, int]) (err error) {
	for at := split.Position; at < r.count() && err == nil; at += len(r.some) - at%len(r.some) {
		err = out.EmitAll(r.some[at%len(r.some):], func(i int) int { return at + i + 1 })
	}
	return err
}
