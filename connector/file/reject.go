package file

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/internal/describe"
	"github.com/weirstream/weir/stream"
)

// rejectOf names a record that a sink cannot write by its contents, since
// nothing else about it is the same on every attempt.
func rejectOf[T any](record T, reason error) stream.Reject {
	data := describe.Value(record)
	return stream.Reject{
		Position: fmt.Sprintf("record-%016x", xxh3.HashString(data)),
		Reason:   fmt.Sprintf("cannot write %.200q: %v", data, reason),
		Data:     []byte(data),
	}
}

// refuseRecord gives up a record that a sink cannot write.
func refuseRecord[T any](s *stream.Subtask, record T, reason error) error {
	reject := rejectOf(record, reason)
	if !s.TakesRejects() {
		reject.Reason += rejectsHint
	}
	return s.Reject(reject)
}

const rejectsHint = ". To send such records to a stream and go on, use stream.RejectsTo"

// reject gives up a record of a source. If that is to fail the job, the reason shows the start of the record.
func (p *pass[T]) reject(r stream.Reject) error {
	if !p.s.TakesRejects() {
		r.Reason += fmt.Sprintf(". The record is %.200q", r.Data[:min(len(r.Data), shownBytes)]) + rejectsHint
	}
	return p.out.Reject(r, p.at)
}
