package state_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state"
)

var seeds = flag.Int("seeds", 6, "how many seeds the model test runs")

// TestModel runs random operations on every kind of state, with checkpoints, crashes,
// rescales and changes of type, TTL and backend between them, beside plain Go maps.
func TestModel(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if seed%2 == 0 {
				runModel(t, seed, func(i int) int64 { return int64(i) - 5 })
			} else {
				runModel(t, seed, textKey)
			}
		})
	}
}

// textKey gives keys of many lengths, from none to hundreds of bytes.
func textKey(i int) string {
	if i == 0 {
		return ""
	}
	return strings.Repeat("\x00", i%14) + fmt.Sprint(i) + strings.Repeat("é", i%7/6*150)
}

type modelEntry struct {
	value   int
	expires int64
}

// A place is one state or timer of one key.
type place struct{ state, key int }

// A model is all that a checkpoint must keep.
type model struct {
	states     []modelState
	entries    map[place]map[int]modelEntry
	timers     map[place]int64
	watermarks []int64 // by key
}

func (m model) clone() model {
	c := model{slices.Clone(m.states), map[place]map[int]modelEntry{}, maps.Clone(m.timers), slices.Clone(m.watermarks)}
	for p, entries := range m.entries {
		c.entries[p] = maps.Clone(entries)
	}
	return c
}

type modelTask[K comparable] struct {
	*subtask[K]
	handles []handle
	timers  []*state.Timer
	owned   []int
}

// A world is a job and its model.
type world[K comparable] struct {
	*testing.T
	*rand.Rand
	model
	site    *site
	keys    []K
	numbers map[K]int
	tasks   []*modelTask[K]
	on      setup

	wall, eventTime int64
	counter         int

	saved      state.Source
	savedModel model
	// taken holds the checkpoints since followers last started.
	taken []takenCheckpoint
}

type takenCheckpoint struct {
	state.Source
	id uint64
}

func newWorld[K comparable](t *testing.T, seed uint64, key func(int) K) *world[K] {
	w := &world[K]{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), site: newSite(t), numbers: map[K]int{}, on: setups[seed%3], wall: 1000}
	for i := range []int{8, 60, 900}[w.IntN(3)] {
		w.keys, w.numbers[key(i)] = append(w.keys, key(i)), i
		w.savedModel.watermarks = append(w.savedModel.watermarks, math.MinInt64)
	}
	w.savedModel.timers = map[place]int64{}
	for i := range 2 * kinds {
		s := modelState{name: strings.Repeat("s", 1+w.IntN(3)) + fmt.Sprint(i), kind: i % kinds, version: int(i / kinds * 2)}
		w.savedModel.states = append(w.savedModel.states, w.withAnyTTL(s))
	}
	return w
}

func runModel[K comparable](t *testing.T, seed uint64, key func(int) K) {
	w := newWorld(t, seed, key)
	w.restart(1)
	for range 24 {
		w.work()
		switch w.IntN(8) {
		case 0:
			w.compareAll()
		case 1: // a crash, perhaps with a checkpoint that never completes
			if w.IntN(2) == 0 {
				w.tasks[0].upload(w.tasks[0].freeze())
			}
			w.restart(len(w.tasks))
		case 2:
			w.checkpoint()
			w.on = setups[w.IntN(len(setups))]
			w.restart(1 + w.IntN(3))
		default:
			w.checkpoint()
		}
	}
	w.checkpoint()
	w.compareAll()
	w.restart(len(w.tasks))
	w.compareAll()
}

func (w *world[K]) withAnyTTL(s modelState) modelState {
	s.ttl = []int64{0, 0, 40, 400}[w.IntN(4)]
	s.byEventTime = s.ttl != 0 && w.IntN(2) == 0
	return s
}

// checkpoint goes on working while it uploads, and at times before.
func (w *world[K]) checkpoint() {
	var frozen []state.Frozen
	id := w.site.checkpoint + 1
	for _, task := range w.tasks {
		w.site.checkpoint = id - 1 // All subtasks take the same checkpoint.
		frozen = append(frozen, task.freeze())
	}
	w.savedModel, w.saved = w.clone(), w.tasks[0].source()
	if w.IntN(2) == 0 {
		w.work()
	}
	done := make(chan error)
	go func() {
		var failed error
		for _, f := range frozen {
			snapshot, _, err := f.Upload(w.Context())
			w.saved.Snapshots, failed = append(w.saved.Snapshots, snapshot), errors.Join(failed, err)
		}
		done <- failed
	}()
	defer func() {
		check(w, <-done)
		w.taken = append(w.taken, takenCheckpoint{w.saved, id})
	}()
	if w.IntN(2) == 0 {
		w.work()
	}
}

// restart goes back to the last checkpoint.
func (w *world[K]) restart(parallelism int) {
	for _, task := range w.tasks {
		check(w, task.backend.Close())
	}
	w.model, w.tasks = w.savedModel.clone(), nil
	from := w.saved
	if w.IntN(3) == 0 {
		from.SameRun = false
		w.site.loseCopies()
		from.Dropped = w.upgrade()
	}
	for i := range parallelism {
		task := w.newTask(w.states, i, parallelism)
		task.start(w.on, from)
		w.tasks = append(w.tasks, task)
	}
}

// newTask declares the states on an empty table.
func (w *world[K]) newTask(states []modelState, index, parallelism int) *modelTask[K] {
	task := &modelTask[K]{subtask: newSubtask[K](w.site, index, parallelism)}
	for _, s := range states {
		task.handles = append(task.handles, s.declare(task.Table))
	}
	task.timers = []*state.Timer{state.NewTimer(task.Table, "timer", false), state.NewTimer(task.Table, "t", true)}
	for n, key := range w.keys {
		if keygroup.Owner(keyOf[K]().Group(key), parallelism) == index {
			task.owned = append(task.owned, n)
		}
	}
	task.clock.Wall = w.wall
	return task
}

// upgrade changes types and TTLs, and returns the states that it drops.
func (w *world[K]) upgrade() (dropped []string) {
	for i, old := range w.states {
		next := old
		switch w.IntN(12) {
		case 0, 1:
			next.version = min(old.version+1+w.IntN(2), lastVersion)
		case 2, 3, 4:
			next = w.withAnyTTL(old)
		case 5:
			next.version, dropped = 0, append(dropped, old.name)
			maps.DeleteFunc(w.entries, func(p place, _ map[int]modelEntry) bool { return p.state == i })
		}
		for key := range w.keys {
			w.changeTTL(place{i, key}, old, next)
		}
		w.states[i] = next
	}
	return dropped
}

func (w *world[K]) changeTTL(p place, old, next modelState) {
	entries := w.live(p)
	for k, e := range entries {
		switch now := w.now(next, p.key); {
		case next.ttl != 0 && old.ttl != 0 && old.byEventTime == next.byEventTime:
			if e.expires != math.MaxInt64 {
				e.expires += next.ttl - old.ttl
			}
		case next.ttl == 0 || now == math.MinInt64:
			e.expires = math.MaxInt64
		default:
			e.expires = now + next.ttl
		}
		entries[k] = e
	}
}

func (w *world[K]) now(s modelState, key int) int64 {
	if s.byEventTime {
		return w.watermarks[key]
	}
	return w.wall
}

// live returns the model's entries at p, without those that have expired.
func (w *world[K]) live(p place) map[int]modelEntry {
	if w.entries[p] == nil {
		w.entries[p] = map[int]modelEntry{}
	}
	now := w.now(w.states[p.state], p.key)
	maps.DeleteFunc(w.entries[p], func(_ int, e modelEntry) bool { return e.expires <= now })
	return w.entries[p]
}

func (w *world[K]) compareAll() {
	got, want := map[string]int{}, map[string]int{}
	for _, task := range w.tasks {
		for _, key := range task.owned {
			task.use(w.keys[key])
			for s, declared := range w.states {
				w.walk(task, place{s, key}, 0, math.MaxInt, false)
				want[declared.name] += len(w.live(place{s, key}))
			}
			for timer, name := range []string{"timer", "t"} {
				if w.compareTimer(task, place{timer, key}) {
					want[name]++
				}
			}
		}
		task.keys.Deselect()
		for name, n := range task.Entries() {
			got[name] += n
		}
	}
	maps.DeleteFunc(want, func(_ string, n int) bool { return n == 0 })
	if !maps.Equal(got, want) {
		w.Fatalf("the tables count %v entries, want %v", got, want)
	}
}
