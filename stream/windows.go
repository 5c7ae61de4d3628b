package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/stream/graph"
)

// Windows says how time is cut into windows. Durations count to the microsecond.
type Windows struct {
	kind windowKind
	// size is the gap for sessions, and the patience for windows by count.
	size, slide, offset, lateness time.Duration
	// wall says that the windows go by the wall clock.
	wall bool

	zone     string
	firstDay time.Weekday
	count    int
}

type windowKind int

const (
	onGrid windowKind = iota // tumbling or sliding
	inSessions
	byCount
	days
	weeks
	months
)

// Tumbling windows follow one another, so each record is in one. They are
// aligned to the Unix epoch: those of an hour start on the hour in UTC.
func Tumbling(size time.Duration) Windows { return Sliding(size, size) }

// Sliding windows overlap: one of the given size starts after every slide.
//
// The size need not be a multiple of the slide. A record changes one accumulator and is stored at most once,
// however many windows hold it. A window merges those accumulators as it fires, so a day that slides by the
// minute merges up to 1,440 for each result.
func Sliding(size, slide time.Duration) Windows { return Windows{size: size, slide: slide} }

// Sessions are runs of a key's records with no more than gap between one and
// the next. A session ends gap after its last record.
func Sessions(gap time.Duration) Windows { return Windows{kind: inSessions, size: gap} }

// Offset makes tumbling or sliding windows start later by d. [Days], [Weeks]
// and [Months] then start when their zone's clocks show d after midnight.
func (w Windows) Offset(d time.Duration) Windows {
	w.offset = d
	return w
}

// AllowLateness keeps each window for d after it has fired. A record that comes
// in that time makes it fire again, with [Window.Late] set.
func (w Windows) AllowLateness(d time.Duration) Windows {
	w.lateness = d
	return w
}

// ByWallClock puts each record in the windows of the time at which it is handled, and fires those when the wall clock
// passes their end. They need no event time, and no record is late. A replay gives other results than a live run.
func (w Windows) ByWallClock() Windows {
	w.wall = true
	return w
}

// String describes the windows. Snapshots store the text, so it never changes.
func (w Windows) String() string {
	var text string
	switch {
	case w.kind == inSessions:
		text = fmt.Sprintf("sessions with a gap of %v", w.size)
	case w.kind == byCount:
		text = fmt.Sprintf("windows of %d records or %v", w.count, w.size)
	case w.kind == days:
		text = "days in " + w.zone
	case w.kind == weeks:
		text = fmt.Sprintf("weeks from %v in %s", w.firstDay, w.zone)
	case w.kind == months:
		text = "months in " + w.zone
	case w.size == w.slide:
		text = fmt.Sprintf("windows of %v", w.size)
	default:
		text = fmt.Sprintf("windows of %v every %v", w.size, w.slide)
	}
	if w.wall {
		text += " by the wall clock"
	}
	if w.offset != 0 {
		text += fmt.Sprintf(", offset by %v", w.offset)
	}
	if w.lateness != 0 {
		text += fmt.Sprintf(", with a lateness of %v", w.lateness)
	}
	return text
}

func (w Windows) check() error {
	switch {
	case w.kind == byCount && w.count < 1:
		return fmt.Errorf("%v would hold nothing: use a count of 1 or more", w)
	case !w.byCalendar() && w.size < time.Microsecond || w.kind == onGrid && w.slide < time.Microsecond:
		return fmt.Errorf("%v would hold nothing: use a microsecond or more", w)
	case w.slide > w.size:
		return fmt.Errorf("%v would leave records out: the size comes first, and then a slide that is no longer", w)
	case w.lateness < 0:
		return errors.New("the allowed lateness cannot be negative")
	case w.lateness > 0 && w.wall:
		return errors.New("no record is late by the wall clock or by count, so leave AllowLateness out")
	case w.kind == inSessions && w.offset != 0:
		return errors.New("sessions start with a record, so they can have no offset")
	case w.kind == byCount && w.offset != 0:
		return errors.New("windows by count start with a record, so they can have no offset")
	case w.firstDay < time.Sunday || w.firstDay > time.Saturday:
		return fmt.Errorf("weeks cannot start on day %d: use one of time.Sunday to time.Saturday", w.firstDay)
	case w.size%time.Microsecond != 0 || w.slide%time.Microsecond != 0 || w.offset%time.Microsecond != 0:
		return fmt.Errorf("%v are finer than event time: use whole microseconds", w)
	case w.byCalendar():
		_, err := loadZone(w.zone)
		return err
	}
	return nil
}

// merges reports whether a window is put together from parts that were aggregated apart.
func (w Windows) merges() bool { return w.kind == inSessions || w.kind == onGrid && w.size != w.slide }

func (w Windows) byCalendar() bool { return w.kind >= days }

// cuts returns the arithmetic of windows that are made of panes, and that have passed their check.
func (w Windows) cuts() cuts {
	if w.byCalendar() {
		location, _ := loadZone(w.zone)
		return calendar{w, location}
	}
	return grid{w.size.Microseconds(), w.slide.Microseconds(), w.offset.Microseconds()}
}

// parts returns a function that names the part of a window which holds a time. The records of one part share an
// accumulator. If windows are merged from parts, the name is a time that lies in just the windows that hold the part.
func (w Windows) parts() func(t int64) int64 {
	switch w.kind {
	case inSessions:
		return func(t int64) int64 { return t }
	case byCount:
		return func(int64) int64 { return eventtime.Earliest }
	}
	recent := recentPane{cuts: w.cuts()}
	return func(t int64) int64 { return recent.at(t).start }
}

// Window is one key's window, and what became of its records. Its event time is
// its last instant, so that it falls into the right window of a later operator.
type Window[K comparable, V any] struct {
	Key K `json:"key"`
	// The window holds the times from Start up to but not including End, except
	// that a session or a window by count includes its End. Both are cut to the years 1 to 9999.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Value V         `json:"value"`
	// Late says that a record within the allowed lateness caused this result. It
	// replaces the key's earlier results whose bounds lie within its own.
	Late bool `json:"late,omitempty"`
}

// Windowed is a keyed stream cut into windows, for [AggregateWindows] and the
// like. If it goes by event time, it must be told what to do with a record that comes when all its windows are over.
type Windowed[K comparable, T any] struct {
	in      Keyed[K, T]
	windows Windows
	late    latePolicy[T]
	// early is nil unless the job wants early results.
	early *earlyPolicy
}

// Window cuts each key's records into windows.
func (k Keyed[K, T]) Window(windows Windows) Windowed[K, T] {
	return Windowed[K, T]{in: k, windows: windows}
}

// DropLate drops late records. The operator's counter "late" counts them.
func (w Windowed[K, T]) DropLate() Windowed[K, T] {
	w.late = latePolicy[T]{drop: true}
	return w
}

// LateTo sends late records to a side output. The operator's counter "late" counts them.
func (w Windowed[K, T]) LateTo(side *Side[T]) Windowed[K, T] {
	w.late = latePolicy[T]{side: side}
	return w
}

// Whole gives all records the same key, for a window or a total over the whole
// stream. One subtask then gets them all, unless the operator combines them first, as [SumWindows] does with integers.
func Whole[T any](in Stream[T]) Keyed[struct{}, T] {
	return KeyBy(in, func(T) struct{} { return struct{}{} })
}

// latePolicy is what becomes of late records. The zero value is refused.
type latePolicy[T any] struct {
	drop bool
	side *Side[T]
}

// in returns the policy as it applies to some windows. By the wall clock no record is late, so none need be given.
func (p latePolicy[T]) in(w Windows) latePolicy[T] {
	p.drop = p.drop || w.wall
	return p
}

// handler declares the policy, and returns the function that takes a late record.
func (p latePolicy[T]) handler(s *Subtask) func(T) {
	count, emit := s.Counter("late"), func(T) {}
	if p.side != nil {
		emit = p.side.Emitter(s)
	} else if !p.drop {
		s.Refuse(errors.New("it does not say what becomes of late records: call LateTo or DropLate"))
	}
	return func(record T) {
		count.Add(1)
		emit(record)
	}
}

// mustBeTimed refuses an input that has no event time.
func (k Keyed[K, T]) mustBeTimed(s *Subtask, what string) {
	if !k.stream.feeds.Timed() {
		s.Refuse(graph.NoEventTime(what))
	}
}
