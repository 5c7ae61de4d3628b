package task

import (
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

const (
	// maxBatchAge is how long a record waits for its batch to fill while the task is busy.
	maxBatchAge = 5 * time.Millisecond
	// sourceLinger is the same for a source that has nothing to read. A source is
	// idle after each handful of records, where other tasks get whole batches.
	sourceLinger = time.Millisecond
	// watermarkInterval spaces out the batches that carry only a watermark.
	watermarkInterval = 20 * time.Millisecond
)

// outputs are the sending ends of the task's channels.
type outputs struct {
	byEdge map[int][]*network.Outlet
	all    []*network.Outlet
	// short holds the outlets that ran out of credit, and may have got more since.
	short []*network.Outlet

	flushed, told time.Time
}

// AddOutlet returns a new outlet for an edge. An edge's outlets are added in
// the order of the subtasks that they lead to, before the task is set up.
func (t *Task) AddOutlet(edge int) *network.Outlet {
	outlet := network.NewOutlet(t.Wake)
	t.outputs.byEdge[edge] = append(t.outputs.byEdge[edge], outlet)
	t.outputs.all = append(t.outputs.all, outlet)
	return outlet
}

// Outlets returns the outlets of an edge.
func (t *Task) Outlets(edge int) []*network.Outlet { return t.outputs.byEdge[edge] }

// spent reports whether any channel is out of credit.
func (o *outputs) spent() bool {
	o.short = slices.DeleteFunc(o.short, func(outlet *network.Outlet) bool { return !outlet.Spent() })
	return len(o.short) > 0
}

// Send sends an outlet's full batch. If that uses up its credit, the task stops
// after the current record, or at once if the record has already made too many.
func (t *Task) Send(outlet *network.Outlet) {
	t.send(outlet, network.Batch{Progress: t.progress()})
	if outlet.Overdrawn() {
		t.WaitUntil(func() bool { return !outlet.Overdrawn() })
	}
}

func (t *Task) send(outlet *network.Outlet, batch network.Batch) {
	t.time.wasIdle = t.time.wasIdle || batch.Progress.Activity == network.Idle
	t.meters.recordsOut.Add(uint64(outlet.Waiting()))
	if err := outlet.Send(batch); err != nil {
		t.fail(err)
	}
	if outlet.Spent() && !slices.Contains(t.outputs.short, outlet) {
		t.outputs.short = append(t.outputs.short, outlet)
		t.interrupted.Store(true)
	}
}

func (t *Task) sendBarrier(barrier *weirpb.Barrier) {
	progress := t.progress()
	for _, outlet := range t.outputs.all {
		t.send(outlet, network.Batch{Progress: progress, Barrier: barrier})
	}
}

// flush sends all waiting records. It tells the other channels of progress too,
// but unless that is urgent a watermark may have to wait: flush reports if so.
func (t *Task) flush(now time.Time, urgent bool) (untold bool) {
	progress := t.progress()
	urgent = urgent || now.Sub(t.outputs.told) >= watermarkInterval
	for _, outlet := range t.outputs.all {
		told := outlet.Told()
		switch {
		case outlet.Waiting() > 0:
		case told == progress:
			continue
		case urgent || told.Activity != progress.Activity || told.Loaded != progress.Loaded:
			t.outputs.told = now
		default:
			untold = true
			continue
		}
		t.send(outlet, network.Batch{Progress: progress})
	}
	t.outputs.flushed = now
	return untold
}

// flushIfDue keeps the batches of a busy task from growing old.
func (t *Task) flushIfDue() {
	if len(t.outputs.all) == 0 {
		return
	}
	now := time.Now()
	if now.Sub(t.outputs.flushed) >= maxBatchAge {
		t.flush(now, false)
	}
	t.setAlarm(now, maxBatchAge)
}

// flushWhenIdle flushes a task that has no input, and returns how soon it must do so again.
func (t *Task) flushWhenIdle(now time.Time) time.Duration {
	if age := now.Sub(t.outputs.flushed); t.source != nil && age < sourceLinger {
		return sourceLinger - age
	}
	if t.flush(now, false) {
		return watermarkInterval
	}
	return TickInterval
}
