package kafka

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
)

// Format turns Kafka's records into values of type T and back. A source needs
// only Decode, and a sink only Encode. An error from either makes the record a reject.
type Format[T any] struct {
	// Decode may keep the record's slices. It runs for several partitions at once.
	Decode func(*kgo.Record) (T, error)
	// Encode sets an empty record's Value, and may set its Key, Headers and
	// Timestamp. The sink copies them before it encodes the next.
	Encode func(T, *kgo.Record) error
}

var errTombstone = errors.New("it is a tombstone, which has no value: wrap the format in kafka.Messages to read those")

// JSON is the format of values that are JSON, as encoding/json reads and writes it.
func JSON[T any]() Format[T] {
	return Format[T]{
		Decode: func(r *kgo.Record) (value T, err error) {
			text := bytes.TrimSpace(bytes.TrimPrefix(r.Value, []byte("\uFEFF")))
			switch {
			case r.Value == nil:
				return value, errTombstone
			// encoding/json would read each of these as something else, with no error.
			case string(text) == "null":
				return value, errors.New("its value is null")
			case !utf8.Valid(text):
				return value, errors.New("its value is not UTF-8")
			}
			err = json.Unmarshal(text, &value)
			return value, err
		},
		Encode: func(value T, r *kgo.Record) (err error) {
			r.Value, err = json.Marshal(value)
			return err
		},
	}
}

// Proto is the format of values that are protobuf messages, with no prefix. M is a generated pointer type.
func Proto[M proto.Message]() Format[M] {
	return Format[M]{
		Decode: func(r *kgo.Record) (message M, err error) {
			if r.Value == nil {
				return message, errTombstone
			}
			message = message.ProtoReflect().New().Interface().(M)
			return message, proto.Unmarshal(r.Value, message)
		},
		Encode: func(message M, r *kgo.Record) (err error) {
			// A message with no fields set is empty, which is not a tombstone.
			r.Value, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, message)
			return err
		},
	}
}

// Bytes is the format of values as they are. A tombstone is nil.
func Bytes() Format[[]byte] {
	return Format[[]byte]{
		Decode: func(r *kgo.Record) ([]byte, error) { return r.Value, nil },
		Encode: func(value []byte, r *kgo.Record) error {
			r.Value = value
			return nil
		},
	}
}

// WithKey returns a format that also gives each record a key, which chooses its partition.
func (f Format[T]) WithKey(key func(T) string) Format[T] {
	return Format[T]{Decode: f.Decode, Encode: func(value T, r *kgo.Record) error {
		err := f.Encode(value, r)
		r.Key = []byte(key(value))
		return err
	}}
}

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

	// Topic, Partition and Offset say where a source found the record. A sink ignores them.
	Topic     string
	Partition int32
	Offset    int64
}

// Messages is the format of whole records, whose values have the given format.
func Messages[T any](values Format[T]) (messages Format[Message[T]]) {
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
		messages.Encode = func(m Message[T], r *kgo.Record) error {
			if r.Key, r.Headers, r.Timestamp = m.Key, m.Headers, m.Time; m.Tombstone {
				return nil
			}
			return values.Encode(m.Value, r)
		}
	}
	return messages
}
