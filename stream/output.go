package stream

import (
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/source"
)

// Output takes what a [Reader] finds in one split. Each call waits until the
// subtask has dealt with it, which is how backpressure reaches the source, and
// fails only when Read must return: the subtask has stopped, or a [Split] that is Reopenable must wait for its turn.
type Output[T, P any] struct{ to *source.Output[T, P] }

// Emit emits a record, and moves the split to the position after it.
func (o *Output[T, P]) Emit(record T, after P) error {
	return o.EmitAll([]T{record}, func(int) P { return after })
}

// EmitAll emits several records, which is far cheaper for each. A checkpoint may
// fall between any two, so after(i) must give the position after records[i].
// Both arguments are free for reuse once it returns.
func (o *Output[T, P]) EmitAll(records []T, after func(i int) P) error {
	return o.to.EmitAll(records, after)
}

// Advance moves the split past something that is no record, such as a header.
func (o *Output[T, P]) Advance(to P) error { return o.to.Advance(to) }

// Reject gives up a record that cannot be decoded, and moves the split past it.
// See [RejectsTo] for what becomes of it.
func (o *Output[T, P]) Reject(r Reject, after P) error {
	return o.to.Reject(r.Position, r.Reason, r.Data, after)
}

// CaughtUp says that the split has nothing more for now. An endless split must
// say so before it waits: only then can it become idle, or count as loaded.
func (o *Output[T, P]) CaughtUp() error { return o.to.CaughtUp() }

// StepAside lets other splits be read while this one waits for the rest of its data.
// Unlike CaughtUp, it leaves the split holding the watermark and the first load of a table.
func (o *Output[T, P]) StepAside() error { return o.to.StepAside() }

// Behind takes back CaughtUp when there may be records that cannot be read yet,
// as in an outage, so that the split is not idle. Emitting takes it back too.
func (o *Output[T, P]) Behind() error { return o.to.Behind() }

// Promise moves the split's watermark with no record: none that follows is earlier than t.
func (o *Output[T, P]) Promise(t time.Time) error {
	return o.to.Promise(eventtime.Clamp(t))
}
