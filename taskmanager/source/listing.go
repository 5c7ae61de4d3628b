package source

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/task"
)

// barrierPatience is how long a barrier waits for a listing. A listing that takes longer holds event time back meanwhile.
const barrierPatience = 500 * time.Millisecond

// Listing is one look at a source's input. stream.Listing explains its fields and methods.
type Listing[P any] struct {
	First           bool
	Known, Restored []Split[P]

	owns  func(eventtime.SplitID) bool
	found eventtime.Listing
	// positions has the starting position of each split in found.Own.
	positions []P
}

// Add adds a split, if it is this subtask's.
func (l *Listing[P]) Add(split Split[P]) {
	if l.Owns(split.Name, split.Index) {
		id := eventtime.SplitID{Name: split.Name, Index: split.Index}
		l.found.Own = append(l.found.Own, eventtime.Listed{ID: id, Endless: split.Endless, Reopenable: split.Reopenable})
		l.positions = append(l.positions, split.Position)
	}
}

// Owns reports whether a split is this subtask's.
func (l *Listing[P]) Owns(name string, index int) bool {
	id := eventtime.SplitID{Name: name, Index: index}
	own := l.owns(id)
	if !own && l.found.Others != nil {
		l.found.Others[id] = true
	}
	return own
}

// Forget drops a known split that is not being read.
func (l *Listing[P]) Forget(name string, index int) {
	l.found.Forgotten = append(l.found.Forgotten, eventtime.SplitID{Name: name, Index: index})
}

// Again asks for another listing after d.
func (l *Listing[P]) Again(d time.Duration) { l.found.Again, l.found.After = true, d }

// lister is the driver's side of listing.
type lister[P any] struct {
	// restored holds the splits of all subtasks as the snapshot saved them, until the first listing takes them.
	restored []Split[P]
	// result is where a listing in the background leaves its result for the loop.
	result atomic.Pointer[Listing[P]]
}

// Open implements [task.Source]. A source that goes on within its run has its positions already, so it lists
// in the background. While its service is away, the job can then still commit, checkpoint and be stopped.
func (d *driver[T, P]) Open() error {
	if d.restored && d.op.Origin.SameRun {
		d.listInBackground(time.Now())
		if d.op.Place.OnTrial {
			return d.verify()
		}
		return nil
	}
	listing, err := d.list(d.op.Context(), d.beginListing(time.Now(), true))
	if err != nil {
		return err
	}
	d.endListing(listing)
	return d.verify()
}

// verify asks the reader whether it can read each split from its position.
func (d *driver[T, P]) verify() error {
	if d.Reader.Verify == nil {
		return nil
	}
	for _, split := range d.known() {
		err := d.op.Retry(d.op.Context(), "open", func(ctx context.Context) error { return d.Reader.Verify(ctx, split) })
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadyFor implements [task.Source].
func (d *driver[T, P]) ReadyFor(barrier *weirpb.Barrier, waited time.Duration) bool {
	if barrier.Checkpoint != d.lastBarrier {
		d.lastBarrier = barrier.Checkpoint
		if barrier.Kind == weirpb.Barrier_PERIODIC {
			d.rules.BeginBarrier()
		}
		d.askForBarrier()
	}
	ready := func() bool {
		if barrier.Kind == weirpb.Barrier_SETTLED && !d.rules.Listed() {
			return false
		}
		return !d.rules.BarrierWantsListing() || waited >= barrierPatience
	}
	if !ready() {
		d.keepListing(time.Now())
	}
	return ready()
}

// keepListing takes the result of the last listing, and starts the next when it is due.
func (d *driver[T, P]) keepListing(now time.Time) {
	if listing := d.lister.result.Load(); listing != nil {
		d.lister.result.Store(nil)
		d.endListing(listing)
	}
	if d.rules.ListingDue(now) {
		d.listInBackground(now)
	}
}

func (d *driver[T, P]) listInBackground(now time.Time) {
	blank := d.beginListing(now, false)
	d.op.Go(func(ctx context.Context) error {
		listing, err := d.list(ctx, blank)
		if err == nil {
			d.lister.result.Store(listing)
			d.op.Mailbox.Wake()
		}
		return err
	})
}

// beginListing returns a listing to which nothing is added yet. opening says that the task waits for it before it runs.
func (d *driver[T, P]) beginListing(now time.Time, opening bool) Listing[P] {
	d.rules.BeginListing(now, d.op.Clock.Wall, opening)
	blank := Listing[P]{First: opening && !d.restored, Known: d.known(), Restored: d.lister.restored, owns: d.owns}
	d.lister.restored = nil
	return blank
}

// list has the reader fill in a copy of a blank listing, as often as it takes. It may run off the loop.
func (d *driver[T, P]) list(ctx context.Context, blank Listing[P]) (*Listing[P], error) {
	var listing *Listing[P]
	err := d.op.Retry(ctx, "list splits", func(ctx context.Context) error {
		listing = new(blank)
		if d.rules.WatchesOthers() {
			listing.found.Others = map[eventtime.SplitID]bool{}
		}
		return d.Reader.List(ctx, listing)
	})
	for _, own := range listing.found.Own {
		if own.ID.Index < 0 || own.ID.Index > math.MaxInt32 {
			return nil, task.Fatal(fmt.Errorf("split %q has the index %d, which is negative or too large", own.ID.Name, own.ID.Index))
		}
	}
	return listing, err
}

// endListing gives a listing to the rules, and makes the driver's splits match theirs.
func (d *driver[T, P]) endListing(listing *Listing[P]) {
	d.rules.EndListing(listing.found, time.Now())
	for _, id := range listing.found.Forgotten {
		if sp := d.splits[id]; sp != nil && sp.Split != d.rules.Split(id) {
			delete(d.splits, id)
		}
	}
	for i, own := range listing.found.Own {
		if d.splits[own.ID] == nil {
			d.splits[own.ID] = &split[T, P]{Split: d.rules.Split(own.ID), position: listing.positions[i]}
		}
	}
	d.askForBarrier()
}

func (d *driver[T, P]) askForBarrier() {
	if d.rules.WantsBarrier() {
		d.op.AskForCheckpoint()
	}
}

// known returns the subtask's splits, at their present positions.
func (d *driver[T, P]) known() []Split[P] {
	known := make([]Split[P], 0, len(d.splits))
	for _, sp := range d.splits {
		known = append(known, sp.at(sp.position))
	}
	return known
}
