package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// Format turns Kafka's records into values of type T and back. A source needs
// only Decode, and a sink only Encode. An error from either makes the record a
// reject, but after a [stream.Retryable] one the call is repeated, and a [stream.Fatal] one fails the job.
type Format[T any] struct {
	// Decode may keep the record's slices. It runs for several partitions at once.
	Decode func(*kgo.Record) (T, error)
	// Encode sets the Value of a record that has only its Topic. It may set the Key, Headers and
	// Timestamp. The sink copies them before it encodes the next.
	Encode func(T, *kgo.Record) error

	decoders *private[decoder[T]]
	encoders *private[encoder[T]]
	// topic is what WithTopic was given, or nil.
	topic func(T) string
	// setUp is what PerSubtask was given.
	setUp func(*stream.Subtask, Use) Format[T]
}

// ErrNoValue is returned by a Decode for a record that stands for nothing. The source passes over the record.
var ErrNoValue = errors.New("the record stands for no value")

var errTombstone = errors.New("it is a tombstone, which has no value: wrap the format in kafka.Messages to read those")

// JSON is the format of values that are JSON, as [format.JSON] reads and writes it.
func JSON[T any](options ...format.Option) Format[T] {
	plain := format.JSON[T](options...)
	return Values(format.Format[T]{NewEncoder: plain.NewEncoder, NewDecoder: func() (format.Decoder[T], error) {
		decode, err := plain.NewDecoder()
		return func(message []byte, value *T) error { return namingPrefix(message, decode(message, value)) }, err
	}})
}

// namingPrefix explains why a message cannot be decoded, if it starts as those of a schema registry do: with a zero and a schema's id.
// A second zero tells that from UTF-16, in which the second byte is a character.
func namingPrefix(message []byte, err error) error {
	if err == nil || len(message) < 5 || message[0] != 0 || message[1] != 0 {
		return err
	}
	return fmt.Errorf("it starts with a schema registry's prefix, for schema %d: read it with registry.Values", binary.BigEndian.Uint32(message[1:]))
}

// CSV is the format of values that are one row each, as [format.CSV] reads and writes it.
// Programs read topics, so text is written with no guard against formulas.
func CSV[T any](options ...format.Option) Format[T] {
	return Values(format.CSV[T](append([]format.Option{format.Verbatim()}, options...)...))
}

// Values is the format of values that package format reads and writes. A tombstone is a reject.
// A mistake in the options or in the type T fails the job at its first record.
func Values[T any](f format.Format[T]) (values Format[T]) {
	if f.NewDecoder != nil {
		values = values.decodingWith(func() (decoder[T], error) {
			decode, err := f.NewDecoder()
			return func(r *kgo.Record, value *T) error {
				if r.Value == nil {
					return errTombstone
				}
				return decode(r.Value, value)
			}, err
		})
	}
	if f.NewEncoder != nil {
		values = values.encodingWith(func() (encoder[T], error) {
			encode, err := f.NewEncoder()
			var held T // Otherwise each value would move to the heap.
			var buffer []byte
			return func(value T, r *kgo.Record) (err error) {
				held = value
				buffer, err = encode(emptied(buffer), &held)
				if len(buffer) == 0 {
					buffer = emptied(buffer)
				}
				r.Value = buffer
				return err
			}, err
		})
	}
	return values
}

// ValuesByTopic is [Values] with a format for each topic. The function is called from several goroutines, and may be called again for a topic.
func ValuesByTopic[T any](formatOf func(topic string) format.Format[T]) Format[T] {
	return Format[T]{}.decodingWith(func() (decoder[T], error) {
		decoders := perTopic[decoder[T]]{make: func(topic string) decoder[T] { return Values(formatOf(topic)).newDecoder() }}
		return func(r *kgo.Record, value *T) error { return decoders.of(r.Topic)(r, value) }, nil
	}).encodingWith(func() (encoder[T], error) {
		encoders := perTopic[encoder[T]]{make: func(topic string) encoder[T] { return Values(formatOf(topic)).newEncoder() }}
		return func(value T, r *kgo.Record) error { return encoders.of(r.Topic)(value, r) }, nil
	})
}

// perTopic keeps a decoder or an encoder for each topic, up to maxTopics.
type perTopic[C any] struct {
	make   func(topic string) C
	all    map[string]C
	topic  string
	latest C
}

func (p *perTopic[C]) of(topic string) C {
	if p.all != nil && topic == p.topic {
		return p.latest
	}
	code, ok := p.all[topic]
	if !ok {
		if p.all == nil || len(p.all) >= maxTopics {
			p.all = map[string]C{}
		}
		code = p.make(topic)
		p.all[topic] = code
	}
	p.topic, p.latest = topic, code
	return code
}

// tryAgain repeats a Decode or an Encode for as long as its error is [stream.Retryable].
// It returns why the job must stop, if it must, and why the record is a reject, if it is one.
func tryAgain(ctx context.Context, s *stream.Subtask, what string, try func() error) (refusal, err error) {
	err = s.Retry(ctx, what, func(context.Context) error {
		refusal = try()
		if stream.BlamesRecord(refusal) {
			return nil
		}
		return refusal
	})
	return refusal, err
}

// newReject gives up a message. If that will fail the job, the reason also shows how the message starts, and how to go on past such messages.
func newReject(s *stream.Subtask, position, reason string, data []byte) stream.Reject {
	if !s.TakesRejects() {
		reason = fmt.Sprintf("%s. Its value has %d bytes, and starts %.200q. To set such records aside, give %q the option stream.RejectsTo", reason, len(data), data, s.ID())
	}
	return stream.Reject{Position: position, Reason: reason, Data: slices.Clone(data)}
}

// Proto is the format of values that are protobuf messages, with no prefix. M is a generated pointer type.
func Proto[M proto.Message]() Format[M] {
	return Format[M]{
		Decode: func(r *kgo.Record) (message M, err error) {
			if r.Value == nil {
				return message, errTombstone
			}
			message = message.ProtoReflect().New().Interface().(M)
			return message, namingPrefix(r.Value, proto.Unmarshal(r.Value, message))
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

// Text is the format of values that are strings, as they are. A tombstone is a reject.
func Text() Format[string] {
	return Values(format.Format[string]{
		NewDecoder: func() (format.Decoder[string], error) {
			return func(message []byte, text *string) error {
				*text = string(message)
				return nil
			}, nil
		},
		NewEncoder: func() (format.Encoder[string], error) {
			return func(dst []byte, text *string) ([]byte, error) { return append(dst, *text...), nil }, nil
		},
	})
}

// WithTopic returns a format that chooses each record's topic. For "" it is [Output.Topic].
// A record is a reject if its topic does not exist, or is one that the login may not see.
func (f Format[T]) WithTopic(topic func(T) string) Format[T] {
	f.topic = topic
	return f
}

// WithKey returns a format that also gives each record a key, which chooses its partition.
func (f Format[T]) WithKey(key func(T) string) Format[T] {
	return wrapped(f, func(f Format[T]) Format[T] { return f.withKey(key) })
}

func (f Format[T]) withKey(key func(T) string) Format[T] {
	keyed := f
	keyed.Encode = func(value T, r *kgo.Record) error {
		err := f.Encode(value, r)
		r.Key = []byte(key(value))
		return err
	}
	return keyed.withEncoders(func() (encoder[T], error) {
		encode := f.newEncoder()
		var buffer []byte
		return func(value T, r *kgo.Record) error {
			err := encode(value, r)
			buffer = append(emptied(buffer), key(value)...)
			r.Key = buffer
			return err
		}, nil
	})
}
