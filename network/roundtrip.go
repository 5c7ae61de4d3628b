package network

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	probeInterval = time.Second
	// A longer round trip than this is more likely a stalled process than a distance.
	longestRoundTrip = 500 * time.Millisecond
)

// roundTrip measures a link. Now and then a grant carries a probe, which the sender answers at once with an echo.
//
// Only the shortest time counts. A longer one includes a queue, which more credit would only make longer.
type roundTrip struct {
	shortest atomic.Int64

	mu      sync.Mutex
	probed  time.Time
	waiting bool
}

// get returns the round trip, or zero if none is known yet. A nil roundTrip is that of a channel within a worker.
func (r *roundTrip) get() time.Duration {
	if r == nil {
		return 0
	}
	return time.Duration(r.shortest.Load())
}

// probe reports whether the grant that is about to be sent must carry a probe.
func (r *roundTrip) probe(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting || now.Sub(r.probed) < probeInterval {
		return false
	}
	r.probed, r.waiting = now, true
	return true
}

// echo notes the answer to the last probe.
func (r *roundTrip) echo(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	took := now.Sub(r.probed)
	if known := r.get(); took <= longestRoundTrip && (known == 0 || took < known) {
		r.shortest.Store(int64(took))
	}
	r.waiting = false
}
