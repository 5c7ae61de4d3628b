package task

import (
	"math"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

const (
	// overtakeAfter is how late a periodic barrier must be to overtake queued records.
	overtakeAfter = time.Second
	// listingPatience is how long a barrier waits for a source to look for splits. One
	// that takes longer holds event time back meanwhile.
	listingPatience = 500 * time.Millisecond
	// stopPatience is how long a stop waits for backlogs, whose service may be down.
	stopPatience = 3 * time.Second
)

// passBarrier takes a checkpoint if the task has come to a barrier, and reports whether it did.
func (t *Task) passBarrier(now time.Time) bool {
	awaited := t.awaited()
	if t.source != nil {
		if awaited != nil {
			if awaited.Kind == weirpb.Barrier_SETTLED {
				t.WaitUntil(t.source.Listed)
			}
			if t.source.Meet(awaited.Barrier); !t.source.Sure() {
				t.WaitUntil(func() bool { return t.source.Sure() || time.Since(now) >= listingPatience })
			}
			// A source with no split may not have had a turn to say so.
			t.inputs.alignStart, t.time.progress = now, t.endingAtFinal(t.source.Progress())
			t.cross(awaited.Barrier, nil)
		}
		return awaited != nil
	}

	if awaited != nil || t.held() {
		t.releaseEmpty(now)
	}
	barrier := t.inputs.aligned
	var overtaken []*network.Delivery
	if barrier == nil && awaited != nil && awaited.Kind == weirpb.Barrier_PERIODIC && now.Sub(awaited.at) >= overtakeAfter {
		if !t.Gate.Aligning() {
			t.inputs.alignStart = now
		}
		var err error
		if barrier, overtaken, err = t.Gate.Overtake(); err != nil {
			t.fail(err)
		}
	}
	if barrier == nil {
		return false
	}
	t.inputs.aligned = nil
	t.cross(barrier, overtaken)
	return true
}

// cross does what must come before a barrier of its kind, and takes the checkpoint.
func (t *Task) cross(barrier *weirpb.Barrier, overtaken []*network.Delivery) {
	t.refuseSecondEnd()
	if barrier.Kind != weirpb.Barrier_PERIODIC && t.mayEmit() {
		t.finishReplay()
		if barrier.Kind == weirpb.Barrier_SETTLED {
			t.settle(t.Clock.Wall)
		}
	}
	if barrier.Kind == weirpb.Barrier_FINAL {
		t.end()
	}
	t.checkpoint(barrier, overtaken)
	t.stopped = barrier.Kind == weirpb.Barrier_STOP || barrier.Kind == weirpb.Barrier_FINAL
}

// mayEmit is false while the task waits for a table. Then only its last barrier makes it emit.
func (t *Task) mayEmit() bool { return !t.held() && !t.inputs.waitsForLoad() }

// emptyBacklogsFor comes before each operator's checkpoint hooks, so that a sink
// prepares its commit with all that the operators before it have let go. Only the
// backlogs still ahead may emit, for the others would do so behind hooks that have run.
func (t *Task) emptyBacklogsFor(barrier *weirpb.Barrier, start time.Time, ahead backlogs) {
	switch kind := barrier.Kind; {
	case kind == weirpb.Barrier_FINAL, kind == weirpb.Barrier_SETTLED && t.mayEmit():
		t.empty(ahead)
	case t.OnTrial && t.mail.complete.Load() == 0 && t.mayEmit():
		// This checkpoint ends the trial. It could hold the calls, but a version whose calls hang must not pass.
		for ahead.waiting() {
			if t.await(ahead) {
				t.noteHeadway(barrier.Checkpoint)
			}
		}
	case kind != weirpb.Barrier_PERIODIC && t.mayEmit():
		// A stop waits a while for all calls, so that few are made twice.
		for ahead.pinned() || kind == weirpb.Barrier_STOP && ahead.waiting() && time.Since(start) < stopPatience {
			t.await(ahead)
		}
	}
}

// end runs time to its end, and then tells each operator that its input has ended.
func (t *Task) end() {
	t.finishReplay()
	t.time.parting = t.progress()
	t.time.final, t.time.target = true, EndOfTime
	t.settle(math.MaxInt64)
	t.Clock.Watermark = EndOfTime
	for _, o := range t.operators {
		for _, hook := range o.OnEnd {
			t.StampWithProgress()
			o.Call(hook)
			t.settle(math.MaxInt64)
		}
	}
}

// settle fires all timers that are due by the given wall time, and empties the backlogs.
func (t *Task) settle(wall int64) {
	t.finish(func() bool {
		fired := t.fireEventTimers() || t.fireWallTimers(wall)
		if fired {
			t.noteHeadway(t.lastBarrier + 1)
		}
		return fired
	})
	t.empty(t.backlogs)
}

// finishReplay handles all the records that were restored in flight.
func (t *Task) finishReplay() {
	t.finish(func() bool { return len(t.inputs.replay) > 0 && (t.fireEventTimers() || t.replay()) })
}

// finish repeats a step until it finds nothing to do.
func (t *Task) finish(step func() bool) {
	for t.attend(); step(); t.attend() {
		t.flushIfDue()
	}
}
