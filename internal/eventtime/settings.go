package eventtime

import (
	"cmp"
	"time"
)

// DefaultMaxAhead is how far ahead of the wall clock a timestamp may be, and still move the watermark, unless its source says otherwise.
const DefaultMaxAhead = time.Minute

// Settings says how a source's watermark follows its timestamps.
type Settings struct {
	// MaxDisorder is how far a split's watermark stays behind its latest timestamp.
	MaxDisorder int64
	// MaxAhead is how far ahead of the wall clock a timestamp may be, and still move the watermark.
	MaxAhead int64
	// IdleAfter, unless it is zero, is how long a split must be quiet for time to go on without it.
	IdleAfter time.Duration
	// FollowsClock says that the watermark of a quiet split follows the wall clock, at a distance of Lag.
	FollowsClock bool
	Lag          time.Duration
}

// idle reports whether time goes on without a split that has been quiet for so long.
func (s Settings) idle(quiet time.Duration) bool { return s.IdleAfter > 0 && quiet >= s.IdleAfter }

// followsClock reports whether a split that has been quiet for so long follows the wall clock.
func (s Settings) followsClock(quiet time.Duration) bool {
	return s.FollowsClock && quiet > 0 && quiet >= cmp.Or(s.IdleAfter, s.Lag)
}

// behindClock returns the watermark of a quiet split at a wall time. It moves in whole seconds, since each move may cost a listing.
func (s Settings) behindClock(wall int64) int64 {
	return Time(wall).Add(-s.Lag).Truncate(time.Second).UnixMicro()
}
