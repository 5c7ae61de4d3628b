package state_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/state"
)

func TestUpdateLeavesCopiesAndCheckpointsAlone(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		site := newSite(t)
		start := func(from state.Source) (*subtask[int], *state.Value[[]int], *state.Map[string, []int]) {
			task := newSubtask[int](site, 0, 1)
			v, m := state.NewValue(task.Table, spec[[]int]("v")), state.NewMap(task.Table, keyOf[string](), spec[[]int]("m"))
			task.start(on, from)
			task.use(1)
			return task, v, m
		}
		task, v, m := start(state.Source{})
		update := func(change func(*[]int)) {
			task.use(1)
			v.Update(change)
			m.Update("k", change)
		}
		expect := func(want int) {
			t.Helper()
			value, _ := v.Get()
			entry, _ := m.Get("k")
			if !slices.Equal(value, []int{want}) || !slices.Equal(entry, []int{want}) {
				t.Fatalf("the value is %v and the entry %v, want [%d]", value, entry, want)
			}
			value[0], entry[0] = -1, -1
		}
		increment := func(s *[]int) { (*s)[0]++ }
		update(func(s *[]int) { *s = append(*s, 1) })
		expect(1)
		update(increment)
		frozen := task.freeze()
		update(increment)
		expect(3)
		saved, _ := task.upload(frozen)
		task, v, m = start(saved)
		expect(2)
	})
}

func TestUpdateDoesNotAllocate(t *testing.T) {
	task := newSubtask[int](newSite(t), 0, 1)
	flat, v := state.NewValue(task.Table, spec[int]("flat")), state.NewValue(task.Table, spec[map[string]int]("v"))
	m := state.NewMap(task.Table, keyOf[string](), spec[tagged]("m"))
	task.use(1)
	v.Set(map[string]int{"a": 0})
	allocations := testing.AllocsPerRun(1000, func() {
		flat.Update(func(n *int) { *n++ })
		v.Update(func(counts *map[string]int) { (*counts)["a"]++ })
		m.Update("k", func(value *tagged) { value.N++ })
	})
	if allocations > 0 {
		t.Fatalf("three updates make %v allocations", allocations)
	}
}

func TestUpdateDropsFieldsThatAreLeftOut(t *testing.T) {
	type partly struct {
		Kept    int
		Dropped int `weir:"-"`
	}
	task := newSubtask[int](newSite(t), 0, 1)
	v := state.NewValue(task.Table, spec[partly]("v"))
	task.use(1)
	var seen partly
	v.Update(func(p *partly) { *p = partly{1, 1} })
	v.Update(func(p *partly) { seen = *p })
	if seen != (partly{Kept: 1}) {
		t.Fatalf("the second update got %+v", seen)
	}
}

// Each value takes a short string from a large batch, or grows by itself.
func TestOpenValuesStayWithinTheMemory(t *testing.T) {
	const updates, batchBytes = 2000, 16 << 10
	for _, fromBatch := range []bool{true, false} {
		task := newSubtask[int](newSite(t), 0, 1)
		v := state.NewValue(task.Table, spec[[]string]("v"))
		task.start(setup{"", onDisk.open, 4 << 20}, state.Source{})
		before := liveHeap()
		for key := range updates {
			text := strings.Repeat("x", batchBytes)
			if fromBatch {
				task.Received(batchBytes)
				text = text[:1]
			}
			task.use(key)
			v.Update(func(texts *[]string) { *texts = append(*texts, text) })
		}
		if grown := liveHeap() - before; grown > 10<<20 {
			t.Fatalf("the heap has grown by %d bytes; from a batch: %v", grown, fromBatch)
		}
		runtime.KeepAlive(v)
	}
}
