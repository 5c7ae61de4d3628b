package file

import (
	"golang.org/x/time/rate"

	"github.com/weirstream/weir/stream"
)

// shareRate gives the subtask the part of the job's rate that it has of the work, so that all end together.
func (l *lister) shareRate(listing *stream.Listing[Position], all []split) {
	if l.limiter == nil {
		return
	}
	saved := map[splitKey]Position{}
	for _, sp := range listing.Restored {
		saved[splitKey{sp.Name, sp.Index}] = sp.Position
	}
	var own, total float64
	for _, sp := range all {
		work := 1.0
		if l.mode == once {
			work = bytesLeft(sp.Position, saved[splitKey{sp.Name, sp.Index}])
		}
		total += work
		if listing.Owns(sp.Name, sp.Index) {
			own += work
		}
	}
	share := 1 / float64(l.s.Parallelism())
	if own > 0 {
		share = own / total
	}
	l.limiter.SetLimit(rate.Limit(l.perSecond * share))
}

func bytesLeft(start, saved Position) float64 {
	end := min(start.Until, start.Stamp.Size)
	switch {
	case saved.Done && saved.Stamp.Size == start.Stamp.Size:
		return 0
	case packedName(start.Path) || saved.Offset >= end:
		return float64(end - start.From)
	}
	return float64(end - max(start.From, saved.Offset))
}
