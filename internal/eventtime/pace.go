package eventtime

import "time"

const (
	// maxLead is how far in event time one input may run ahead of another.
	maxLead = int64(10 * time.Second / time.Microsecond)
	// stuckAfter is how long the other inputs wait for one that has stopped advancing.
	stuckAfter = time.Second
	// present is how close to the wall clock an input must be to count as live.
	present = 10 * time.Minute
)

// Pace keeps the inputs of a subtask together in event time, so that an input which
// runs ahead does not fill windows that cannot fire yet. The slowest input may always go on.
// The zero value lets every input go on.
type Pace struct {
	now     time.Time
	slowest int64
	// waits says that there is an input to wait for, whose watermark is slowest.
	waits bool
}

// include counts one input, unless it is idle or stuck. An input that has records waiting is never stuck.
func (p *Pace) include(input Progress, hasRecords bool, advancedAt time.Time) {
	if input.Activity != Active || !hasRecords && p.now.Sub(advancedAt) > stuckAfter {
		return
	}
	if !p.waits || input.Watermark < p.slowest {
		p.slowest, p.waits = input.Watermark, true
	}
}

// allows reports whether an input at this watermark may go on.
func (p Pace) allows(watermark int64) bool {
	if !p.waits || watermark <= min(p.slowest, EndOfTime-maxLead)+maxLead {
		return true
	}
	// A live input runs ahead only as fast as things happen, and pausing it would add latency.
	return p.now.Add(-present).UnixMicro() <= watermark && watermark <= p.now.Add(present).UnixMicro()
}
