package eventtime

import "time"

// series keeps the watermark from passing a split that a listing has missed, where one subtask reads all splits.
//
// A listing takes time, so it can see a split that appears meanwhile and miss the one just before it.
// The next listing has both. So what new splits add to the watermark counts only after the next listing.
type series struct {
	// unconfirmed says that the last listing found new splits. cleared is how far the splits had come before that listing.
	unconfirmed bool
	cleared     int64
}

// listed takes in a listing that has ended. It returns the longest pause before the next, or zero if there is no hurry.
func (s *series) listed(before Progress, foundNew bool, took time.Duration) time.Duration {
	s.unconfirmed, s.cleared = foundNew, max(s.cleared, before.Watermark)
	if !foundNew {
		return 0
	}
	return max(listingPause, 2*took)
}

// limit returns how much of its splits' progress the subtask may pass on.
func (s *series) limit(p Progress) Progress {
	if s.unconfirmed {
		p.Watermark = min(p.Watermark, s.cleared)
	}
	return p
}
