package task

import (
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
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

// outputs is the sending side of a task. It decides when a batch leaves, and which progress the batch carries.
type outputs struct {
	byEdge map[int][]*network.Outlet
	all    []*network.Outlet
	// short holds the outlets that ran out of credit, and may have got more since.
	short []*network.Outlet
	// backlogs are the records that the chain has taken in, and whose results have not reached an outlet.
	backlogs backlogs
	// holders release the records that senders keep back, and heldAt is the progress until then: see [Operator.Hold].
	holders []func()
	heldAt  eventtime.Progress
	// flushedAt is when all waiting records were last sent, and toldAt when a batch last left only for its progress.
	flushedAt, toldAt time.Time

	mailbox    *Mailbox
	time       *eventtime.Tracker
	meters     *meters
	supervisor *supervisor
}

func newOutputs(mailbox *Mailbox, time *eventtime.Tracker, meters *meters, supervisor *supervisor) *outputs {
	return &outputs{byEdge: map[int][]*network.Outlet{}, mailbox: mailbox, time: time, meters: meters, supervisor: supervisor}
}

func (out *outputs) add(edge int) *network.Outlet {
	outlet := network.NewOutlet(out.mailbox.Wake)
	out.byEdge[edge] = append(out.byEdge[edge], outlet)
	out.all = append(out.all, outlet)
	return outlet
}

// progress returns what the task can promise of its output.
func (out *outputs) progress() eventtime.Progress {
	p := out.backlogs.limit(out.time.Progress())
	if len(out.holders) > 0 {
		p = p.Behind(out.heldAt)
	}
	return out.time.Promise(p)
}

// outOfCredit reports whether any channel has used up its credit.
func (out *outputs) outOfCredit() bool {
	out.short = slices.DeleteFunc(out.short, func(outlet *network.Outlet) bool { return !outlet.Spent() })
	return len(out.short) > 0
}

// sendFull sends an outlet's full batch. If that uses up its credit, the task stops after
// the current record. It stops at once if that one record has already made too much output.
func (out *outputs) sendFull(outlet *network.Outlet) {
	out.send(outlet, network.Batch{Progress: out.progress()})
	if outlet.Overdrawn() {
		out.waitUntil(func() bool { return !outlet.Overdrawn() })
	}
}

func (out *outputs) send(outlet *network.Outlet, batch network.Batch) {
	out.time.Told(batch.Progress)
	out.meters.recordsOut.Add(uint64(outlet.Waiting()))
	out.supervisor.check(outlet.Send(batch))
	if outlet.Spent() && !slices.Contains(out.short, outlet) {
		out.short = append(out.short, outlet)
		out.mailbox.interrupted.Store(true)
	}
}

// sendBarrier sends a barrier down every channel, after the records that wait there.
func (out *outputs) sendBarrier(barrier *weirpb.Barrier) {
	out.releaseHeld()
	progress := out.progress()
	for _, outlet := range out.all {
		out.send(outlet, network.Batch{Progress: progress, Barrier: barrier})
	}
}

// flush sends all waiting records, and tells the other channels of the task's progress. Unless
// that is urgent, a watermark alone is sent only so often. flush reports whether one was left unsent.
func (out *outputs) flush(now time.Time, urgent bool) (unsent bool) {
	out.releaseHeld()
	progress := out.progress()
	urgent = urgent || now.Sub(out.toldAt) >= watermarkInterval
	for _, outlet := range out.all {
		told := outlet.Told()
		switch {
		case outlet.Waiting() > 0:
		case told == progress:
			continue
		case urgent || told.Activity != progress.Activity || told.Loaded != progress.Loaded:
			out.toldAt = now
		default:
			unsent = true
			continue
		}
		out.send(outlet, network.Batch{Progress: progress})
	}
	out.flushedAt = now
	return unsent
}

// flushIfDue keeps the batches of a busy task from growing old.
func (out *outputs) flushIfDue() {
	if len(out.all) == 0 {
		return
	}
	now := time.Now()
	if now.Sub(out.flushedAt) >= maxBatchAge {
		out.flush(now, false)
	}
	out.mailbox.setAlarm(now, maxBatchAge)
}

// flushWhenIdle flushes a task that has no input, and returns how soon it must be called again.
func (out *outputs) flushWhenIdle(now time.Time, isSource bool) time.Duration {
	if age := now.Sub(out.flushedAt); isSource && age < sourceLinger {
		return sourceLinger - age
	}
	if out.flush(now, false) {
		return watermarkInterval
	}
	return eventtime.TickInterval
}

// waitUntil blocks the task in the middle of a turn until done reports true. Whatever changes the answer must wake the task.
func (out *outputs) waitUntil(done func() bool) {
	out.supervisor.exitIfStopping()
	if done() {
		return
	}
	start := time.Now()
	out.flush(start, true)
	for !done() {
		out.mailbox.wait()
		out.supervisor.exitIfStopping()
		now := time.Now()
		out.meters.backpressured.Add(int64(now.Sub(start)))
		start = now
	}
	out.mailbox.Interrupt() // A wake-up that was meant for the loop may have been used up here.
}
