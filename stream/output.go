package stream

import (
	"context"
	"time"
)

// Output takes what a [Reader] finds in one split. Each call waits until the
// subtask has dealt with it, which is how backpressure reaches the source, and
// fails only when Read must return: the subtask has stopped, or a [Split] that is Reopenable must wait for its turn.
type Output[T, P any] struct {
	reading *reading[T, P]
	split   *split[T, P]
}

// offer is what a reader waits for the subtask to deal with: records, or else a change.
type offer[T, P any] struct {
	records []T
	after   func(int) P
	next    int
	change  func()
}

// Emit emits a record, and moves the split to the position after it.
func (o *Output[T, P]) Emit(record T, after P) error {
	return o.EmitAll([]T{record}, func(int) P { return after })
}

// EmitAll emits several records, which is far cheaper for each. A checkpoint may
// fall between any two, so after(i) must give the position after records[i].
// Both arguments are free for reuse once it returns.
func (o *Output[T, P]) EmitAll(records []T, after func(i int) P) error {
	if len(records) == 0 {
		return nil
	}
	return o.offer(offer[T, P]{records: records, after: after})
}

// Advance moves the split past something that is no record, such as a header.
func (o *Output[T, P]) Advance(to P) error {
	return o.offer(offer[T, P]{change: func() { o.split.Position = to }})
}

// Reject gives up a record that cannot be decoded, and moves the split past it.
// See [RejectsTo] for what becomes of it.
func (o *Output[T, P]) Reject(r Reject, after P) error {
	return o.offer(offer[T, P]{change: func() {
		o.reading.s.check(o.reading.s.Reject(r))
		o.split.Position = after
	}})
}

// CaughtUp says that the split has nothing more for now. An endless split must
// say so before it waits: only then can it become idle, or count as loaded.
func (o *Output[T, P]) CaughtUp() error {
	return o.offer(offer[T, P]{change: func() {
		o.split.caughtUp = true
		o.reading.markLoaded(o.split)
	}})
}

// StepAside lets other splits be read while this one waits for the rest of its data.
// Unlike CaughtUp, it leaves the split holding the watermark and the first load of a table.
func (o *Output[T, P]) StepAside() error {
	return o.offer(offer[T, P]{change: func() {
		if !o.split.Endless {
			o.split.Endless = true
			o.reading.bounded--
		}
	}})
}

// Behind takes back CaughtUp when there may be records that cannot be read yet,
// as in an outage, so that the split is not idle. Emitting takes it back too.
func (o *Output[T, P]) Behind() error {
	return o.offer(offer[T, P]{change: func() { o.split.caughtUp, o.split.quiet = false, 0 }})
}

// Promise moves the split's watermark with no record: none that follows is earlier than t.
func (o *Output[T, P]) Promise(t time.Time) error {
	return o.offer(offer[T, P]{change: func() {
		o.split.reach(clampedMicros(t)+o.reading.time.disorder, time.Now())
	}})
}

func (o *Output[T, P]) offer(offer offer[T, P]) error {
	if !o.split.parking {
		o.post(offer)
		select {
		case <-o.split.taken:
		case <-o.reading.s.op.Ended():
			return context.Canceled
		}
	}
	if o.split.parking {
		return errParked
	}
	return nil
}

func (o *Output[T, P]) post(offer offer[T, P]) {
	o.split.offer = offer
	o.reading.inbox.add(o.split)
	o.reading.s.op.Wake()
}
