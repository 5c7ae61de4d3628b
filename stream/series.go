package stream

import (
	"time"

	"github.com/weirstream/weir/network"
)

// series keeps the watermark of a [Series] from passing a split that a listing has missed. It only computes.
//
// A listing takes time, so it can see a split that appears meanwhile and miss the one before. The
// next listing has both. So what new splits add to the watermark counts only after the next listing.
type series struct {
	// unconfirmed says that the last listing found new splits, and cleared is how far the splits had come before it.
	unconfirmed bool
	cleared     int64
}

// note takes in a listing that has ended. It returns the longest pause before the next, or zero if there is no hurry.
func (s *series) note(before network.Progress, foundNew bool, took time.Duration) time.Duration {
	s.unconfirmed, s.cleared = foundNew, max(s.cleared, before.Watermark)
	if !foundNew {
		return 0
	}
	return max(listingPause, 2*took)
}

// limit returns how much of its splits' progress the subtask may pass on.
func (s *series) limit(p network.Progress) network.Progress {
	if s.unconfirmed {
		p.Watermark = min(p.Watermark, s.cleared)
	}
	return p
}
