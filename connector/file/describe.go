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
