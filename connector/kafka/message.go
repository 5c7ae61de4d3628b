package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Header is one of a record's headers.
type Header = kgo.RecordHeader

// Message is a value with the rest of its record.
type Message[T any] struct {
	Key   []byte
	Value T
	// Tombstone says that the record has no value.
	Tombstone bool
	Headers   []Header
	// Time is the record's timestamp. For zero, a sink takes the time of writing.
	Time time.Time

	// Topic, Partition and Offset say where a source found the record. A sink ignores them, unless [Format.WithTopic] chooses that topic.
	Topic     string
	Partition int32
	Offset    int64
}

// Messages is the format of whole records, whose values have the given format.
func Messages[T any](values Format[T]) Format[Message[T]] { return wrapped(values, messagesOf) }

func messagesOf[T any](values Format[T]) (messages Format[Message[T]]) {
	if values.Decode != nil {
		messages.Decode = func(r *kgo.Record) (m Message[T], err error) {
			m = Message[T]{
				Key: r.Key, Tombstone: r.Value == nil, Headers: r.Headers, Time: r.Timestamp.UTC(),
				Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
			}
			if !m.Tombstone {
				m.Value, err = values.Decode(r)
			}
			return m, err
		}
	}
	if values.Encode != nil {
		messages.Encode = messageEncoder(values.Encode)
		messages = messages.withEncoders(func() (encoder[Message[T]], error) { return messageEncoder(values.newEncoder()), nil })
	}
	if values.topic != nil {
		return messages.WithTopic(func(m Message[T]) string { return values.topic(m.Value) })
	}
	return messages
}

func messageEncoder[T any](encodeValue encoder[T]) encoder[Message[T]] {
	return func(m Message[T], r *kgo.Record) error {
		r.Key, r.Headers, r.Timestamp = m.Key, m.Headers, m.Time
		if m.Tombstone {
			return nil
		}
		return encodeValue(m.Value, r)
	}
}
