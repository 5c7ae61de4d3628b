package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// reading drives a source's reader for the task.
//
// Each open split has a goroutine, which offers a run of records and waits while
// the task emits them. So all that a checkpoint saves changes only on the task's
// goroutine, and a reader that blocks never holds up a barrier.
type reading[T, P any] struct {
	s      *Subtask
	reader Reader[T, P]
	emit   func(T)
	time   eventTime
	timed  bool
	alone  bool // whether one subtask reads all splits

	splits  map[splitID]*split[T, P]
	waiting []*split[T, P]     // to be opened, in order
	parked  parkedSplits[T, P] // to be opened after those, by their timestamps
	open    []*split[T, P]
	bounded int // open splits that are not endless
	ready   []*split[T, P]
	current *split[T, P] // whose records are being emitted
	inbox   inbox[*split[T, P]]

	// With event time, one of these keeps the watermark from passing splits that are not found yet.
	discovery *discovery
	series    *series

	listing  listingState
	saved    []Split[P]       // of all subtasks, from the restore to the first listing
	finished network.Progress // of all finished splits
	unloaded int              // splits of the first listing that have not caught up
	// hadEnded says that all subtasks had ended in the snapshot, and that this one has given no record since.
	hadEnded bool

	quiet    time.Duration // since the last record, while all splits had caught up
	lastTick int64         // by the wall clock
	report   timeReport[T, P]
}

type split[T, P any] struct {
	Split[P]
	offer offer[T, P]
	taken chan struct{}

	latest   int64
	advanced time.Time
	// offering is set while the task knows of an offer.
	offering bool
	// parking tells the reader to return, so that the split can wait for its turn.
	parking  bool
	caughtUp bool
	quiet    time.Duration // since it caught up
	unloaded bool
}

func (sp *split[T, P]) reach(latest int64, now time.Time) {
	if latest > sp.latest {
		sp.latest, sp.advanced = latest, now
	}
}

// inbox passes values to the task from other goroutines. Each waits for an answer, which bounds it.
type inbox[T any] struct {
	mu    sync.Mutex
	items []T
}

func (b *inbox[T]) add(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items = append(b.items, item)
}

func (b *inbox[T]) drain(take func(T)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, item := range b.items {
		take(item)
	}
	b.items = b.items[:0]
}

func startReading[T, P any](s *Subtask, reader Reader[T, P], emit func(T)) {
	if reader == nil {
		s.Refuse(errors.New("the source's set-up function returned no reader"))
		return
	}
	r := &reading[T, P]{s: s, reader: reader, emit: emit, splits: map[splitID]*split[T, P]{}, finished: network.Nothing()}
	r.timed, r.report.latest = s.node.eventTime != nil, network.NoWatermark
	if r.timed {
		// A hook of the source runs before any step of its chain can emit.
		s.op.OnOpen = append(s.op.OnOpen, func(context.Context) error { r.watchStamps(); return nil })
		serial, ok := reader.(Series)
		r.time, r.alone = *s.node.eventTime, ok && serial.IsSeries()
		if r.alone {
			r.series = &series{cleared: network.NoWatermark}
		} else {
			r.discovery = newDiscovery()
		}
	}
	if solo, ok := reader.(Solo); ok && solo.IsSolo() {
		r.alone = true
	}
	r.declareSplits()
	s.op.Where = r.where
	s.op.OnTick = append(s.op.OnTick, r.tick)
	s.op.SetSource(r)
}

// Step implements [task.Source].
func (r *reading[T, P]) Step(now time.Time) bool {
	if r.relist(now); r.discovering() {
		r.discovery.release()
	}
	r.openSplits(now)
	r.collect()
	i := r.choose(now)
	if i < 0 {
		return false
	}
	sp := r.ready[i]
	if sp.offer.change != nil {
		sp.offer.change()
	} else if !r.emitOffer(sp, now) {
		return true
	}
	r.ready = slices.Delete(r.ready, i, i+1)
	sp.offer, sp.offering = offer[T, P]{}, false
	sp.taken <- struct{}{}
	return true
}

func (r *reading[T, P]) collect() {
	r.inbox.drain(func(sp *split[T, P]) {
		r.ready, sp.offering = append(r.ready, sp), true
		if sp.offer.change == nil {
			r.noteRecords(sp)
			sp.caughtUp, sp.quiet, r.quiet = false, 0, 0
		}
	})
}

// emitOffer emits some of the offered records, and reports whether it is done with the offer.
func (r *reading[T, P]) emitOffer(sp *split[T, P], now time.Time) bool {
	o := &sp.offer
	if !r.firstLook(sp) {
		r.emitRun(sp, len(o.records), now)
		return o.next == len(o.records)
	}
	// The runs double in length, in case many records have no timestamp that counts.
	r.emitRun(sp, min(2*o.next+1, len(o.records)), now)
	sp.parking = r.mustPark(sp)
	return sp.parking || o.next == len(o.records)
}

// emitRun emits the offered records before end, until the task is interrupted.
func (r *reading[T, P]) emitRun(sp *split[T, P], end int, now time.Time) {
	t, o, emit := r.s.op.Task, &sp.offer, r.emit
	first, run := o.next, &r.s.chain.stamps
	r.current, r.hadEnded = sp, false
	run.latest, run.disorder, run.ahead = sp.latest, 0, 0
	for o.next < end {
		emit(o.records[o.next])
		if o.next++; t.Interrupted() {
			break
		}
	}
	r.current, sp.Position = nil, o.after(o.next-1)
	r.noteRun(sp, run)
	sp.reach(run.latest, now)
	t.CountIn(o.next - first)
}

func (r *reading[T, P]) where() string {
	if r.current == nil {
		return ""
	}
	return "at " + r.locate()
}

// locate returns the position of the record that the source is emitting. It is the same on every attempt.
func (r *reading[T, P]) locate() string {
	if r.current == nil {
		return "a hook before WithEventTime"
	}
	at := r.current.Split
	at.Position = r.current.offer.after(r.current.offer.next)
	if locator, ok := r.reader.(Locator[P]); ok {
		return locator.Locate(at)
	}
	return fmt.Sprintf("split %s before position %+v", r.current.describe(), at.Position)
}

func (sp *split[T, P]) describe() string {
	return task.ValidText(fmt.Sprintf("%s#%d", sp.Name, sp.Index))
}

// read is a split's goroutine.
func (r *reading[T, P]) read(ctx context.Context, sp *split[T, P]) error {
	out := &Output[T, P]{r, sp}
	err := r.s.op.RetryCall(ctx, retry.Read(sp.describe()), func(ctx context.Context) error {
		if err := r.reader.Read(ctx, sp.Split, out); !sp.parking {
			return err
		}
		return nil
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	parked := sp.parking
	sp.parking = false
	// Once it has closed the split, the task may open it again, so this goroutine must not wait for the answer.
	out.post(offer[T, P]{change: func() { r.closeSplit(sp, parked) }})
	return nil
}

func (r *reading[T, P]) finish(sp *split[T, P]) {
	sp.Finished = true
	r.markLoaded(sp)
	r.finished = r.finished.Merge(r.progressOf(sp))
}

func (r *reading[T, P]) markLoaded(sp *split[T, P]) {
	if sp.unloaded {
		sp.unloaded = false
		r.unloaded--
	}
}
