package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/stream/graph"
)

// Windows says how event time is cut into windows. Durations count to the microsecond.
type Windows struct {
	sessions bool
	// size is the gap, for sessions.
	size, slide, offset, lateness time.Duration
}

// Tumbling windows follow one another, so each record is in one. They are
// aligned to the Unix epoch: those of an hour start on the hour in UTC.
func Tumbling(size time.Duration) Windows { return Sliding(size, size) }

// Sliding windows overlap: one of the given size starts after every slide.
func Sliding(size, slide time.Duration) Windows { return Windows{size: size, slide: slide} }

// Sessions are runs of a key's records with no more than gap between one and
// the next. A session ends gap after its last record.
func Sessions(gap time.Duration) Windows { return Windows{sessions: true, size: gap} }

// Offset makes tumbling or sliding windows start later by d. For example, days
// in the zone UTC+8 start 8 hours sooner than in UTC, so their offset is -8 hours.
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

// String describes the windows. Snapshots store the text, so it never changes.
func (w Windows) String() string {
	var text string
	switch {
	case w.sessions:
		text = fmt.Sprintf("sessions with a gap of %v", w.size)
	case w.size == w.slide:
		text = fmt.Sprintf("windows of %v", w.size)
	default:
		text = fmt.Sprintf("windows of %v every %v", w.size, w.slide)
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
	case w.size < time.Microsecond || !w.sessions && w.slide < time.Microsecond:
		return fmt.Errorf("%v would hold nothing: use a microsecond or more", w)
	case w.slide > w.size:
		return fmt.Errorf("%v would leave records out: the size comes first, and then a slide that is no longer", w)
	case w.lateness < 0:
		return errors.New("the allowed lateness cannot be negative")
	case w.sessions && w.offset != 0:
		return errors.New("sessions start with a record, so they can have no offset")
	case w.size%time.Microsecond != 0 || w.slide%time.Microsecond != 0 || w.offset%time.Microsecond != 0:
		return fmt.Errorf("%v are finer than event time: use whole microseconds", w)
	}
	return nil
}

// merges reports whether a window is put together from parts that were aggregated apart.
func (w Windows) merges() bool { return w.sessions || w.size != w.slide }

// Window is one key's window, and what became of its records. Its event time is
// its last instant, so that it falls into the right window of a later operator.
type Window[K comparable, V any] struct {
	Key K `json:"key"`
	// The window holds the times from Start up to but not including End, except
	// that a session includes its End. Both are cut to the years 1 to 9999.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Value V         `json:"value"`
	// Late says that a record within the allowed lateness caused this result. It
	// replaces the key's earlier results whose bounds lie within its own.
	Late bool `json:"late,omitempty"`
}

// Windowed is a keyed stream cut into windows, for [AggregateWindows] and the
// like. It must be told what to do with a record that comes when all its windows are over.
type Windowed[K comparable, T any] struct {
	in      Keyed[K, T]
	windows Windows
	late    latePolicy[T]
}

// Window cuts each key's records into windows by their event time.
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
// stream. One subtask then gets them all, so aggregate by key first if they are many.
func Whole[T any](in Stream[T]) Keyed[struct{}, T] {
	return KeyBy(in, func(T) struct{} { return struct{}{} })
}

// latePolicy is what becomes of late records. The zero value is refused.
type latePolicy[T any] struct {
	drop bool
	side *Side[T]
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
