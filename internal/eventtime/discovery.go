package eventtime

import "time"

const (
	// listingPause spaces out the listings that a moving watermark asks for.
	listingPause = 200 * time.Millisecond
	// A watermark that has leapt, as in a replay, waits only for briefPause, so
	// that the subtasks stay close enough in event time to be read side by side.
	leap       = int64(10 * time.Second / time.Microsecond)
	briefPause = 10 * time.Millisecond
)

// discovery keeps the watermark of a source that can gain splits from passing the records of a split that is not found yet.
//
// The danger is this. A Kafka topic gains a partition, which belongs to subtask 1, and a record is written to it.
// Subtask 1 has not looked yet, and may even be idle. Meanwhile subtask 0 reads later records, and windows
// close before the new partition's record is read. Three rules prevent that:
//
//  1. A subtask passes a watermark on only after a listing that began when it had come that far.
//     So it has found its own new splits, and they hold its watermark back.
//  2. A subtask says that it is idle only if it has listed since the last periodic barrier.
//  3. If a listing shows a new split of another subtask, the watermark also waits for a barrier that began
//     after that listing. By rule 2, the split's owner has then either found the split or stopped being idle.
//
// Subtasks do not talk to each other, so barriers are the only clock that they share.
type discovery struct {
	// on is set once a listing has asked for another. A source that lists only once needs none of this.
	on bool
	// barriers counts the periodic barriers that have begun to pass. listedAfter is that count when the last listing began.
	barriers, listedAfter int
	// others holds the splits of the other subtasks. Their owners have found them all once barrier number foundBy has passed.
	others  map[SplitID]bool
	foundBy int

	// A watermark is first covered by a listing (rule 1), then pending until its barrier
	// has passed (rule 3), and then cleared, which means that it may be passed on.
	covered int64
	pending []pendingWatermark
	cleared int64

	// The last listing ended at endedAt, and took so long.
	endedAt time.Time
	took    time.Duration
}

type pendingWatermark struct {
	watermark int64
	barrier   int
}

func newDiscovery() *discovery {
	return &discovery{others: map[SplitID]bool{}, cleared: NoWatermark, covered: NoWatermark}
}

// listed takes in a listing that has ended.
func (d *discovery) listed(from outset, found Listing, now time.Time) {
	d.on = d.on || found.Again
	if !d.on {
		return
	}
	switch {
	case !d.showsNew(found.Others):
	case from.opening:
		d.foundBy = 1 // Every subtask lists before the attempt's first barrier.
	default:
		d.foundBy = d.barriers + 2 // The next barrier may have begun already, but not the one after it.
	}
	d.others, d.listedAfter, d.endedAt, d.took = found.Others, from.barriers, now, now.Sub(from.at)
	d.covered = from.watermark
	if !found.Again {
		d.covered = EndOfTime
	}
	if last := len(d.pending) - 1; last >= 0 && d.pending[last].barrier == d.foundBy {
		d.pending = d.pending[:last]
	}
	d.pending = append(d.pending, pendingWatermark{d.covered, d.foundBy})
}

func (d *discovery) showsNew(others map[SplitID]bool) bool {
	for id := range others {
		if !d.others[id] {
			return true
		}
	}
	return false
}

// mustListToBeIdle reports whether rule 2 keeps the subtask from being idle.
func (d *discovery) mustListToBeIdle(p Progress) bool {
	return p.Activity == Idle && d.covered != EndOfTime && d.listedAfter < d.barriers
}

// limit returns how much of its splits' progress the subtask may pass on.
func (d *discovery) limit(p Progress) Progress {
	if d.mustListToBeIdle(p) {
		p.Activity = Active
	}
	p.Watermark = min(p.Watermark, d.cleared)
	return p
}

// wantsListing reports whether event time waits for a listing, and the source has rested for long enough.
func (d *discovery) wantsListing(p Progress, now time.Time) bool {
	switch rested := now.Sub(d.endedAt); {
	case d.mustListToBeIdle(p):
		return true
	case p.Watermark <= d.covered:
		return false
	case p.Watermark-leap > d.covered:
		return rested >= max(briefPause, d.took)
	default:
		return rested >= max(listingPause, 10*d.took)
	}
}

// discovering reports whether the watermark depends on listings.
func (s *Source) discovering() bool { return s.discovery != nil && s.discovery.on }

// BeginBarrier notes that a periodic barrier has reached the subtask, and is about to pass.
func (s *Source) BeginBarrier() {
	if s.discovery != nil {
		s.discovery.barriers++
	}
}

// BarrierWantsListing reports whether a barrier should wait for a listing. If the
// barrier passes without one, the subtask stops being idle until it has listed.
func (s *Source) BarrierWantsListing() bool {
	return s.discovering() && s.discovery.mustListToBeIdle(s.progressOfSplits())
}

// ClearWatermarks lets the watermarks go whose barrier has passed. It must not be called while a barrier is about to pass.
func (s *Source) ClearWatermarks() {
	d := s.discovery
	for d != nil && len(d.pending) > 0 && d.pending[0].barrier <= d.barriers {
		d.cleared, d.pending = max(d.cleared, d.pending[0].watermark), d.pending[1:]
	}
}

// WantsBarrier reports whether a watermark waits for a checkpoint, so that the subtask should ask for one.
// It never asks for the attempt's first, since that checkpoint ends the trial of an upgrade.
func (s *Source) WantsBarrier() bool {
	return s.discovering() && 0 < s.discovery.barriers && s.discovery.barriers < s.discovery.foundBy
}
