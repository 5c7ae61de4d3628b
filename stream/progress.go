package stream

import (
	"time"

	"github.com/weirstream/weir/internal/eventtime"
)

// Progress is how far in event time the records that reach a subtask have come.
type Progress struct {
	// Watermark is the time before which a record is late. Subtasks that are chained to a source each have their own.
	Watermark time.Time
	// Idle says that the subtask's input is quiet or has ended, so that the job's time goes on without it.
	Idle bool
}

// NeedsProgress returns a function that tells a handler or hook the subtask's [Progress].
// If the operator's input has no event time, the job is refused with a message that names what needs it.
func (s *Subtask) NeedsProgress(what string) func() Progress {
	s.instance.NeedsEventTime(what)
	return func() Progress {
		p := s.op.InputProgress()
		return Progress{Watermark: eventtime.Time(p.Watermark), Idle: p.Activity != eventtime.Active}
	}
}
