package stream_test

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/stream"
)

// This file computes windows and joins the naive way: it keeps every record, and works each result out afresh.

// visit is a record whose time is in microseconds.
type visit struct {
	Key, ID, At int
	Right       bool
}

func (v visit) key() int        { return v.Key }
func (v visit) time() time.Time { return time.UnixMicro(int64(v.At)) }

// outcome is any operator's result, with the event time that it had.
type outcome struct {
	Operator               string
	Key, Start, End, Stamp int
	Value                  string
	Late                   bool
}

// shape is some windows, in microseconds. With no slide, they are sessions and size is their gap.
type shape struct{ size, slide, offset, lateness int }

func micros(n int) time.Duration { return time.Duration(n) * time.Microsecond }

func (s shape) windows() stream.Windows {
	if s.slide == 0 {
		return stream.Sessions(micros(s.size)).AllowLateness(micros(s.lateness))
	}
	return stream.Sliding(micros(s.size), micros(s.slide)).Offset(micros(s.offset)).AllowLateness(micros(s.lateness))
}

// naiveWindow fires when the watermark is past its last instant.
type naiveWindow struct {
	key, start, end, last int
	visits                []visit
}

func (w naiveWindow) holds(v visit) bool { return v.Key == w.key && w.start <= v.At && v.At <= w.last }

// cut returns the windows that hold any of the visits.
func (s shape) cut(visits []visit) (windows []naiveWindow) {
	visits = slices.Clone(visits)
	slices.SortStableFunc(visits, func(a, b visit) int { return a.At - b.At })
	index := map[[2]int]int{}
	add := func(id [2]int, w naiveWindow, v visit) {
		if _, ok := index[id]; !ok {
			index[id], windows = len(windows), append(windows, w)
		}
		windows[index[id]].visits = append(windows[index[id]].visits, v)
	}
	for _, v := range visits {
		if id := [2]int{v.Key}; s.slide == 0 {
			if i, ok := index[id]; ok && v.At > windows[i].end {
				delete(index, id)
			}
			add(id, naiveWindow{key: v.Key, start: v.At}, v)
			windows[index[id]].end, windows[index[id]].last = v.At+s.size, v.At+s.size
			continue
		}
		for start := v.At - s.size + 1; start <= v.At; start++ {
			if (start-s.offset)%s.slide == 0 {
				add([2]int{v.Key, start}, naiveWindow{key: v.Key, start: start, end: start + s.size, last: start + s.size - 1}, v)
			}
		}
	}
	return windows
}

// outcomes returns what the operators of [everyWindow] make of a window.
func (w naiveWindow) outcomes(late bool) (all []outcome) {
	add := func(operator string, value any) {
		all = append(all, outcome{operator, w.key, w.start, w.end, w.last, fmt.Sprint(value), late})
	}
	sum, latest, times := 0, 0, []int{}
	var lefts, rights []int
	for _, v := range w.visits {
		sum, latest, times = sum+v.ID, max(latest, v.ID), append(times, v.At)
		if v.Right {
			rights = append(rights, v.ID)
		} else {
			lefts = append(lefts, v.ID)
		}
	}
	add("sum", sum)
	add("reduce", latest)
	add("aggregate", slices.Sorted(slices.Values(slices.Concat(lefts, rights))))
	add("collect", times)
	add("cogroup", [2]int{len(lefts), len(rights)})
	for _, left := range lefts {
		for _, right := range rights {
			add("join", [2]int{left, right})
		}
	}
	return all
}

// naiveWindows follows a watermark record by record.
type naiveWindows struct {
	shape
	watermark int
	accepted  []visit
	fired     []naiveWindow
}

const beforeTime, afterTime = math.MinInt / 2, math.MaxInt / 2

func (m *naiveWindows) open(w naiveWindow) bool { return w.last+m.lateness >= m.watermark }

// add returns the results that a record causes at once, and whether it is on time.
func (m *naiveWindows) add(v visit) (results []outcome, onTime bool) {
	takes := func(w naiveWindow) bool { return w.holds(v) && m.open(w) }
	if m.slide > 0 {
		onTime = slices.ContainsFunc(m.cut([]visit{v}), takes)
	} else {
		onTime = v.At+m.lateness >= m.watermark || slices.ContainsFunc(m.cut(m.accepted), takes)
	}
	if !onTime {
		return nil, false
	}
	m.accepted = append(m.accepted, v)
	for _, w := range m.cut(m.accepted) {
		if takes(w) && w.last < m.watermark {
			results, m.fired = append(results, w.outcomes(true)...), append(m.fired, w)
		}
	}
	return results, true
}

func (m *naiveWindows) advance(watermark int) (results []outcome) {
	for _, w := range m.cut(m.accepted) {
		if m.watermark <= w.last && w.last < watermark {
			revises := m.slide == 0 && slices.ContainsFunc(m.fired, func(part naiveWindow) bool { return w.holds(part.visits[0]) })
			results, m.fired = append(results, w.outcomes(revises)...), append(m.fired, w)
		}
	}
	m.watermark = max(m.watermark, watermark)
	return results
}

// naiveInterval returns the pairs that a visit makes with those before it.
func naiveInterval(before []visit, v visit, from, to int) (pairs []outcome) {
	for _, other := range before {
		left, right := other, v
		if other.Right {
			left, right = v, other
		}
		if apart := right.At - left.At; other.Key == v.Key && other.Right != v.Right && from <= apart && apart <= to {
			pairs = append(pairs, outcome{Operator: "interval", Key: v.Key, Stamp: max(v.At, other.At), Value: fmt.Sprint([2]int{left.ID, right.ID})})
		}
	}
	return pairs
}
