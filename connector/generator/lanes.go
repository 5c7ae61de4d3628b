package generator

import (
	"context"
	"fmt"

	"github.com/weirstream/weir/stream"
)

// Lane is a generator's position: the records Next, Next+Step, … below Until are still to come.
type Lane struct{ Next, Step, Until uint64 }

func (l Lane) skip(n uint64) Lane {
	l.Next += n * l.Step
	return l
}

func (l Lane) countBelow(limit uint64) uint64 {
	if limit <= l.Next {
		return 0
	}
	return (limit-l.Next-1)/l.Step + 1
}

// List gives each subtask one lane. After a rescale, the old lanes run on only
// as far as the foremost had come, and a new set starts there. Every subtask
// works that out from the same snapshot.
func (r *reader[T]) List(_ context.Context, listing *stream.Listing[Lane]) error {
	step := uint64(r.s.Parallelism())
	var front uint64
	rescaled := true
	r.first = Endless
	for _, split := range listing.Restored {
		lane := split.Position
		if lane.Until == Endless {
			front, rescaled = max(front, lane.Next), lane.Step != step
		}
		if lane.Next < lane.Until {
			r.first = min(r.first, lane.Next)
		}
	}
	r.first = min(r.first, front)

	for _, split := range listing.Known {
		lane := &split.Position
		if rescaled {
			lane.Until = min(lane.Until, front)
		}
		// A lane that finished goes on if the job now has a greater count.
		if rescaled || split.Finished {
			listing.Forget(split.Name, split.Index)
		}
		if lane.Next < lane.Until {
			split.Endless = r.count == Endless
			listing.Add(split)
		}
	}
	if rescaled {
		// Exactly one of the indexes is this subtask's.
		for index := range r.s.Parallelism() {
			listing.Add(stream.Split[Lane]{
				Name: fmt.Sprintf("from %d by %d", front, step), Index: index, Endless: r.count == Endless,
				Position: Lane{Next: front + uint64(r.s.Index()), Step: step, Until: Endless},
			})
		}
	}
	return nil
}

// IsElastic implements [stream.Elastic].
func (r *reader[T]) IsElastic() bool { return true }

// Locate implements [stream.Locator].
func (r *reader[T]) Locate(split stream.Split[Lane]) string {
	return fmt.Sprint("record ", split.Position.Next-split.Position.Step)
}
