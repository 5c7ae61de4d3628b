package network

import (
	"math"
	"time"
)

// NoWatermark is the watermark of a stream that has promised nothing yet.
const NoWatermark = math.MinInt64

// Activity says whether a stream holds event time back.
type Activity uint8

// The activities, from the one that holds the most to the one that holds the least.
const (
	Active  Activity = iota
	Idle             // quiet for now, so time goes on without it
	Closing          // its input has ended, and only records with no time of their own may follow
	Ended            // no record will follow
)

// Progress is how far a stream has come.
type Progress struct {
	// Watermark promises that no later record has an earlier timestamp.
	Watermark int64
	Activity  Activity
	// Loaded says that all that the sources held at the start has passed.
	Loaded bool
}

// Start is the progress of a stream before its first batch.
func Start() Progress { return Progress{Watermark: NoWatermark} }

// Nothing is the progress of no stream at all. Merging it changes nothing.
func Nothing() Progress { return Progress{Watermark: NoWatermark, Activity: Ended, Loaded: true} }

// Merge returns the progress of two streams together. The slowest active one
// sets the time. With none active, time stands at the furthest that any came.
func (p Progress) Merge(q Progress) Progress {
	merged := Progress{Activity: min(p.Activity, q.Activity), Loaded: p.Loaded && q.Loaded}
	switch {
	case p.Activity == Active && q.Activity == Active:
		merged.Watermark = min(p.Watermark, q.Watermark)
	case p.Activity == Active:
		merged.Watermark = p.Watermark
	case q.Activity == Active:
		merged.Watermark = q.Watermark
	default:
		merged.Watermark = max(p.Watermark, q.Watermark)
	}
	return merged
}

const (
	// maxLead is how far in event time one input may run ahead of another.
	maxLead = int64(10 * time.Second / time.Microsecond)
	// patience is how long the others wait for an input that has stopped advancing.
	patience = time.Second
	// present is how close to the wall clock an input must be to count as live.
	present = 10 * time.Minute
)

// Live reports whether an input is in the present, and so is never paced. It
// can only run ahead as fast as things happen, and pausing it would add latency.
func Live(watermark int64, now time.Time) bool {
	return now.Add(-present).UnixMicro() <= watermark && watermark <= now.Add(present).UnixMicro()
}

// Pace keeps the inputs of a subtask together in event time, so that one that
// runs ahead does not fill windows that cannot fire yet. Show it every input,
// then ask which may go on. The slowest always may.
type Pace struct {
	slowest int64
	seen    bool
}

// Show tells the pace about an input that last advanced the given time ago, and
// whether it has records waiting. One that is stuck holds nobody back.
func (p *Pace) Show(input Progress, waiting bool, sinceAdvance time.Duration) {
	if input.Activity != Active || (!waiting && sinceAdvance > patience) {
		return
	}
	if !p.seen || input.Watermark < p.slowest {
		p.slowest, p.seen = input.Watermark, true
	}
}

// Allows reports whether an input at this watermark may go on.
func (p *Pace) Allows(watermark int64) bool {
	return !p.seen || watermark <= min(p.slowest, math.MaxInt64-maxLead)+maxLead
}
