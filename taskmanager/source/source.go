// Package source drives the reader of a job's source, at the head of a task.
//
// It is the driver of an [eventtime.Source], which makes every decision: when to list the splits, which
// to open, and how far event time has come. This package has the goroutines, the records and the positions.
//
// Each open split has a goroutine that runs the connector's reader. The reader offers a run of records,
// and waits while the task's loop emits them. So positions change only on the loop, where a checkpoint
// reads them, and a reader that blocks never holds up a barrier.
package source

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// Split has the fields of stream.Split, which explains them.
type Split[P any] struct {
	Name                          string
	Index                         int
	Position                      P
	Endless, Reopenable, Finished bool
}

// Reader is what a connector provides. stream.Reader and its optional interfaces explain each field.
type Reader[T, P any] struct {
	List func(context.Context, *Listing[P]) error
	Read func(context.Context, Split[P], *Output[T, P]) error
	// Locate, Verify and Checkpointed may be nil.
	Verify                func(context.Context, Split[P]) error
	Locate                func(Split[P]) string
	Checkpointed          func([]Split[P])
	Series, Solo, Elastic bool
}

// Config describes one subtask of a source of records T, whose positions are of type P.
type Config[T, P any] struct {
	Reader Reader[T, P]
	// Positions says how checkpoints store the positions.
	Positions state.Spec[P]
	// Time is nil unless the records have event time. Stamps is then where their timestamps arrive.
	Time   *eventtime.Settings
	Stamps *Stamps

	Emit func(T)
	// Reject gives up a record. It returns an error if that must fail the job.
	Reject func(position, reason string, data []byte) error
}

// driver implements [task.Source].
type driver[T, P any] struct {
	Config[T, P]
	op    *task.Operator
	rules *eventtime.Source
	// alone says that one subtask reads all the splits.
	alone bool

	splits map[eventtime.SplitID]*split[T, P]
	// A split whose reader has made an offer goes to offers. The loop moves it to ready, until it has dealt with the offer.
	offers offers[T, P]
	ready  []*split[T, P]
	// current is the split whose records are being emitted, or nil.
	current *split[T, P]

	lister lister[P]
	// restored says that the snapshot had this source. hadEnded says that all its
	// subtasks had ended there, and that this one has emitted no record since.
	restored, hadEnded bool
	// lastBarrier is the latest checkpoint whose barrier has reached the source.
	lastBarrier uint64
}

// split is what the driver adds to an [eventtime.Split].
type split[T, P any] struct {
	*eventtime.Split
	position P

	// The reader posts an offer and waits for a signal on taken. While it waits, it must not touch the split.
	offer offer[T, P]
	taken chan struct{}
	// parking tells the reader to return, so that the split can wait for its turn.
	parking bool
}

func (sp *split[T, P]) at(position P) Split[P] {
	return Split[P]{sp.ID.Name, sp.ID.Index, position, sp.Endless, sp.Reopenable, sp.Finished}
}

// Declare makes an operator the source that config describes.
func Declare[T, P any](op *task.Operator, config Config[T, P]) {
	series := config.Time != nil && config.Reader.Series
	d := &driver[T, P]{
		Config: config, op: op, rules: eventtime.NewSource(config.Time, series),
		alone: series || config.Reader.Solo, splits: map[eventtime.SplitID]*split[T, P]{},
	}
	op.Parts.Source, op.Parts.Lanes, op.Parts.Where = d, d, d.where
	d.declarePositions()
	op.Hooks.Tick = append(op.Hooks.Tick, d.countSplits)
	if config.Time != nil {
		// The hooks of a source run before any step of its chain can emit.
		op.Hooks.Open = append(op.Hooks.Open, func(context.Context) error {
			d.watchStamps()
			return nil
		})
		op.Hooks.Tick = append(op.Hooks.Tick, d.tick)
	}
}

// Progress implements [task.Source].
func (d *driver[T, P]) Progress() eventtime.Progress { return d.rules.Progress() }

// Step implements [task.Source].
func (d *driver[T, P]) Step(now time.Time) bool {
	d.keepListing(now)
	d.rules.ClearWatermarks()
	for next := d.rules.OpenNext(now); next != nil; next = d.rules.OpenNext(now) {
		d.startReader(d.splits[next.ID])
	}
	d.collectOffers()

	pace := d.rules.Pace(now)
	i := slices.IndexFunc(d.ready, func(sp *split[T, P]) bool { return sp.offer.change != nil || d.rules.MayGoOn(sp.Split, pace) })
	if i < 0 {
		return false
	}
	if sp := d.ready[i]; d.serve(sp, now) {
		d.ready = slices.Delete(d.ready, i, i+1)
		d.rules.Taken(sp.Split)
		sp.offer = offer[T, P]{}
		sp.taken <- struct{}{}
	}
	return true
}

func (d *driver[T, P]) collectOffers() {
	known := len(d.ready)
	d.ready = d.offers.moveTo(d.ready)
	for _, sp := range d.ready[known:] {
		d.rules.Offered(sp.Split, sp.offer.change == nil)
	}
}

// serve works on a split's offer, and reports whether it is done with it.
func (d *driver[T, P]) serve(sp *split[T, P], now time.Time) (done bool) {
	o := &sp.offer
	switch {
	case o.change != nil:
		o.change()
		return true
	case d.rules.OnFirstLook(sp.Split):
		// The runs double in length, in case many records have no timestamp that counts.
		d.emitRun(sp, min(2*o.next+1, len(o.records)), now)
		sp.parking = d.rules.MustPark(sp.Split)
	default:
		d.emitRun(sp, len(o.records), now)
	}
	return sp.parking || o.next == len(o.records)
}

// emitRun emits the offered records before end, until the task is interrupted.
func (d *driver[T, P]) emitRun(sp *split[T, P], end int, now time.Time) {
	o, emit, mailbox := &sp.offer, d.Emit, d.op.Mailbox
	first := o.next
	d.current, d.hadEnded = sp, false
	d.op.ReadWallClock()
	d.Stamps.run.Begin(sp.Split)
	for o.next < end {
		emit(o.records[o.next])
		o.next++
		if mailbox.Interrupted() {
			break
		}
	}
	d.current, sp.position = nil, o.after(o.next-1)
	d.rules.EndRun(sp.Split, &d.Stamps.run, now)
	d.op.CountIn(o.next - first)
}

// startReader gives a split that has been opened its goroutine.
func (d *driver[T, P]) startReader(sp *split[T, P]) {
	sp.taken = make(chan struct{}, 1)
	out := &Output[T, P]{d, sp}
	d.op.Go(func(ctx context.Context) error {
		err := d.op.RetryCall(ctx, retry.Read(describe(sp.ID)), func(ctx context.Context) error {
			if err := d.Reader.Read(ctx, sp.at(sp.position), out); !sp.parking {
				return err
			}
			return nil
		})
		if err != nil || ctx.Err() != nil {
			return err
		}
		parked := sp.parking
		sp.parking = false
		// The loop may open the split again once it has closed it, so this goroutine must not wait for the answer.
		out.post(offer[T, P]{change: func() { d.rules.Closed(sp.Split, parked) }})
		return nil
	})
}

func (d *driver[T, P]) where() string {
	if d.current == nil {
		return ""
	}
	return "at " + d.locate()
}

// locate returns the position of the record that the source is emitting. It is the same on every attempt.
func (d *driver[T, P]) locate() string {
	sp := d.current
	if sp == nil {
		return "a hook before WithEventTime"
	}
	after := sp.offer.after(sp.offer.next)
	if d.Reader.Locate != nil {
		return d.Reader.Locate(sp.at(after))
	}
	return fmt.Sprintf("split %s before position %+v", describe(sp.ID), after)
}

func describe(id eventtime.SplitID) string { return task.ValidText(id.String()) }
