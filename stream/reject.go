package stream

import (
	"slices"

	"go.uber.org/zap"

	"github.com/weirstream/weir/taskmanager/task"
)

// Reject is a record that a source could not decode, or that a sink could not write.
type Reject struct {
	// Operator is the id of the source or sink. Weir fills it in.
	Operator string `json:"operator"`
	// Position says where the record is, such as a file and line. It must be the
	// same on every attempt, since `weir resume --skip` goes by it.
	Position string `json:"position"`
	Reason   string `json:"reason"`
	// Data is the record itself, as far as it can be given.
	Data []byte `json:"data"`
}

// ConnectorOption adjusts a source or a sink.
type ConnectorOption = Option

// RejectsTo sends a source's or sink's rejects to a side output. Without it, a reject fails the job.
func RejectsTo(side *Side[Reject]) Option {
	return func(s *Subtask) { s.reject = side.Emitter(s) }
}

// Reject gives up a record, from a sink's handler. It returns nil if the job
// has a stream for rejects or has been told to skip this one, and otherwise the
// error for the handler to return.
func (s *Subtask) Reject(r Reject) error {
	if s.reject == nil {
		return s.SkipOrFail(r)
	}
	r.Operator = s.ID()
	s.Counter("rejected").Add(1)
	s.reject(r)
	return nil
}

// TakesRejects reports whether the job has a stream for the operator's rejects.
func (s *Subtask) TakesRejects() bool { return s.reject != nil }

// SkipOrFail is Reject for a record that is refused as it is committed, when no
// stream can take it any more. It is safe to call from any goroutine.
func (s *Subtask) SkipOrFail(r Reject) error {
	if slices.Contains(s.op.Place.Skip, task.ValidText(r.Position)) {
		s.Counter("skipped").Add(1)
		s.Logger().Warn("skipped a record as told", zap.String("position", r.Position), zap.String("reason", r.Reason))
		return nil
	}
	return task.Skippable(r.Position, r.Reason)
}
