package coordinator

import (
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Adopt returns a coordinator that goes on where the one of an earlier leader stopped. workers describes every
// worker of the attempt, in order. last is the run's latest recorded checkpoint, if any. It must be marked, and
// a.Restored must be its barrier.
//
// The earlier leader may have sent its last command to only some workers. So the new coordinator first repeats
// the latest complete checkpoint, the pause, and the trigger of a checkpoint in flight.
//
// Adopt fails unless the workers are where the record says. Each has had the trigger of the last checkpoint or of
// the next one, and none was told to commit a checkpoint that is not recorded.
func Adopt(a Attempt, last *weirpb.Completed, workers []*weirpb.Survivor, now time.Time) (*Coordinator, error) {
	c := New(a)
	c.repeatPause = true
	if id := a.Restored.GetCheckpoint(); id >= a.First {
		c.completed, c.nextID, c.halted = id, id+1, isLast(a.Restored.Kind)
		c.due = last.Triggered.AsTime().Add(a.Interval)
	}
	var inFlight *weirpb.Barrier
	for i, w := range workers {
		switch triggered := w.Trigger.GetCheckpoint(); {
		case w.Complete > c.completed:
			return nil, fmt.Errorf("a worker has heard that checkpoint %d is complete, which the job's record lacks", w.Complete)
		case triggered == c.nextID && !c.halted:
			inFlight = w.Trigger
		case triggered != c.completed:
			return nil, fmt.Errorf("a worker is at checkpoint %d, and the job's record at %d", triggered, c.completed)
		}
		c.workers[i] = Progress{Running: w.Running, Recovered: w.Committed != nil, Committed: w.GetCommitted(), Drained: w.Drained, StageFull: w.StageFull}
	}
	if inFlight == nil {
		return c, nil
	}
	// That barrier is as old as the outage, so it does not put off the next one.
	due := c.due
	c.followed = inFlight.Followed
	c.repeatTrigger = c.trigger(now, inFlight.Kind)
	c.due = due
	for _, w := range workers {
		for _, ack := range w.Acks {
			c.acknowledge(ack)
		}
	}
	return c, nil
}
