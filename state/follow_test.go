package state_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/state"
)

// TestFollowersAgreeWithARestore has followers take over from a job that does random work, at fewer, as many and
// more subtasks. The model says what a plain restore gives, as TestModel shows. By default it goes from and to each
// setup, and with -seeds=14 between every pair of them.
func TestFollowersAgreeWithARestore(t *testing.T) {
	for seed := range uint64(*seeds * 2 / 3) {
		from, to := setups[seed%3], setups[(seed+seed/3+1)%3]
		t.Run(fmt.Sprintf("%d, %s to %s", seed, from.name, to.name), func(t *testing.T) {
			if seed%2 == 0 {
				runFollowers(newWorld(t, seed, func(i int) int64 { return int64(i) - 5 }), to, 1+int(seed+seed/3)%3)
			} else {
				runFollowers(newWorld(t, seed, textKey), to, 1+int(seed+seed/3)%3)
			}
		})
	}
}

func runFollowers[K comparable](w *world[K], to setup, parallelism int) {
	w.restart(2)
	w.work()
	w.checkpoint()
	for range 2 { // The second time, the job that is followed has itself been a follower.
		w.work()
		f := w.startFollowers(to, parallelism)
		for range 1 + w.IntN(5) {
			w.work()
			w.checkpoint()
			if w.IntN(3) > 0 {
				f.catchUp()
				f.save()
			}
		}
		f.takeOver()
		w.compareAll()
		parallelism = 1 + w.IntN(3)
	}
	w.work()
	w.checkpoint()
	w.restart(parallelism)
	w.compareAll()
}

// followers are the subtasks of a world's next attempt.
type followers[K comparable] struct {
	w       *world[K]
	on      setup
	states  []modelState
	dropped []string
	tasks   []*modelTask[K]
	// applied counts checkpoints of the world's taken.
	applied int
	// unsaved holds captures that are not uploaded yet.
	unsaved []state.Frozen
}

// startFollowers takes a checkpoint, and loads it into a new version of the job.
func (w *world[K]) startFollowers(on setup, parallelism int) *followers[K] {
	f := &followers[K]{w: w, on: on, states: slices.Clone(w.states), applied: 1}
	for i := range f.states {
		switch s := &f.states[i]; w.IntN(8) {
		case 0, 1:
			s.version = min(s.version+1+w.IntN(2), lastVersion)
		case 2:
			s.ttl -= s.ttl / 3
		case 3:
			s.version, f.dropped = 0, append(f.dropped, s.name)
		}
	}
	w.site.followed, w.taken = true, nil
	w.checkpoint()
	for i := range parallelism {
		task := w.newTask(f.states, i, parallelism)
		task.clock.Wall = math.MinInt64
		check(w, task.CheckFollow(f.source(0)))
		task.start(on, f.source(0))
		f.tasks = append(f.tasks, task)
	}
	f.save()
	return f
}

func (f *followers[K]) source(i int) state.Source {
	from := f.w.taken[i].Source
	from.Copies, from.Dropped, from.SameRun = f.w.site.copies, f.dropped, false
	return from
}

func (f *followers[K]) catchUp() {
	for ; f.applied < len(f.w.taken); f.applied++ {
		for _, task := range f.tasks {
			check(f.w, task.ApplyChanges(f.w.Context(), f.w.taken[f.applied-1].id, f.source(f.applied)))
			task.Tick()
		}
	}
}

// save uploads the captures of the last call, and makes new ones. So a capture always outlasts later changes.
func (f *followers[K]) save() {
	f.upload()
	f.w.site.followed = false
	for _, task := range f.tasks {
		f.unsaved = append(f.unsaved, task.freeze())
	}
	f.w.site.followed = true
}

func (f *followers[K]) upload() {
	for i, frozen := range f.unsaved {
		f.tasks[i].upload(frozen)
	}
	f.unsaved = nil
}

// takeOver ends the job at its last checkpoint, and goes on with the followers' state.
func (f *followers[K]) takeOver() {
	w := f.w
	f.catchUp()
	w.site.followed = false
	for _, task := range w.tasks {
		check(w, task.backend.Close())
	}
	w.model, w.tasks, w.on = w.savedModel.clone(), nil, f.on
	for i, next := range f.states {
		if slices.Contains(f.dropped, next.name) {
			maps.DeleteFunc(w.entries, func(p place, _ map[int]modelEntry) bool { return p.state == i })
		}
		for key := range w.keys {
			w.changeTTL(place{i, key}, w.states[i], next)
		}
		w.states[i] = next
	}
	for i, old := range f.tasks {
		task := w.newTask(f.states, i, len(f.tasks))
		if !task.TakeOver(old.Table) {
			w.Fatal("the table did not take over")
		}
		w.site.attempt++
		task.backend = old.backend
		task.backend.MoveTo(task.Table, state.Env{Copies: w.site.copies, Name: "moved", Attempt: w.site.attempt})
		w.tasks = append(w.tasks, task)
	}
	w.work()
	f.upload()

	// The first checkpoint builds on the followers' own files, and must restore to the same state.
	w.checkpoint()
	running, now := w.tasks, w.model
	w.model, w.tasks = w.savedModel.clone(), nil
	for i := range running {
		w.tasks = append(w.tasks, w.newTask(w.states, i, len(running)))
		w.tasks[i].start(onHeap, w.saved)
	}
	w.compareAll()
	w.tasks, w.model = running, now
}

func TestATTLThatKeepsMoreCannotBeFollowed(t *testing.T) {
	type ttl struct {
		length      time.Duration
		byEventTime bool
	}
	hour := ttl{length: time.Hour}
	for _, c := range []struct {
		stored, declared ttl
		rewinds, follows bool
	}{
		{hour, hour, false, true},
		{hour, ttl{length: time.Minute}, false, true},
		{ttl{}, ttl{}, true, true},
		{hour, hour, true, false},
		{hour, ttl{length: 2 * time.Hour}, false, false},
		{hour, ttl{time.Hour, true}, false, false},
		{hour, ttl{}, false, false},
		{ttl{}, hour, false, false},
	} {
		declare := func(with ttl) *subtask[int] {
			task, s := newSubtask[int](newSite(t), 0, 1), spec[int]("s")
			s.TTL, s.ByEventTime = with.length, with.byEventTime
			state.NewValue(task.Table, s)
			return task
		}
		from := declare(c.stored).source()
		if c.rewinds {
			from.RewindTo = new(int64(0))
		}
		if err := declare(c.declared).CheckFollow(from); errors.Is(err, state.ErrCannotFollow) == c.follows {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestAFollowerNoticesAMissedCheckpoint(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		job, follower := newSubtask[int](s, 0, 1), newSubtask[int](s, 0, 1)
		job.start(on, state.Source{})
		unfollowed := save(job)
		s.followed = true
		first, _, third := save(job), save(job), save(job)
		follower.start(on, unfollowed)
		wantError(t, follower.ApplyChanges(t.Context(), 1, first), "not kept its changes since checkpoint 1")
		wantError(t, follower.ApplyChanges(t.Context(), 2, third), "not kept its changes since checkpoint 2")
	})
}

func TestSerialsRiseThroughARestoreAndAFollower(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		s.followed = true
		job, follower, restored := newSubtask[int](s, 0, 1), newSubtask[int](s, 0, 2), newSubtask[int](s, 1, 2)
		job.start(on, state.Source{})
		follower.start(on, save(job))
		job.clock.Wall = 1000
		first, last := job.Serial(), job.Serial()
		saved := save(job)
		check(t, follower.ApplyChanges(t.Context(), 1, saved))
		restored.start(on, saved)
		if a, b := follower.Serial(), restored.Serial(); first < 1000 || last <= first || a <= last || b <= last {
			t.Fatalf("at the time 1000 the job gave %d and %d, then a follower %d and a restored table %d", first, last, a, b)
		}
	})
}

func TestATableTakesOverOnlyFromItsLike(t *testing.T) {
	declare := func(index int, name string) *state.Table {
		task := newSubtask[int](newSite(t), index, 2)
		state.NewValue(task.Table, spec[int](name))
		return task.Table
	}
	list := newSubtask[int](newSite(t), 0, 2)
	state.NewList(list.Table, spec[int]("a"))
	for i, other := range []*state.Table{declare(1, "a"), declare(0, "b"), list.Table, newSubtask[int](newSite(t), 0, 2).Table} {
		if declare(0, "a").TakeOver(other) {
			t.Errorf("table %d was taken over", i)
		}
	}
}
