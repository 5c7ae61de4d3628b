package state_test

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/state"
)

// A handle is a state of any kind and type, seen as numbers under numbers.
// A value has the one key 0, and a list's keys mean nothing.
type handle struct {
	get    func(k int) (int, bool)
	set    func(k, v int)
	delete func(k int)
	clear  func()
	from   func(k int) iter.Seq2[int, int]
	// update replaces the value under k by v in place, and returns the old one, or 0. Lists lack it.
	update func(k, v int) (old int)
	// Only maps have these.
	length      func() int
	keys        iter.Seq[int]
	backward    iter.Seq2[int, int]
	last        func() (k, v int, ok bool)
	floor       func(last int) (k, v int, ok bool)
	deleteRange func(first, end int)
	replace     func(old, k, v int)
	ceiling     func(first int) (k, v int, ok bool)
}

type kind int

const (
	valueKind kind = iota
	listKind
	intMapKind
	textMapKind
	kinds
)

// A modelState says how the job declares one state now.
type modelState struct {
	name        string
	kind        kind
	version     int // of its type
	ttl         int64
	byEventTime bool
}

// The versions of a state's type are int32, int64, tagged and extended.
const lastVersion = 3

type tagged struct {
	N    int64
	Tags []string
}

type extended struct {
	Extra *int
	Tags  []string
	N     int64
}

func tagsOf(n int64) []string { return []string{strings.Repeat("t", int(n%40))} }

func (s modelState) declare(t *state.Table) handle {
	number := func(n int64, tags []string) int {
		if n != 0 && tags[0] != tagsOf(n)[0] {
			panic(fmt.Sprintf("%d has the tags %q", n, tags))
		}
		return int(n)
	}
	switch s.version {
	case 0:
		return declareAs(t, s, func(v int) int32 { return int32(v) }, func(v int32) int { return int(v) })
	case 1:
		return declareAs(t, s, func(v int) int64 { return int64(v) }, func(v int64) int { return int(v) })
	case 2:
		return declareAs(t, s, func(v int) tagged { return tagged{int64(v), tagsOf(int64(v))} },
			func(v tagged) int { return number(v.N, v.Tags) })
	}
	return declareAs(t, s, func(v int) extended { return extended{N: int64(v), Tags: tagsOf(int64(v))} },
		func(v extended) int { return number(v.N, v.Tags) })
}

func declareAs[T any](t *state.Table, s modelState, wrap func(int) T, unwrap func(T) int) handle {
	declared := spec[T](s.name)
	declared.TTL, declared.ByEventTime = time.Duration(s.ttl)*time.Microsecond, s.byEventTime
	if s.version >= 2 {
		declared.Migrations = append(declared.Migrations, must(state.Migrate(func(old int64) (T, error) { return wrap(int(old)), nil })))
	}
	switch s.kind {
	case valueKind:
		return valueHandle(state.NewValue(t, declared), wrap, unwrap)
	case listKind:
		return listHandle(state.NewList(t, declared), wrap, unwrap)
	case intMapKind:
		m := state.NewMap(t, keyOf[int16](), declared)
		return mapHandle(m, func(k int) int16 { return int16(k - 100) }, func(k int16) int { return int(k) + 100 }, wrap, unwrap)
	}
	return mapHandle(state.NewMap(t, keyOf[string](), declared), textOf, numberOf, wrap, unwrap)
}

// textOf keeps the order of numbers. It gives an empty text, short ones, and long ones that start alike.
func textOf(k int) string {
	switch {
	case k == 0:
		return ""
	case k < 10:
		return fmt.Sprint("/", k)
	}
	return fmt.Sprintf("/page/of/%05d", k)
}

func numberOf(text string) int {
	k, _ := strconv.Atoi(text[strings.LastIndex(text, "/")+1:])
	return k
}

func valueHandle[T any](v *state.Value[T], wrap func(int) T, unwrap func(T) int) handle {
	get := func(int) (int, bool) {
		if value, ok := v.Get(); ok {
			return unwrap(value), true
		}
		return 0, false
	}
	return handle{
		get: get, set: func(_, n int) { v.Set(wrap(n)) }, delete: func(int) { v.Clear() }, clear: v.Clear,
		update: func(_, n int) (old int) {
			v.Update(func(value *T) { old, *value = unwrap(*value), wrap(n) })
			return old
		},
		from: func(int) iter.Seq2[int, int] {
			return func(yield func(int, int) bool) {
				if n, ok := get(0); ok {
					yield(0, n)
				}
			}
		},
	}
}

func listHandle[T any](l *state.List[T], wrap func(int) T, unwrap func(T) int) handle {
	return handle{
		set: func(_, n int) { l.Append(wrap(n)) }, clear: l.Clear,
		from: func(int) iter.Seq2[int, int] {
			return func(yield func(int, int) bool) {
				for v := range l.All() {
					if !yield(0, unwrap(v)) {
						return
					}
				}
			}
		},
	}
}

func mapHandle[MK comparable, T any](m *state.Map[MK, T], key func(int) MK, number func(MK) int, wrap func(int) T, unwrap func(T) int) handle {
	entry := func(k MK, value T, ok bool) (int, int, bool) {
		if !ok {
			return 0, 0, false
		}
		return number(k), unwrap(value), true
	}
	numbered := func(all iter.Seq2[MK, T]) iter.Seq2[int, int] {
		return func(yield func(int, int) bool) {
			all(func(k MK, value T) bool { return yield(number(k), unwrap(value)) })
		}
	}
	return handle{
		get: func(k int) (int, bool) {
			if value, ok := m.Get(key(k)); ok {
				return unwrap(value), true
			}
			return 0, false
		},
		set: func(k, n int) { m.Set(key(k), wrap(n)) }, delete: func(k int) { m.Delete(key(k)) }, clear: m.Clear,
		replace: func(old, k, n int) { m.Replace(key(old), key(k), wrap(n)) },
		update: func(k, n int) (old int) {
			m.Update(key(k), func(value *T) { old, *value = unwrap(*value), wrap(n) })
			return old
		},
		ceiling:     func(first int) (int, int, bool) { return entry(m.Ceiling(key(first))) },
		floor:       func(last int) (int, int, bool) { return entry(m.Floor(key(last))) },
		last:        func() (int, int, bool) { return entry(m.Last()) },
		deleteRange: func(first, end int) { m.DeleteRange(key(first), key(end)) },
		length:      m.Len,
		backward:    numbered(m.Backward()),
		keys: func(yield func(int) bool) {
			m.Keys()(func(k MK) bool { return yield(number(k)) })
		},
		from: func(first int) iter.Seq2[int, int] {
			if first > 0 {
				return numbered(m.From(key(first)))
			}
			return numbered(m.All())
		},
	}
}
