package stream

// Ordered is a keyed stream whose records are to be taken in order of event time, for [Sort] or [Match].
// It must be told what to do with a record that is behind the watermark.
type Ordered[K comparable, T any] struct {
	in   Keyed[K, T]
	late latePolicy[T]
}

// InOrder has each of a key's records wait until the watermark is past it.
// Records with the same time keep the order in which they came.
func (k Keyed[K, T]) InOrder() Ordered[K, T] { return Ordered[K, T]{in: k} }

// DropLate drops late records. The operator's counter "late" counts them.
func (o Ordered[K, T]) DropLate() Ordered[K, T] {
	o.late = latePolicy[T]{drop: true}
	return o
}

// LateTo sends late records to a side output. The operator's counter "late" counts them.
func (o Ordered[K, T]) LateTo(side *Side[T]) Ordered[K, T] {
	o.late = latePolicy[T]{side: side}
	return o
}

// Sort emits each key's records in order of event time. An operator that follows, and has the same key, gets them in that order.
func Sort[K comparable, T any](o Ordered[K, T], id string, options ...Option) Stream[T] {
	return process(o.in, "Sort", id, func(s *Scope[K], emit func(T)) func(T) error {
		waiting := newWaitingRoom[T](s)
		waiting.due = newAlarm(s, func(at int64) int64 { return waiting.release(at, emit) })
		return o.handler(s, waiting)
	}, options...)
}

func (o Ordered[K, T]) handler(s *Scope[K], waiting *waitingRoom[T]) func(T) error {
	o.in.mustBeTimed(s.Subtask, "InOrder")
	return orLate(waiting.add, o.late.handler(s.Subtask))
}

// waitingRoom keeps each key's records until the watermark is past them.
type waitingRoom[T any] struct {
	line timeline[T]
	kept numbering
	// due must call release. The operator sets it, since it may have other work for the same alarm.
	due *alarm
}

func newWaitingRoom[T any, K comparable](s *Scope[K]) *waitingRoom[T] {
	return &waitingRoom[T]{line: newTimeline[T](s, "waiting", ""), kept: newNumbering(s)}
}

// add keeps the current record, unless it is late, and reports whether it did.
func (w *waitingRoom[T]) add(record T) bool {
	t := w.line.clock.Record
	if t < w.due.table.Watermark() {
		return false
	}
	w.line.add(w.kept.next(), record)
	w.due.by(t + 1)
	return true
}

// release hands over the records before a watermark, each with its own time. It returns the watermark at which the next is due, or never.
func (w *waitingRoom[T]) release(watermark int64, take func(T)) (next int64) {
	for at := range w.line.records.Keys() {
		if at.Time >= watermark {
			return at.Time + 1
		}
		record, _ := w.line.records.Get(at)
		w.line.records.Delete(at)
		w.line.clock.Record = at.Time
		take(record)
	}
	w.kept.Clear()
	return never
}
