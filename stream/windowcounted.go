package stream

import "time"

// Counted windows hold n of a key's records each, in the order in which they come. So that no record waits for ever, one
// that is not full fires when it has been open for patience on the wall clock, or when the job ends.
//
// They need no event time, and no record is late. A window's bounds are the wall times of its first and last records.
func Counted(n int, patience time.Duration) Windows {
	return Windows{kind: byCount, count: n, size: patience, wall: true}
}

// countedWindow is the one window by count that a key can have open.
type countedWindow[Acc any] struct {
	Start, Last, Count int64
	Value              Acc
}

func newCounted[K comparable, T, Acc any](s *Scope[K], w Windows, name string, f fold[T, Acc], r results[Acc]) windower[T] {
	var (
		open   = NewValue[countedWindow[Acc]](s, name, keptFor(f.settings+w.String()))
		clock  = s.op.Clock
		own    = f.owner(s.Subtask)
		adding T
		count  int64
		firing Acc
	)
	guardedFire := guardWindows(s, r.setAside, func(at span) { r.fire(at, firing) })
	fire := func(early bool) {
		window, ok := open.Get()
		if !ok {
			return
		}
		firing = window.Value
		guardedFire(span{start: window.Start, last: window.Last, end: window.Last, early: early, wall: true})
		if early {
			return
		}
		open.Clear()
		if r.forget != nil {
			r.forget(window.Last + 1)
		}
	}
	due := newNamedAlarm(s, "due", true, func(int64) int64 {
		fire(false)
		return never
	})
	addInPlace := func(window *countedWindow[Acc]) {
		if window.Count == 0 {
			window.Start, window.Value = clock.Record, f.first(adding)
		} else {
			window.Value = f.add(window.Value, adding)
		}
		window.Last = clock.Record
		window.Count++
		count = window.Count
	}
	add := func(record T) bool {
		stamp, now := clock.Record, s.table.WallTime()
		adding, clock.Record = own(record), now
		open.Update(addInPlace)
		clock.Record = stamp
		switch count {
		case int64(w.count):
			due.Clear()
			fire(false)
		case 1:
			due.Set(now + w.size.Microseconds())
		}
		return true
	}
	return windower[T]{add: add, fireOpen: func(int64) { fire(true) }}
}
