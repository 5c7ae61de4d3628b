package state_test

import (
	"errors"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/pebble"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func storedBytes(saved state.Source) (size int64) {
	for _, f := range saved.Snapshots[0].Files {
		size += f.Size
	}
	return size
}

func TestAChangeToALargeCollectionUploadsLittle(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		task := newSubtask[int](newSite(t), 0, 1)
		l, m := state.NewList(task.Table, spec[int]("l")), state.NewMap(task.Table, keyOf[int](), spec[int]("m"))
		on.memory *= 8
		task.start(on, state.Source{})
		task.use(1)
		for i := range 50_000 {
			l.Append(i)
			m.Set(i, i)
		}
		_, full := task.upload(task.freeze())
		task.use(1)
		l.Append(0)
		m.Set(25_000, 0)
		m.Delete(7)
		if _, delta := task.upload(task.freeze()); delta > full/20 {
			t.Fatalf("three changes uploaded %d bytes, after %d for all", delta, full)
		}
	})
}

func TestTheChainOfHeapFilesIsBounded(t *testing.T) {
	const keys = 500
	for _, changed := range []int{1, keys} {
		c := startCounter(newSite(t), onHeap, 0, 1, state.Source{})
		for key := range keys {
			c.set(key, 1)
		}
		full := storedBytes(save(c.subtask))
		for round := range 70 {
			for key := range changed {
				c.set(key, 1+round%2)
			}
			saved := save(c.subtask)
			if files := len(saved.Snapshots[0].Files); files > 32 || storedBytes(saved) > 3*full {
				t.Fatalf("checkpoint %d has %d files of %d bytes; a full copy has %d", round, files, storedBytes(saved), full)
			}
			if round%7 == 0 {
				c = startCounter(c.site, onHeap, 0, 1, saved)
			}
		}
	}
}

func TestExpiredEntriesGoWithoutBeingRead(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		task := newSubtask[int](newSite(t), 0, 1)
		withTTL := func(name string) state.Spec[int] {
			s := spec[int](name)
			s.TTL = time.Microsecond
			return s
		}
		v, l, m := state.NewValue(task.Table, withTTL("v")), state.NewList(task.Table, withTTL("l")), state.NewMap(task.Table, keyOf[int](), withTTL("m"))
		task.start(on, state.Source{})
		for key := range 5000 {
			task.use(key)
			v.Set(key)
			l.Append(key)
			m.Set(key, key)
		}
		full := storedBytes(save(task))
		task.clock.Wall++
		// Pebble frees the space in compactions of its own.
		for deadline := time.Now().Add(time.Minute); task.Size() > 0 || storedBytes(save(task)) > full/2; time.Sleep(10 * time.Millisecond) {
			task.Tick()
			if time.Now().After(deadline) {
				t.Fatalf("%d entries are in memory, and %d bytes of %d in storage", task.Size(), storedBytes(save(task)), full)
			}
		}
	})
}

func TestACheckpointLeavesOutAMapsExpiredEntries(t *testing.T) {
	for _, on := range []setup{onHeap, onPebble} {
		uploadAfter := func(wait int64) int64 {
			task, declared := newSubtask[int](newSite(t), 0, 1), spec[int]("m")
			declared.TTL = time.Microsecond
			m := state.NewMap(task.Table, keyOf[int](), declared)
			task.start(on, state.Source{})
			task.use(1)
			for i := range 50_000 {
				m.Set(i, i)
			}
			task.clock.Wall += wait
			_, uploaded := task.upload(task.freeze())
			return uploaded
		}
		if live, expired := uploadAfter(0), uploadAfter(1); expired > live/20 {
			t.Errorf("%s: expired entries took %d bytes, and as many live ones %d", on.name, expired, live)
		}
	}
}

func TestKeysThatComeAndGoLeaveNothing(t *testing.T) {
	task, expiring := newSubtask[[2]int](newSite(t), 0, 1), spec[int]("expiring")
	expiring.TTL = 100 * time.Microsecond
	seen, v, timer := state.NewValue(task.Table, expiring), state.NewValue(task.Table, spec[int]("v")), state.NewTimer(task.Table, "t", false)
	task.start(onHeap, state.Source{})
	before := liveHeap()
	for i := range 200_000 {
		task.clock.Wall++
		task.use([2]int{i, i})
		seen.Set(1)
		v.Set(1)
		v.Clear()
		timer.Set(math.MaxInt64)
		timer.Clear()
		if i%50_000 == 0 {
			save(task)
		}
	}
	if grown := liveHeap() - before; grown > 1<<20 {
		t.Fatalf("100 live keys take %d bytes", grown)
	}
	runtime.KeepAlive(task)
}

// One key has a list and a map, and many have timers, each several times the size of the cache.
func TestPebbleStaysWithinItsMemory(t *testing.T) {
	const entries, memory = 50_000, 2 << 20
	task := newSubtask[int](newSite(t), 0, 1)
	l, m := state.NewList(task.Table, spec[[32]int]("l")), state.NewMap(task.Table, keyOf[int](), spec[[32]int]("m"))
	timer := state.NewTimer(task.Table, "t", false)
	task.start(setup{"", onDisk.open, memory}, state.Source{})
	before := liveHeap()
	step := func(what string, i, got int) {
		if got != i {
			t.Fatalf("%s: got %d, want %d", what, got, i)
		}
		if i%(entries/2) == entries/2-1 {
			if grown := liveHeap() - before; grown > 10<<20 { // Pebble has a least size of its own
				t.Fatalf("%s: the heap has grown by %d bytes at entry %d", what, grown, i)
			}
		}
	}
	task.use(0)
	for i := range entries {
		l.Append([32]int{i})
		m.Set(i, [32]int{i})
		step("write", i, i)
	}
	next := 0
	for element := range l.All() {
		step("list", next, element[0])
		next++
	}
	for i := range entries { // as a queue
		for k, value := range m.All() {
			step("map", i, value[0])
			m.Delete(k)
			break
		}
	}
	for key := range entries {
		task.use(key)
		timer.Set(int64(key))
	}
	for i := range entries {
		task.keys.Deselect()
		timer.Fire(math.MaxInt64)
		step("timers", i, task.keys.Current())
	}
	task.keys.Deselect()
	if left := task.Entries(); len(left) != 1 || left["l"] != entries || next != entries {
		t.Fatalf("%v is left, and the list gave %d elements; want only the list's %d", left, next, entries)
	}
}

func TestFlatStateDoesNotAllocate(t *testing.T) {
	task := newSubtask[string](newSite(t), 0, 1)
	v, m := state.NewValue(task.Table, spec[int]("v")), state.NewMap(task.Table, keyOf[string](), spec[int]("m"))
	panes, timer := state.NewMap(task.Table, keyOf[int64](), spec[int]("panes")), state.NewTimer(task.Table, "t", false)
	keys, at := []string{"short", "a key that does not fit in a slot"}, int64(0)
	allocations := testing.AllocsPerRun(100, func() {
		task.keys.Resolve(keys)
		for i := range keys {
			task.keys.Select(i)
			at++
			n, _ := v.Get()
			v.Set(n + 1)
			n, _ = m.Get("page")
			m.Set("page", n+1)
			for pane := range panes.From(0) {
				panes.Delete(pane)
			}
			panes.Set(at, n)
			timer.Set(at)
		}
		task.keys.Deselect()
		timer.Next()
		task.Maintain()
	})
	if allocations > 0 {
		t.Fatalf("a run makes %v allocations", allocations)
	}
}

func TestATableBorrowsTheMemoryThatOthersLeave(t *testing.T) {
	const memory, keys = 16 << 20, 30_000 // They take over half of the tables' share.
	s, pool := newSite(t), pebble.NewPool(memory)
	fill := func() (task *subtask[int]) {
		task = newSubtask[int](s, 0, 1)
		v := state.NewValue(task.Table, spec[[8]int]("v"))
		task.start(setup{"", pool.New, memory / 2}, state.Source{})
		task.each(keys, func(i int) int { return i }, func(int) { v.Set([8]int{}) }, func() {})
		return task
	}
	first := fill()
	second := fill()
	if first.Size() != keys || second.Size() == keys {
		t.Fatalf("the tables hold %d and %d keys; want all %d in the first, and no room for them in the second", first.Size(), second.Size(), keys)
	}
	check(t, errors.Join(first.backend.Close(), second.backend.Close()))
	if third := fill(); third.Size() != keys {
		t.Fatalf("a table holds %d of %d keys after the others have closed", third.Size(), keys)
	}
}
