package stream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// splitsState is the name of every source's state.
const splitsState = "splits"

// listingState is when a source looks for splits.
type listingState struct {
	restored bool
	listed   bool
	again    bool
	due      time.Time
	// began is the wall time at which the last listing that has ended began.
	began    int64
	underWay bool
	results  inbox[func()]
}

// Open implements [task.Source]. A source that goes on within its run has its
// positions already, so it lists in the background: while its service is away
// the job can still commit, checkpoint and be stopped.
func (r *reading[T, P]) Open() error {
	if r.listing.restored && r.s.op.Restore.SameRun {
		r.listInBackground(r.applyFirst)
		return nil
	}
	from := outset{at: time.Now(), wall: r.s.op.Clock.Wall, watermark: network.NoWatermark, opening: true}
	listing, err := r.list(r.s.Context(), !r.listing.restored, r.known(), from)
	if err == nil {
		r.applyFirst(listing, time.Now())
	}
	return err
}

// Listed implements [task.Source].
func (r *reading[T, P]) Listed() bool {
	r.relist(time.Now())
	return r.listing.listed
}

func (r *reading[T, P]) applyFirst(listing *Listing[P], now time.Time) {
	// A restored split that is no longer listed is opened all the same, and at
	// once, so that the reader says what became of it.
	unlisted := maps.Clone(r.splits)
	for _, listed := range listing.added {
		id := splitID{listed.Name, listed.Index}
		if sp := unlisted[id]; sp != nil && !slices.Contains(listing.forgets, id) {
			sp.Endless, sp.Reopenable = listed.Endless, listed.Reopenable
			r.enqueue(sp)
			delete(unlisted, id)
		}
	}
	for _, sp := range unlisted {
		sp.Endless = true
		r.enqueue(sp)
	}
	r.apply(listing, now)
	for _, sp := range slices.Concat(r.waiting, r.parked) {
		sp.unloaded = true
	}
	r.unloaded, r.listing.listed = len(r.waiting)+len(r.parked), true
}

// relist takes the result of the last listing, and starts the next when it is due.
func (r *reading[T, P]) relist(now time.Time) {
	l := &r.listing
	if l.underWay {
		l.results.drain(func(apply func()) { apply() })
	}
	if !l.underWay && l.again && (!now.Before(l.due) || r.discovering() && r.discovery.wantsListing(r.progressOfSplits(), now)) {
		r.listInBackground(r.apply)
	}
}

func (r *reading[T, P]) listInBackground(apply func(*Listing[P], time.Time)) {
	l, known := &r.listing, r.known()
	l.underWay = true
	from := outset{at: time.Now(), wall: r.s.op.Clock.Wall}
	if r.discovery != nil {
		from.watermark, from.barriers = r.progressOfSplits().Watermark, r.discovery.barriers
	}
	r.s.Go(func(ctx context.Context) error {
		listing, err := r.list(ctx, false, known, from)
		if err == nil {
			l.results.add(func() { apply(listing, time.Now()) })
			r.s.op.Wake()
		}
		return err
	})
}

func (r *reading[T, P]) list(ctx context.Context, first bool, known []Split[P], from outset) (listing *Listing[P], err error) {
	saved := r.saved
	r.saved = nil
	err = r.s.Retry(ctx, "list splits", func(ctx context.Context) error {
		listing = &Listing[P]{First: first, Known: known, Restored: saved, owns: r.owns, outset: from}
		if r.discovery != nil {
			listing.others = map[splitID]bool{}
		}
		return r.reader.List(ctx, listing)
	})
	for _, added := range listing.added {
		if added.Index < 0 || added.Index > math.MaxInt32 {
			return nil, task.Fatal(fmt.Errorf("split %q has the index %d, which is negative or too large", added.Name, added.Index))
		}
	}
	return listing, err
}

func (r *reading[T, P]) apply(listing *Listing[P], now time.Time) {
	before, foundNew := r.progressOfSplits(), !r.listing.listed
	for _, id := range listing.forgets {
		if sp := r.splits[id]; sp != nil && !slices.Contains(r.open, sp) {
			r.markLoaded(sp)
			delete(r.splits, id)
		}
	}
	if len(listing.forgets) > 0 {
		r.dequeueForgotten()
	}
	for _, added := range listing.added {
		if id := (splitID{added.Name, added.Index}); r.splits[id] == nil {
			added.Finished, foundNew = false, true
			r.splits[id] = &split[T, P]{Split: added, latest: network.NoWatermark}
			r.enqueue(r.splits[id])
		}
	}
	// An endless split never waits for its turn.
	slices.SortStableFunc(r.waiting, func(a, b *split[T, P]) int { return cmp.Compare(a.turn(), b.turn()) })
	r.listing.again, r.listing.due, r.listing.underWay = listing.again, now.Add(listing.after), false
	r.listing.began = listing.outset.wall
	if r.series != nil {
		if pause := r.series.note(before, foundNew && listing.again, now.Sub(listing.outset.at)); pause > 0 {
			r.listing.due = now.Add(min(pause, listing.after))
		}
	}
	if r.discovery != nil {
		r.discovery.note(listing.outset, listing.others, listing.again, now)
		r.hastenBarrier()
	}
}

func (sp *split[T, P]) turn() int {
	if sp.Endless {
		return 0
	}
	return 1
}

func (r *reading[T, P]) known() []Split[P] {
	known := make([]Split[P], 0, len(r.splits))
	for _, sp := range r.splits {
		known = append(known, sp.Split)
	}
	return known
}

// declareSplits makes the splits and their positions part of every checkpoint.
func (r *reading[T, P]) declareSplits() {
	spec, ok := newSpec[P](r.s, splitsState, nil)
	if !ok {
		return
	}
	if listener, ok := r.reader.(CheckpointListener[P]); ok {
		r.s.op.OnSaved = func(c *task.Checkpoint) {
			known := r.known()
			c.Then(func() { listener.Checkpointed(known) })
		}
	}
	r.s.op.States = append(r.s.op.States, task.State{
		State: spec.Describe(weirpb.State_SPLITS),
		Restore: func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
			r.listing.restored = true
			r.hadEnded = !slices.ContainsFunc(subtasks, func(saved *weirpb.OperatorState) bool { return !saved.GetEnded() })
			return decodeItems(spec, declared, allItems(subtasks), r.restoreSplit)
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{Ended: r.hadEnded || r.progressOfSplits().Activity == network.Ended}
			for _, sp := range r.splits {
				position, err := spec.Codec.Append(nil, &sp.Position)
				if err != nil {
					return nil, err
				}
				stored := &item{Key: []byte(sp.Name), Index: uint32(sp.Index), Value: position, Finished: sp.Finished}
				if sp.latest != network.NoWatermark {
					stored.Latest, stored.LatestChecked = new(sp.latest), true
				}
				saved.Items = append(saved.Items, stored)
			}
			return saved, nil
		},
	})
}

func (r *reading[T, P]) restoreSplit(saved *item, position P) error {
	sp := &split[T, P]{Split: Split[P]{Name: string(saved.Key), Index: int(saved.Index), Position: position, Finished: saved.Finished}, latest: network.NoWatermark}
	if r.saved = append(r.saved, sp.Split); !r.owns(splitID{sp.Name, sp.Index}) {
		if r.discovery != nil {
			r.discovery.others[splitID{sp.Name, sp.Index}] = true
		}
		return nil
	}
	sp.latest = r.restoredLatest(saved)
	if saved.Finished {
		r.finish(sp)
	}
	r.splits[splitID{sp.Name, sp.Index}] = sp
	return nil
}
