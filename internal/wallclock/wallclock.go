// Package wallclock tells the time in spite of a host whose clock jumps.
//
// An entry that has expired and a timer that has fired cannot be brought back, so one wrong reading of the time
// would lose state. When the host's clock jumps, a [Clock] goes on counting from before the jump. It follows
// the host only once the jump has lasted.
package wallclock

import (
	"sync"
	"time"
)

const (
	// MaxSkew is how far apart the clocks of two hosts may be.
	MaxSkew = time.Minute
	// slack is the largest jump that a clock follows at once.
	slack = time.Second
	// patience is how long a larger jump must last.
	patience = 30 * time.Second
)

// Host reads the host's clock. A test replaces it, since it cannot set the real one.
var Host = time.Now

// Clock is safe for concurrent use.
type Clock struct {
	follow func(jump time.Duration) bool

	mu sync.Mutex
	// trusted is what the host's clock read at the moment trustedAt.
	trusted, trustedAt time.Time
	// doubtedSince is when the host's clock jumped, or zero.
	doubtedSince time.Time
}

// New returns a clock that starts at the host's time. When a jump has lasted,
// the clock asks follow whether to go along with it.
func New(follow func(jump time.Duration) bool) *Clock {
	return &Clock{follow: follow, trusted: Host(), trustedAt: time.Now()}
}

// Always follows every jump that has lasted.
func Always(time.Duration) bool { return true }

// Now returns the time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Only the differences between readings of time.Now count here, and no jump affects those.
	host, moment := Host(), time.Now()
	counted := c.trusted.Add(moment.Sub(c.trustedAt))
	jump := host.Round(0).Sub(counted.Round(0))
	switch {
	case jump.Abs() <= slack:
		c.doubtedSince = time.Time{}
		return host
	case c.doubtedSince.IsZero():
		c.doubtedSince = moment
	case moment.Sub(c.doubtedSince) >= patience && c.follow(jump):
		c.trusted, c.trustedAt, c.doubtedSince = host, moment, time.Time{}
		return host
	}
	return counted
}
