package formats

import (
	"context"

	"github.com/weirstream/weir/stream"
)

// sliceReader emits records that are in memory, so that a sink is timed alone.
type sliceReader[T any] []T

func sliceSource[T any](records []T) stream.Source[T, int] {
	return func(*stream.Subtask) stream.Reader[T, int] { return sliceReader[T](records) }
}

func (sliceReader[T]) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "all"})
	return nil
}

func (r sliceReader[T]) Read(_ context.Context, split stream.Split[int], out *stream.Output[T, int]) error {
	return out.EmitAll(r[split.Position:], func(i int) int { return split.Position + i + 1 })
}
