package state_test

import (
	"maps"
	"math"
	"slices"
)

// work moves the clocks, and handles some runs of records and some timers.
func (w *world[K]) work() {
	for range w.IntN(8) {
		w.wall += w.Int64N(8)
		w.eventTime += w.Int64N(8)
		for _, task := range w.tasks {
			task.clock.Wall = w.wall
		}
		task := w.tasks[w.IntN(len(w.tasks))]
		task.clock.Watermark = max(task.clock.Watermark, w.eventTime-w.Int64N(60))
		for _, key := range task.owned {
			w.watermarks[key] = max(w.watermarks[key], task.clock.Watermark)
		}
		if len(task.owned) > 0 {
			w.run(task)
		}
		w.fire(task, w.IntN(len(task.timers)))
		task.Maintain()
		if w.IntN(3) == 0 {
			task.Tick()
		}
	}
}

func (w *world[K]) run(task *modelTask[K]) {
	keys := make([]K, 1+w.IntN(60))
	for i := range keys {
		hot := min(len(task.owned), []int{2, math.MaxInt}[w.IntN(2)])
		keys[i] = w.keys[task.owned[w.IntN(hot)]]
	}
	task.Received([]int{0, 0, 4 << 10, 40 << 20}[w.IntN(4)]) // which closes open values
	task.keys.Resolve(keys)
	defer task.keys.Deselect()
	for i := range len(keys) - w.IntN(2) { // A run may be abandoned.
		task.keys.Select(i)
		w.handle(task)
	}
}

// handle does a few things to the current key.
func (w *world[K]) handle(task *modelTask[K]) {
	key := w.numbers[task.keys.Current()]
	if got := task.Watermark(); got != w.watermarks[key] {
		w.Fatalf("key %d has the watermark %d, want %d", key, got, w.watermarks[key])
	}
	task.clock.Record = w.eventTime - w.Int64N(80)
	for range w.IntN(4) {
		if w.IntN(4) == 0 {
			w.useTimer(task, place{w.IntN(len(task.timers)), key})
		} else {
			w.useState(task, place{w.IntN(len(w.states)), key})
		}
	}
}

func (w *world[K]) useState(task *modelTask[K], p place) {
	kind, large := w.states[p.state].kind, p.key <= task.owned[min(1, len(task.owned)-1)]
	span := 12
	if large {
		span = 1500
	}
	k := w.IntN(span)
	switch choice := w.IntN(100); {
	case choice < 3 && large && kind != valueKind:
		for range w.IntN(700) {
			w.set(task, p, w.IntN(span))
		}
	case choice < 4 || choice < 12 && !large:
		w.clear(task, p)
	case choice < 25 && kind >= intMapKind:
		w.replace(task, p, w.ceiling(task, p, k), max(0, k-2+w.IntN(5)))
	case choice < 33 && kind >= intMapKind:
		w.useOrder(task, p, k)
	case choice < 44 && kind != listKind:
		w.update(task, p, k)
	case choice < 55:
		w.set(task, p, k)
	case choice < 70 && kind != listKind:
		w.get(task, p, k)
	case choice < 85 && kind != listKind:
		w.delete(task, p, k)
	default:
		w.walk(task, p, k*w.IntN(2), []int{1, 5, 300}[w.IntN(3)], w.IntN(2) == 0)
	}
}

// sub returns the model's key for an entry.
func (w *world[K]) sub(p place, k int) int {
	switch w.states[p.state].kind {
	case valueKind:
		return 0
	case listKind:
		return w.counter
	}
	return k
}

func (w *world[K]) set(task *modelTask[K], p place, k int) {
	task.handles[p.state].set(k, w.enter(task, p, k))
}

func (w *world[K]) replace(task *modelTask[K], p place, old, k int) {
	delete(w.entries[p], old)
	task.handles[p.state].replace(old, k, w.enter(task, p, k))
}

func (w *world[K]) update(task *modelTask[K], p place, k int) {
	want := w.live(p)[w.sub(p, k)].value
	if got := task.handles[p.state].update(k, w.enter(task, p, k)); got != want {
		w.Fatalf("%+v of key %d updates %d under %d, want %d", w.states[p.state], p.key, got, k, want)
	}
}

// enter puts a new value in the model, and returns it.
func (w *world[K]) enter(task *modelTask[K], p place, k int) int {
	w.counter++
	s, e := w.states[p.state], modelEntry{w.counter, math.MaxInt64}
	if s.byEventTime {
		e.expires = task.clock.Record + s.ttl
	} else if s.ttl != 0 {
		e.expires = w.wall + s.ttl
	}
	if w.entries[p] == nil {
		w.entries[p] = map[int]modelEntry{}
	}
	w.entries[p][w.sub(p, k)] = e
	return e.value
}

// ceiling compares the first entry from first on. It returns its key, or first if there is none.
func (w *world[K]) ceiling(task *modelTask[K], p place, first int) int {
	k, got, ok := task.handles[p.state].ceiling(first)
	ahead := w.keysFrom(p, first)
	if ok != (len(ahead) > 0) || ok && (k != ahead[0] || got != w.entries[p][k].value) {
		w.Fatalf("%+v of key %d has %d under %d, %v from %d on, want the first of %v", w.states[p.state], p.key, got, k, ok, first, ahead[:min(5, len(ahead))])
	}
	return max(first, k)
}

func (w *world[K]) keysFrom(p place, first int) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.live(p))), func(k int) bool { return k < first })
}

func (w *world[K]) get(task *modelTask[K], p place, k int) {
	got, ok := task.handles[p.state].get(k)
	if want, present := w.live(p)[w.sub(p, k)]; got != want.value || ok != present {
		w.Fatalf("%+v of key %d has %d, %v under %d, want %d, %v", w.states[p.state], p.key, got, ok, k, want.value, present)
	}
}

func (w *world[K]) delete(task *modelTask[K], p place, k int) {
	task.handles[p.state].delete(k)
	delete(w.entries[p], w.sub(p, k))
}

func (w *world[K]) clear(task *modelTask[K], p place) {
	task.handles[p.state].clear()
	delete(w.entries, p)
}

// walk compares up to limit entries from first on. If it meddles, it changes the state as it goes.
func (w *world[K]) walk(task *modelTask[K], p place, first, limit int, meddle bool) {
	s := w.states[p.state]
	isMap := s.kind >= intMapKind
	if !isMap {
		first = 0
	}
	ahead := w.keysFrom(p, first)
	for k, got := range task.handles[p.state].from(first) {
		if len(ahead) == 0 || isMap && k != ahead[0] || got != w.entries[p][ahead[0]].value {
			w.Fatalf("%+v of key %d yields %d under %d, want the entries under %v", s, p.key, got, k, ahead[:min(5, len(ahead))])
		}
		limit--
		if limit == 0 {
			return
		}
		ahead = ahead[1:]
		if meddle {
			ahead = w.meddle(task, p, k, ahead)
		}
	}
	if len(ahead) > 0 {
		w.Fatalf("%+v of key %d ends before the entry under %d", s, p.key, ahead[0])
	}
}

// meddle changes a state in a loop that is at k, and returns the keys that the loop should still yield.
func (w *world[K]) meddle(task *modelTask[K], p place, k int, ahead []int) []int {
	near := max(0, k-3+w.IntN(8))
	switch choice := w.IntN(400); {
	case choice == 0:
		w.clear(task, p)
		return nil
	case w.states[p.state].kind < intMapKind:
		w.set(task, p, 0)
		return ahead
	case choice < 100:
		w.set(task, p, near)
	case choice < 150:
		w.delete(task, p, near)
	default:
		w.delete(task, p, k)
		return ahead
	}
	i, listed := slices.BinarySearch(ahead, near)
	if listed {
		ahead = slices.Delete(ahead, i, i+1)
	}
	if e, ok := w.entries[p][near]; ok && near > k && e.expires > w.now(w.states[p.state], p.key) {
		ahead = slices.Insert(ahead, i, near)
	}
	return ahead
}

func (w *world[K]) useTimer(task *modelTask[K], p place) {
	switch w.IntN(6) {
	case 0:
		task.timers[p.state].Clear()
		delete(w.timers, p)
	case 1:
		w.compareTimer(task, p)
	default:
		w.timers[p] = w.eventTime - 50 + w.Int64N(40)*10
		task.timers[p.state].Set(w.timers[p])
	}
}

func (w *world[K]) compareTimer(task *modelTask[K], p place) (set bool) {
	want, set := w.timers[p]
	if got, ok := task.timers[p.state].Get(); got != want || ok != set {
		w.Fatalf("timer %d of key %d is %d, %v, want %d, %v", p.state, p.key, got, ok, want, set)
	}
	return set
}

func (w *world[K]) fire(task *modelTask[K], timer int) {
	for range w.IntN(20) {
		want, set := int64(0), false
		for _, key := range task.owned {
			if at, ok := w.timers[place{timer, key}]; ok && (!set || at < want) {
				want, set = at, true
			}
		}
		if got, ok := task.timers[timer].Next(); got != want || ok != set {
			w.Fatalf("timer %d is next at %d, %v, want %d, %v", timer, got, ok, want, set)
		}
		at, fired := task.timers[timer].Fire(w.eventTime)
		if due := set && want <= w.eventTime; fired != due || task.keys.Selected() != due {
			w.Fatalf("timer %d fired: %v, want %v", timer, fired, due)
		}
		if !fired {
			return
		}
		p := place{timer, w.numbers[task.keys.Current()]}
		if setting, ok := w.timers[p]; !ok || at != want || setting != want {
			w.Fatalf("timer %d fired at %d for key %d, whose setting is %d, %v; want %d", timer, at, p.key, setting, ok, want)
		}
		delete(w.timers, p)
		w.handle(task)
		task.keys.Deselect()
	}
}
