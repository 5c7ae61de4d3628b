package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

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
	// Encode sets an empty record's Value, and may set its Key, Headers and
	// Timestamp. The sink copies them before it encodes the next.
	Encode func(T, *kgo.Record) error

	decoders *private[decoder[T]]
	encoders *private[encoder[T]]
}

var errTombstone = errors.New("it is a tombstone, which has no value: wrap the format in kafka.Messages to read those")

// JSON is the format of values that are JSON, as [format.JSON] reads and writes it.
func JSON[T any](options ...format.Option) Format[T] { return Values(format.JSON[T](options...)) }

// CSV is the format of values that are one row each, as [format.CSV] reads and writes it.
// Programs read topics, so text is written with no guard against formulas.
func CSV[T any](options ...format.Option) Format[T] {
	return Values(format.CSV[T](append([]format.Option{format.Verbatim()}, options...)...))
}

// Values is the format of values that package format reads and writes. A tombstone is a reject.
// A mistake in the options or in the type T fails the job at its first record.
func Values[T any](f format.Format[T]) (values Format[T]) {
	if f.NewDecoder != nil {
		newDecoder := func() (decoder[T], error) {
			decode, err := f.NewDecoder()
			return func(r *kgo.Record, value *T) error {
				if r.Value == nil {
					return errTombstone
				}
				return decode(r.Value, value)
			}, err
		}
		decoders := coders[decoder[T], T]{newCode: newDecoder}
		values.Decode = func(r *kgo.Record) (value T, err error) {
			c, err := decoders.take()
			if err != nil {
				return value, err
			}
			err = c.code(r, &c.value)
			value = c.value
			decoders.put(c)
			return value, err
		}
		values = values.withDecoders(newDecoder)
	}
	if f.NewEncoder != nil {
		newEncoder := func() (encoder[T], error) {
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
		}
		encoders := coders[encoder[T], T]{newCode: newEncoder}
		values.Encode = func(value T, r *kgo.Record) error {
			c, err := encoders.take()
			if err != nil {
				return err
			}
			err = c.code(value, r)
			r.Value = slices.Clone(r.Value)
			encoders.put(c)
			return err
		}
		values = values.withEncoders(newEncoder)
	}
	return values
}

// coders lends decoders or encoders, since each serves one goroutine at a time and a [Format] serves many.
type coders[C, T any] struct {
	newCode func() (C, error)
	idle    sync.Pool
}

type coder[C, T any] struct {
	code C
	// value is what a decoder fills in, so that each record need not move to the heap. It is zero while the coder is idle.
	value T
}

func (p *coders[C, T]) take() (*coder[C, T], error) {
	if c, ok := p.idle.Get().(*coder[C, T]); ok {
		return c, nil
	}
	code, err := p.newCode()
	return &coder[C, T]{code: code}, stream.Fatal(err)
}

func (p *coders[C, T]) put(c *coder[C, T]) {
	var zero T
	c.value = zero
	p.idle.Put(c)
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
		messages.Encode = messageEncoder(values.Encode)
		messages = messages.withEncoders(func() (encoder[Message[T]], error) { return messageEncoder(values.newEncoder()), nil })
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
