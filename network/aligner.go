package network

import (
	"fmt"

	weirpb "github.com/weirstream/weir/api/proto"
)

// aligner blocks each channel of a gate as the barrier comes in on it, until it
// has come in on all. It only computes.
//
// One checkpoint is in flight at a time and none is aborted, so every channel
// carries the same barriers in the same order. Anything else is a broken peer.
type aligner struct {
	blocked []bool
	passed  int
	current uint64 // the checkpoint being aligned, or else the last one
}

func newAligner(channels int) aligner { return aligner{blocked: make([]bool, channels)} }

// pass notes that the barrier has come in on a channel. If that was the last, pass
// unblocks all channels and reports true.
func (a *aligner) pass(channel int, barrier *weirpb.Barrier) (bool, error) {
	id := barrier.GetCheckpoint()
	switch {
	case a.passed == 0 && id <= a.current:
		return false, fmt.Errorf("barrier %d came after barrier %d", id, a.current)
	case a.passed > 0 && (id != a.current || a.blocked[channel]):
		return false, fmt.Errorf("barrier %d came while aligning barrier %d", id, a.current)
	}
	a.current, a.blocked[channel] = id, true
	a.passed++
	if a.passed < len(a.blocked) {
		return false, nil
	}
	a.passed = 0
	clear(a.blocked)
	return true, nil
}
