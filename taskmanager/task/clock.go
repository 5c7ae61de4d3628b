package task

import (
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
)

// clock keeps the times that operators and their state read.
type clock struct {
	state.Clock
	// time has the rules that move the watermark.
	time *eventtime.Tracker

	now              func() time.Time
	trustsTimestamps bool
}

func newClock(now func() time.Time, trustsTimestamps bool) *clock {
	c := &clock{time: eventtime.NewTracker(), now: now, trustsTimestamps: trustsTimestamps}
	c.Watermark, c.Record = eventtime.NoWatermark, eventtime.Earliest
	c.readWall()
	return c
}

// readWall must come after the task has found the work that it will do. The
// wall time that a record sees is then never from before the record was sent.
func (c *clock) readWall() { c.Wall = c.now().UnixMicro() }

// stampOwnOutput sets the timestamp of what is emitted next, for output that no record with a timestamp has caused.
func (c *clock) stampOwnOutput() { c.Record = c.time.OwnStamp() }
