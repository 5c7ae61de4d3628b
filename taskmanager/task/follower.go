package task

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// A Follower holds the keyed state of one subtask of the next attempt, while an earlier attempt runs.
//
// It restores one checkpoint, and applies the changes of each later one. In the background it saves what it
// holds, so that the next attempt's first checkpoint has little to upload. When that attempt is deployed, the
// follower catches up with the checkpoint that the attempt starts from, and the real task takes its state over.
// A follower that fails is thrown away, and the real task then restores as if there had been none.
//
// The follower gets its table from a task of its own, which is set up and never opened. So it converts state
// with the job's own declarations, but runs no handler or hook, and touches no source or sink.
type Follower struct {
	env *Env
	// task is nil once Run has begun. Only Run's goroutine may keep it, so that its table can be freed.
	task   *Task
	meters *meters
	// name is what the names of its files start with.
	name string
	// progressed is called when applied or saved has changed.
	progressed func()

	wake chan struct{}
	// offer yields the state of a follower that has caught up. It is closed when Run returns.
	offer chan *followerState

	mu sync.Mutex
	// queue holds the manifests that are still to be applied. complete says that no more will come.
	queue    []*weirpb.File
	complete bool

	applied, saved        atomic.Uint64
	share, absent, loaded atomic.Int64
}

// NewFollower returns a follower that uses a keyed task which has been set up. The task's Env.Copies is for
// the files that the follower reads. The follower's own files go under the name of its set of followers.
func NewFollower(t *Task, followers string, progressed func()) *Follower {
	return &Follower{
		env: t.env, task: t, meters: t.meters, name: followers + t.Name(), progressed: progressed,
		wake: make(chan struct{}, 1), offer: make(chan *followerState),
	}
}

// Name is unique to the task and subtask within an attempt.
func (t *Task) Name() string { return t.uploader.name }

// Add queues the next checkpoint to follow. Any goroutine may call it.
func (f *Follower) Add(manifest *weirpb.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue = append(f.queue, manifest)
	signal(f.wake)
}

// Finish says that the last checkpoint has been added. Any goroutine may call it.
func (f *Follower) Finish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.complete = true
	signal(f.wake)
}

// next takes a manifest from the queue, or returns nil. It also reports whether none will come after that.
func (f *Follower) next() (manifest *weirpb.File, last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) > 0 {
		manifest = f.queue[0]
		f.queue = slices.Delete(f.queue, 0, 1)
	}
	return manifest, f.complete && len(f.queue) == 0
}

// Applied returns the latest checkpoint whose state the follower holds, or zero. Any goroutine may call it.
func (f *Follower) Applied() uint64 { return f.applied.Load() }

// FollowerProgress is how far a follower has come.
type FollowerProgress struct {
	// Applied and Saved are checkpoints, as in [weirpb.Following].
	Applied, Saved uint64
	// Share estimates the bytes that the follower has of its first checkpoint, and Loaded how many of those it
	// has read. Absent is the size of the files that it had to download for that.
	Share, Loaded, Absent int64
	// Headway says that the follower has got on with its work since the last call.
	Headway bool
}

// Progress describes the follower. Any goroutine may call it.
func (f *Follower) Progress() FollowerProgress {
	p := FollowerProgress{Applied: f.applied.Load(), Saved: f.saved.Load(), Share: f.share.Load(), Absent: f.absent.Load()}
	p.Loaded = min(f.loaded.Load(), p.Share)
	if p.Applied != 0 {
		p.Loaded = p.Share
	}
	p.Headway = f.meters.headway.report(len(f.env.Troubles.List()) > 0) != nil
	return p
}

// Run follows until the state is taken over, the follower fails, or ctx ends. A failure goes to Env.Report.
func (f *Follower) Run(ctx context.Context) {
	defer close(f.offer)
	t := f.task
	f.task = nil
	defer context.AfterFunc(ctx, t.supervisor.stop)()
	// A clock that is wrong here must not expire entries. The checkpoints say what time it is.
	t.clock.Wall = math.MinInt64
	held, caughtUp := newFollowerState(t, f.name), false
	t.supervisor.run(func() {
		t.head().call(func() error { return classify(f.follow(t.head(), held)) })
		caughtUp = true
	})
	if caughtUp {
		select {
		case f.offer <- held:
			return
		case <-ctx.Done():
		}
	}
	_ = held.Close() // Its folder goes with the worker's at the latest.
}

// classify gives a follower's error the kind that [weirpb.Following] asks for.
func classify(err error) error {
	_, unconvertible := errors.AsType[state.ConversionError](err)
	switch {
	case err == nil:
		return nil
	case unconvertible:
		return &Error{Kind: weirpb.Failure_JOB, Err: err}
	case errors.Is(err, state.ErrCannotFollow):
		return Fatal(err)
	}
	return Retryable(err)
}

// follow returns nil once the last checkpoint is applied. A save may still be under way.
func (f *Follower) follow(o *Operator, held *followerState) error {
	ticks := time.NewTicker(eventtime.TickInterval)
	defer ticks.Stop()
	// unsaved is the latest checkpoint that is applied, unless its save has begun or is not worth the time.
	var unsaved uint64
	for ctx := o.Context(); ctx.Err() == nil; {
		manifest, last := f.next()
		if manifest != nil {
			barrier, err := f.apply(o, held, manifest)
			if err != nil {
				return err
			}
			unsaved = 0
			if barrier.Followed {
				unsaved = barrier.Checkpoint
			}
			f.applied.Store(barrier.Checkpoint)
			f.progressed()
		}
		if last {
			return nil
		}
		saveEnded, err := held.saving()
		if err != nil {
			return fmt.Errorf("save the state: %w", err)
		}
		if saveEnded == nil && unsaved != 0 {
			if err := f.save(held, unsaved); err != nil {
				return err
			}
			unsaved, saveEnded = 0, held.saveEnded
		}
		if manifest != nil {
			continue
		}
		select {
		case <-f.wake:
		case <-saveEnded:
		case <-ticks.C:
			held.table.Tick()
		case <-ctx.Done():
		}
	}
	return o.Context().Err()
}

// apply brings the table to a checkpoint, and returns that checkpoint's barrier.
func (f *Follower) apply(o *Operator, held *followerState, manifest *weirpb.File) (*weirpb.Barrier, error) {
	defer f.meters.headway.beginTransfer(restoredCheckpoint)()
	var keyed checkpoint.Keyed
	err := checkpoint.Retry(o.Context(), f.env.Troubles, "read a checkpoint to follow", func(ctx context.Context) (err error) {
		keyed, err = checkpoint.ReadKeyed(ctx, f.env.Storage, manifest, o.ID, o.Place.Groups())
		return err
	})
	if err != nil {
		return nil, err
	}
	// SameRun stays false. The running attempt drops its files as it goes, so the follower must refer to none.
	from := f.env.Restore.sourceOf(o, keyed.Operator)
	from.Snapshots = keyed.Snapshots
	switch since, id := f.applied.Load(), keyed.Barrier.GetCheckpoint(); {
	case since == 0:
	case id != since+1:
		return nil, fmt.Errorf("checkpoint %d does not come right after checkpoint %d", id, since)
	default:
		return keyed.Barrier, held.table.ApplyChanges(o.Context(), since, from)
	}
	if err := held.table.CheckFollow(from); err != nil {
		return nil, err
	}
	f.measure(held.table, from)
	from.Loaded = &f.loaded
	return keyed.Barrier, held.Restore(o.Context(), from)
}

// measure estimates the work of loading the first checkpoint.
func (f *Follower) measure(table *state.Table, from state.Source) {
	for _, part := range from.Snapshots {
		all := entries.GroupsOf(part.Groups)
		own := all.Intersect(table.Groups())
		for _, file := range part.Files {
			f.share.Add(file.Size * int64(own.End-own.Start) / int64(max(all.End-all.Start, 1)))
			if !from.Copies.Trusts(file) {
				f.absent.Add(file.Size)
			}
		}
	}
}

// save begins to store the table, which holds the state of a checkpoint.
func (f *Follower) save(held *followerState, id uint64) error {
	end := f.meters.headway.beginTransfer(id)
	return held.save(id, func(err error) {
		end()
		if err == nil {
			f.saved.Store(id)
			f.progressed()
		}
	})
}

// takeOver waits for the task's follower to catch up, and gives its state to the operator's table. It returns
// nil, and leaves the table empty, if there is no follower or its state cannot be used.
func (t *Task) takeOver(o *Operator) state.Backend {
	f := t.env.Followers[t.Name()]
	if f == nil {
		return nil
	}
	ticks := time.NewTicker(eventtime.TickInterval)
	defer ticks.Stop()
	for {
		select {
		case held := <-f.offer:
			if held == nil || !held.moveTo(o.Parts.State, t.stateEnv(o), t.env.CopiesDir) {
				o.Logger().Warn("the follower's state cannot be used, so the state is restored")
				return nil
			}
			o.Logger().Info("took over the follower's state")
			return held
		case <-ticks.C:
			if f.Progress().Headway {
				t.meters.headway.note(restoredCheckpoint)
			}
		case <-o.Context().Done():
			t.supervisor.exitIfStopping()
		}
	}
}
