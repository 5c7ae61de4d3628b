package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

// Decode implements [stream.Decoder]. The bytes are the value of one record that has no key.
func (r *reader[T]) Decode(raw []byte, emit func(T), reject func(stream.Reject)) error {
	record, err := r.format.Decode(&kgo.Record{Value: raw})
	switch {
	case err == nil:
		emit(record)
	case errors.Is(err, ErrNoValue):
	case stream.BlamesRecord(err):
		reject(stream.Reject{Reason: err.Error(), Data: raw})
	default:
		return err
	}
	return nil
}
