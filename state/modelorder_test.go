package state_test

import (
	"maps"
	"math"
	"slices"
)

// useOrder tries one of the methods that count a map, go through it backward, or take its keys alone.
func (w *world[K]) useOrder(task *modelTask[K], p place, k int) {
	h := task.handles[p.state]
	switch w.IntN(6) {
	case 0:
		for range 3 { // The length must follow changes.
			if got, want := h.length(), len(w.live(p)); got != want {
				w.Fatalf("%+v of key %d has the length %d, want %d", w.states[p.state], p.key, got, want)
			}
			w.set(task, p, k+w.IntN(3))
			w.delete(task, p, k+w.IntN(3))
		}
	case 1:
		if got, want := slices.Collect(h.keys), w.keysFrom(p, 0); !slices.Equal(got, want) {
			w.Fatalf("%+v of key %d has the keys %v, want %v", w.states[p.state], p.key, got, want)
		}
	case 2:
		at, got, ok := h.last()
		w.compareFloor(p, math.MaxInt, at, got, ok)
	case 3:
		at, got, ok := h.floor(k)
		w.compareFloor(p, k, at, got, ok)
	case 4:
		first, end := k*w.IntN(2), max(0, k-2+w.IntN([]int{8, 400}[w.IntN(2)]))
		h.deleteRange(first, end)
		maps.DeleteFunc(w.entries[p], func(k int, _ modelEntry) bool { return first <= k && k < end })
	default:
		w.walkBackward(task, p, []int{5, 200}[w.IntN(2)])
	}
}

// compareFloor checks that an entry is the model's last one up to a key.
func (w *world[K]) compareFloor(p place, last, k, got int, ok bool) {
	want := -1
	for candidate := range w.live(p) {
		if candidate <= last {
			want = max(want, candidate)
		}
	}
	if ok != (want >= 0) || ok && (k != want || got != w.entries[p][k].value) {
		w.Fatalf("%+v of key %d has %d under %d, %v up to %d, want the entry under %d", w.states[p.state], p.key, got, k, ok, last, want)
	}
}

// walkBackward compares up to limit entries from the end, and changes the map as it goes.
func (w *world[K]) walkBackward(task *modelTask[K], p place, limit int) {
	last := math.MaxInt
	for k, got := range task.handles[p.state].backward {
		w.compareFloor(p, last, k, got, true)
		last, limit = k-1, limit-1
		if limit == 0 {
			return
		}
		switch near := max(0, k-4+w.IntN(6)); w.IntN(4) {
		case 0:
			w.set(task, p, near)
		case 1:
			w.delete(task, p, near)
		}
	}
	w.compareFloor(p, last, 0, 0, false)
}
