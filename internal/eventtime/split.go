package eventtime

import (
	"fmt"
	"time"
)

// SplitID names a split for ever.
type SplitID struct {
	Name  string
	Index int
}

func (id SplitID) String() string { return fmt.Sprintf("%s#%d", id.Name, id.Index) }

// Listed is a split as a listing describes it.
type Listed struct {
	ID SplitID
	// Endless says that the split's reader may wait for new data, so the split does not take turns.
	Endless bool
	// Reopenable says that it costs little to close the split and to open it again.
	Reopenable bool
}

// Split is a part of a source's input that is read in order. Only its [Source] changes it.
//
// A split starts out waiting for its turn. It is then open, perhaps parked and open again (see turns.go), and at last finished.
type Split struct {
	Listed
	// Latest is the split's latest timestamp that counts toward the watermark, or NoWatermark.
	Latest int64
	// Finished says that the split was read to its end.
	Finished bool

	advancedAt time.Time // when Latest last moved
	// offering says that the split's reader waits for the task to take something from it.
	offering bool
	// caughtUp says that the reader has found nothing more for now, and quiet how long ago that was.
	caughtUp bool
	quiet    time.Duration
	// loading says that the first listing had the split, and that it has not caught up or finished since.
	loading bool
}

func (sp *Split) reach(latest int64, now time.Time) {
	if latest > sp.Latest {
		sp.Latest, sp.advancedAt = latest, now
	}
}

// looking reports whether the split has caught up and its reader looks for more. A reader that waits for the task cannot look.
func (sp *Split) looking() bool { return sp.caughtUp && !sp.offering }
