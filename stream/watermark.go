package stream

import (
	"slices"
	"time"

	"github.com/weirstream/weir/network"
)

// Progress implements [task.Source].
func (r *reading[T, P]) Progress() network.Progress {
	switch {
	case r.discovering():
		return r.discovery.limit(r.progressOfSplits())
	case r.series != nil:
		return r.series.limit(r.progressOfSplits())
	}
	return r.progressOfSplits()
}

// progressOfSplits looks only at the known splits. The slowest that is not idle sets the watermark.
func (r *reading[T, P]) progressOfSplits() network.Progress {
	p := r.finished
	switch {
	case !r.listing.listed:
		return network.Start()
	case len(r.waiting) > 0 || !r.timed && len(r.open) > 0:
		p = network.Start()
	case r.listing.again:
		p.Activity = network.Idle
		fallthrough
	default:
		for _, sp := range r.open {
			p = p.Merge(r.progressOf(sp))
		}
		if len(r.parked) > 0 {
			p = p.Merge(r.progressOf(r.parked[0]))
		}
	}
	p.Loaded = r.unloaded == 0
	return p
}

func (r *reading[T, P]) progressOf(sp *split[T, P]) network.Progress {
	p := network.Start()
	if sp.latest != network.NoWatermark {
		p.Watermark = sp.latest - r.time.disorder
	}
	if sp.Finished {
		p.Activity = network.Ended
	} else if r.time.idle(sp.quiet) {
		p.Activity = network.Idle
	}
	return p
}

// choose returns the position of the ready split to serve next, or -1. One that
// has run ahead in event time waits, unless the others have nothing more to read.
func (r *reading[T, P]) choose(now time.Time) int {
	var pace network.Pace
	if r.timed && len(r.open) > 1 {
		for _, sp := range r.open {
			if !sp.caughtUp {
				pace.Show(r.progressOf(sp), sp.offering, now.Sub(sp.advanced))
			}
		}
	}
	return slices.IndexFunc(r.ready, func(sp *split[T, P]) bool {
		watermark := r.progressOf(sp).Watermark
		return sp.offer.change != nil || pace.Allows(watermark) || network.Live(watermark, now)
	})
}
