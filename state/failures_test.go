package state_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state"
)

// A counter is a subtask with one value state.
type counter struct {
	*subtask[int]
	value *state.Value[int]
}

func startCounter(s *site, on setup, index, parallelism int, from state.Source) counter {
	t := newSubtask[int](s, index, parallelism)
	c := counter{t, state.NewValue(t.Table, spec[int]("count"))}
	t.start(on, from)
	return c
}

func (c counter) set(key, value int) {
	c.use(key)
	c.value.Set(value)
}

// want checks the value of a key, where zero stands for none.
func (c counter) want(key, want int) {
	c.site.tb.Helper()
	c.use(key)
	if got, ok := c.value.Get(); got != want || ok != (want != 0) {
		c.site.tb.Fatalf("key %d has %d, %v; want %d", key, got, ok, want)
	}
}

func TestAWriteSurvivesWithNoLogAndNoLocalCopy(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		c := startCounter(s, on, 0, 1, state.Source{})
		c.set(1, 7)
		saved := save(c.subtask)
		c.set(1, 8)
		s.loseCopies()
		for _, next := range setups {
			startCounter(s, next, 0, 1, saved).want(1, 7)
		}
	})
}

func TestDeletedKeysStayDeletedThroughRescales(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		const keys = 3000
		s := newSite(t)
		one := startCounter(s, on, 0, 1, state.Source{})
		for key := range keys {
			one.set(key, 1)
		}
		saved := save(one.subtask)
		two := []counter{startCounter(s, on, 0, 2, saved), startCounter(s, on, 1, 2, saved)}
		for key := 0; key < keys; key += 2 {
			owner := two[keygroup.Owner(keyOf[int]().Group(key), 2)]
			owner.use(key)
			owner.value.Clear()
		}
		one = startCounter(s, on, 0, 1, save(two[0].subtask, two[1].subtask))
		for key := range keys {
			one.want(key, key%2)
		}
	})
}

func TestASnapshotHoldsValuesAsOfItsBarrier(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		start := func(from state.Source) (*subtask[int], *state.Value[[]int], *state.List[[]int], *state.Map[int, []int]) {
			task := newSubtask[int](s, 0, 1)
			v, l, m := state.NewValue(task.Table, spec[[]int]("v")), state.NewList(task.Table, spec[[]int]("l")), state.NewMap(task.Table, keyOf[int](), spec[[]int]("m"))
			task.start(on, from)
			task.use(1)
			return task, v, l, m
		}
		task, v, l, m := start(state.Source{})
		mine := []int{1}
		v.Set(mine)
		l.Append(mine)
		m.Set(0, mine)
		lent, _ := v.Get()
		frozen := task.freeze()
		mine[0], lent[0] = 2, 3
		task.use(1)
		v.Set(mine)
		l.Append(mine)
		m.Set(0, mine)
		saved, _ := task.upload(frozen)

		_, v, l, m = start(saved)
		value, _ := v.Get()
		entry, _ := m.Get(0)
		if got := slices.Concat(append(slices.Collect(l.All()), value, entry)...); !slices.Equal(got, []int{1, 1, 1}) {
			t.Fatalf("the list, value and map hold %v, want 1 in each", got)
		}
	})
}

func TestUploadsNeverShareAName(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		first := startCounter(s, on, 0, 1, state.Source{})
		first.set(0, 1)
		base := save(first.subtask)
		// Two attempts go on from one checkpoint, so Pebble gives both the same file numbers.
		var branches []state.Source
		for value := 1; value <= 2; value++ {
			c := startCounter(s, on, 0, 1, base)
			c.set(1, value)
			s.checkpoint = 1
			branches = append(branches, save(c.subtask))
		}
		s.loseCopies()
		for i, saved := range branches {
			c := startCounter(s, on, 0, 1, saved)
			c.want(0, 1)
			c.want(1, i+1)
		}
	})
}

func TestANewRunOwnsAllItsFiles(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		old := startCounter(s, on, 0, 1, state.Source{})
		old.set(1, 7)
		saved := save(old.subtask)
		saved.SameRun = false
		next := save(startCounter(s, on, 0, 1, saved).subtask)
		for _, f := range saved.Snapshots[0].Files {
			check(t, s.storage.Delete(t.Context(), f.Name))
		}
		s.loseCopies()
		startCounter(s, on, 0, 1, next).want(1, 7)
	})
}

func TestAnIdleSubtaskCheckpointsAfterARestore(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		c := startCounter(s, on, 0, 1, state.Source{})
		for round := range 6 {
			c = startCounter(s, on, 0, 1, save(c.subtask))
			if round == 2 {
				c.set(1, 7)
			}
		}
		c.want(1, 7)
	})
}

func TestADamagedFileIsRefusedByName(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		c := startCounter(s, on, 0, 1, state.Source{})
		c.set(1, 7)
		saved := save(c.subtask)
		name := saved.Snapshots[0].Files[0].Name
		check(t, s.storage.Put(t.Context(), name, strings.NewReader("junk"), 4))
		s.loseCopies()
		task := newSubtask[int](s, 0, 1)
		state.NewValue(task.Table, spec[int]("count"))
		if damage, ok := errors.AsType[*checkpoint.DamageError](task.restore(on, saved)); !ok || damage.Name != name {
			t.Fatalf("got %v, want damage to %s", damage, name)
		}
	})
}

func TestAChangeOfTypeIsRefused(t *testing.T) {
	type before struct{ Total int }
	type after struct{ Total string }
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		old := newSubtask[int](s, 0, 1)
		sums := state.NewValue(old.Table, spec[before]("sums"))
		state.NewMap(old.Table, keyOf[int](), spec[int]("pages"))
		old.start(on, state.Source{})
		old.use(42)
		sums.Set(before{1})
		saved := save(old)
		restore := func(declare func(*state.Table)) error {
			task := newSubtask[int](s, 0, 1)
			declare(task.Table)
			return task.restore(on, saved)
		}
		wantError(t, restore(func(t *state.Table) { state.NewValue(t, spec[after]("sums")) }), `"sums"`, "Total")
		wantError(t, restore(func(t *state.Table) { state.NewList(t, spec[before]("sums")) }), `"sums"`, "is now list")
		wantError(t, restore(func(t *state.Table) { state.NewMap(t, keyOf[string](), spec[int]("pages")) }), `"pages"`, "the key of its rows")

		failing := spec[after]("sums")
		failing.Migrations = append(failing.Migrations, must(state.Migrate(func(before) (after, error) { return after{}, errors.New("no rate") })))
		wantError(t, restore(func(t *state.Table) { state.NewValue(t, failing) }), `"sums"`, "42", "no rate")

		rekeyed := newSubtask[string](s, 0, 1)
		state.NewValue(rekeyed.Table, spec[before]("sums"))
		wantError(t, rekeyed.restore(on, saved), "the key was", "string")
	})
}

func TestWhatHasExpiredNeverReturns(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		start := func(ttl time.Duration, wall int64, from state.Source) counter {
			task, declared := newSubtask[int](s, 0, 1), spec[int]("count")
			declared.TTL, task.clock.Wall = ttl*time.Microsecond, wall
			c := counter{task, state.NewValue(task.Table, declared)}
			task.start(on, from)
			return c
		}
		c := start(0, 0, state.Source{})
		c.set(1, 1)
		c = start(10, 100, save(c.subtask)) // added: key 1 lasts until 110
		c.want(1, 1)
		c.clock.Wall = 105
		c.set(2, 2)
		c.clock.Wall = 110
		saved := save(c.subtask)

		for _, ttl := range []time.Duration{10, 1000, 0} {
			c = start(ttl, 50, saved) // on a machine whose clock is behind
			c.want(1, 0)
			c.want(2, 2)
			start(ttl, 115, saved).want(2, 0)
		}
		c = start(1000, 110, saved)
		c.clock.Wall = 1104
		c.want(2, 2)
		c.clock.Wall = 1105
		c.want(2, 0)
	})
}

func TestEventTimeMayReachBothEnds(t *testing.T) {
	task, declared := newSubtask[int](newSite(t), 0, 1), spec[int]("count")
	declared.TTL, declared.ByEventTime = time.Hour, true
	c := counter{task, state.NewValue(task.Table, declared)}
	for key, at := range []int64{math.MinInt64, math.MaxInt64 - 1} {
		c.clock.Record = at
		c.set(key, 1)
		c.want(key, 1)
	}
	c.clock.Watermark = math.MaxInt64
	c.want(0, 0)
	c.want(1, 1)
}

func TestWatermarksFollowTheirGroups(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s := newSite(t)
		low, high := startCounter(s, on, 0, 2, state.Source{}), startCounter(s, on, 1, 2, state.Source{})
		low.clock.Watermark, high.clock.Watermark = 10, 20
		merged := startCounter(s, on, 0, 1, save(low.subtask, high.subtask))
		merged = startCounter(s, on, 0, 1, save(merged.subtask))
		if got := merged.RestoredWatermark(); got != 10 {
			t.Fatalf("the restored watermark is %d, want 10", got)
		}
		merged.clock.Watermark = 15
		for key := range 20 {
			merged.use(key)
			if got, want := merged.Watermark(), []int64{15, 20}[keygroup.Owner(keyOf[int]().Group(key), 2)]; got != want {
				t.Fatalf("key %d has the watermark %d, want %d", key, got, want)
			}
		}
	})
}

func TestADiskFailureIsNeverAZeroValue(t *testing.T) {
	const keys = 20_000
	fill := func(c counter) {
		for key := range keys {
			c.set(key, 1)
		}
	}
	t.Run("read", func(t *testing.T) {
		s := newSite(t)
		c := startCounter(s, onHeap, 0, 1, state.Source{})
		fill(c)
		c = startCounter(s, onPebble, 0, 1, save(c.subtask))
		check(t, filepath.WalkDir(c.dir, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".sst") {
				return os.Truncate(path, 0)
			}
			return err
		}))
		wantError(t, failureOf(func() { c.want(1, 1) }), `state "count"`)
	})
	t.Run("write", func(t *testing.T) {
		c := startCounter(newSite(t), onDisk, 0, 1, state.Source{})
		check(t, os.RemoveAll(c.dir))
		wantError(t, failureOf(func() { fill(c) }), "state on disk")
	})
}

func TestMisuseFailsClearly(t *testing.T) {
	task := newSubtask[string](newSite(t), 0, 2)
	v, l, timer := state.NewValue(task.Table, spec[int]("v")), state.NewList(task.Table, spec[int]("l")), state.NewTimer(task.Table, "t", false)
	m := state.NewMap(task.Table, keyOf[string](), spec[int]("m"))
	for _, use := range []func(){
		func() { v.Get() }, func() { v.Set(1) }, v.Clear, func() { l.Append(1) }, func() { _ = slices.Collect(l.All()) }, l.Clear,
		func() { m.Get("") }, func() { m.Set("", 1) }, func() { m.Delete("") }, m.Clear,
		func() { timer.Set(1) }, timer.Clear, func() { task.keys.Current() },
	} {
		wantError(t, failureOf(use), "no key is selected")
	}
	long := strings.Repeat("k", state.MaxKeyBytes+1)
	wantError(t, failureOf(func() { task.use(long) }), "over the limit")

	var keys [2]string // one of each subtask
	for key := "k"; keys[0] == "" || keys[1] == ""; key += "k" {
		keys[keygroup.Owner(keyOf[string]().Group(key), 2)] = key
	}
	task.use(keys[0])
	wantError(t, failureOf(func() { m.Set(long, 1) }), `state "m"`, "over the limit")
	wantError(t, failureOf(func() { task.use(keys[1]) }), keys[1], "the key function")
}
