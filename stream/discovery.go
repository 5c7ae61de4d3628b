package stream

import (
	"math"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

const (
	// listingPause spaces out the listings that a moving watermark asks for.
	listingPause = 200 * time.Millisecond
	// A watermark that has leapt, as in a replay, waits only for briefPause, so
	// that the subtasks stay close enough in event time to be read side by side.
	leap       = int64(10 * time.Second / time.Microsecond)
	briefPause = 10 * time.Millisecond
	// maxWatermark is what a source's last listing clears.
	maxWatermark = math.MaxInt64
)

// discovery keeps the watermark of a source that can gain splits from passing the
// records of one that is not found yet. It only computes. Three rules do that:
//
//  1. A subtask passes a watermark on only after a listing that began when it had
//     come that far. So it has found its own splits, and they hold it back.
//  2. A subtask is idle only if it has listed since the last periodic barrier.
//  3. If a listing shows a new split of another subtask, which may be idle, its watermark
//     also waits for a barrier that began later. By rule 2, the owner has found the split then.
type discovery struct {
	// on is set once a listing has asked for another.
	on bool
	// barriers counts the periodic barriers that have passed, and listedAfter those before the last listing.
	barriers, listedAfter int
	// others holds the splits of the other subtasks, which all have found theirs by barrier foundBy.
	others  map[splitID]bool
	foundBy int

	// cleared may be passed on. The watermarks in held have had their listing, the last of which is listed.
	cleared, listed int64
	held            []heldWatermark

	ended time.Time // when the last listing did
	took  time.Duration
}

type heldWatermark struct {
	watermark int64
	barrier   int
}

// outset is how things stood when a listing began.
type outset struct {
	at        time.Time
	wall      int64
	watermark int64
	barriers  int
	// opening says that the attempt's first checkpoint waits for the listing.
	opening bool
}

func newDiscovery() *discovery {
	return &discovery{others: map[splitID]bool{}, cleared: network.NoWatermark, listed: network.NoWatermark}
}

// note takes in a listing that has ended.
func (d *discovery) note(from outset, others map[splitID]bool, again bool, now time.Time) {
	if d.on = d.on || again; !d.on {
		return
	}
	for id := range others {
		if d.others[id] {
			continue
		}
		// The next barrier may have begun already, but not the one after it.
		if d.foundBy = d.barriers + 2; from.opening {
			d.foundBy = 1
		}
		break
	}
	d.others, d.listedAfter, d.ended, d.took = others, from.barriers, now, now.Sub(from.at)
	if d.listed = from.watermark; !again {
		d.listed = maxWatermark
	}
	if last := len(d.held) - 1; last >= 0 && d.held[last].barrier == d.foundBy {
		d.held = d.held[:last]
	}
	d.held = append(d.held, heldWatermark{d.listed, d.foundBy})
}

// release clears the watermarks whose barrier has passed. One that the task has only met has not.
func (d *discovery) release() {
	for len(d.held) > 0 && d.held[0].barrier <= d.barriers {
		d.cleared, d.held = max(d.cleared, d.held[0].watermark), d.held[1:]
	}
}

// inDoubt reports whether rule 2 keeps a subtask from being idle.
func (d *discovery) inDoubt(p network.Progress) bool {
	return p.Activity == network.Idle && d.listed != maxWatermark && d.listedAfter < d.barriers
}

// limit returns how much of its splits' progress the subtask may pass on.
func (d *discovery) limit(p network.Progress) network.Progress {
	if d.inDoubt(p) {
		p.Activity = network.Active
	}
	p.Watermark = min(p.Watermark, d.cleared)
	return p
}

// wantsListing reports whether event time waits for a listing, and the source has had its rest.
func (d *discovery) wantsListing(p network.Progress, now time.Time) bool {
	switch rested := now.Sub(d.ended); {
	case d.inDoubt(p):
		return true
	case p.Watermark <= d.listed:
		return false
	case p.Watermark-leap > d.listed:
		return rested >= max(briefPause, d.took)
	default:
		return rested >= max(listingPause, 10*d.took)
	}
}

// discovering reports whether the watermark depends on listings.
func (r *reading[T, P]) discovering() bool { return r.discovery != nil && r.discovery.on }

// hastenBarrier asks for a checkpoint if a watermark waits for one. It leaves
// the attempt's first alone, since that one ends the trial of an upgrade.
func (r *reading[T, P]) hastenBarrier() {
	if d := r.discovery; r.discovering() && 0 < d.barriers && d.barriers < d.foundBy {
		r.s.op.AskForCheckpoint()
	}
}

// Meet implements [task.Source].
func (r *reading[T, P]) Meet(barrier *weirpb.Barrier) {
	if r.discovery != nil && barrier.Kind == weirpb.Barrier_PERIODIC {
		r.discovery.barriers++
	}
	r.hastenBarrier()
}

// Sure implements [task.Source].
func (r *reading[T, P]) Sure() bool {
	if !r.discovering() {
		return true
	}
	r.relist(time.Now())
	return !r.discovery.inDoubt(r.progressOfSplits())
}
