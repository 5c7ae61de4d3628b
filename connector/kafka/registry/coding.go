package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
	"github.com/weirstream/weir/stream"
)

const (
	prefixBytes = 5
	// maxDecoders is how many schemas one partition keeps a decoder for.
	maxDecoders = 64
)

// coding is one subtask's use of a format with a registry.
type coding[T any] struct {
	*client
	settings
	format schema.Format[T]
	// own is the schema that a sink registers, or nil.
	own *schema.Schema
	// written holds the schema that each subject's records are written with.
	written cache[string, registered]
}

// setUp adds the hook that finds a misfit before the first record. It returns the mistakes that can be found without the registry.
func (c *coding[T]) setUp(use kafka.Use) (err error) {
	c.s.OnOpen(func(ctx context.Context) error {
		for _, topic := range use.Topics {
			var err error
			if use.Writes {
				_, _, err = c.encoderFor(ctx, topic)
			} else if !c.s.Proven() {
				err = c.checkLatest(ctx, c.subject(topic))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if !use.Writes || c.latest {
		return nil
	}
	c.own, err = c.format.Own()
	if err != nil {
		return err
	}
	_, err = c.format.NewEncoder(c.own)
	return err
}

// checkLatest fails if a subject has a schema, and its latest does not fit.
func (c *coding[T]) checkLatest(ctx context.Context, subject string) error {
	latest, err := c.latestOf(ctx, subject)
	if errors.Is(err, errUnknown) || errors.Is(err, errForbidden) {
		return nil // A reader needs no subject, only the schemas of its messages.
	} else if err != nil {
		return err
	}
	if _, err := c.decoderOf(latest); err != nil {
		return stream.Fatal(fmt.Errorf("the latest schema of subject %s: %w", subject, err))
	}
	return nil
}

func (c *coding[T]) checkLanguage(r registered) error {
	if r.language != c.format.Language {
		return fmt.Errorf("it is a schema for %s, and the job's format is %s", r.language, c.format.Language)
	}
	return nil
}

func (c *coding[T]) decoderOf(r registered) (format.Decoder[T], error) {
	if err := c.checkLanguage(r); err != nil {
		return nil, err
	}
	return c.format.NewDecoder(r.schema)
}

func (c *coding[T]) newDecoder() format.Decoder[T] {
	var latestID uint32
	var latest format.Decoder[T]
	decoders := cache[uint32, format.Decoder[T]]{limit: maxDecoders}
	return func(message []byte, record *T) error {
		if len(message) < prefixBytes || message[0] != 0 {
			return errors.New("it does not start with a schema registry's prefix, which is a zero byte and a schema's id")
		}
		if id := binary.BigEndian.Uint32(message[1:]); id != latestID || latest == nil {
			decode, err := decoders.get(id, func() (format.Decoder[T], error) { return c.decoderFor(id) })
			if err != nil {
				return err
			}
			latestID, latest = id, decode
		}
		return latest(message[prefixBytes:], record)
	}
}

// decoderFor returns the decoder for a schema's id. If the schema does not fit, the decoder rejects every message.
func (c *coding[T]) decoderFor(id uint32) (format.Decoder[T], error) {
	writer, err := c.byID(c.s.Context(), id)
	if err != nil {
		return nil, err
	}
	decode, err := c.decoderOf(writer)
	if err != nil {
		err = fmt.Errorf("it was written with schema %d: %w", id, err)
		return func([]byte, *T) error { return err }, nil
	}
	return decode, nil
}

func (c *coding[T]) newEncoder(topic string) format.Encoder[T] {
	var id uint32
	var encode format.Encoder[T]
	return func(dst []byte, record *T) (_ []byte, err error) {
		if encode == nil {
			id, encode, err = c.encoderFor(c.s.Context(), topic)
			if err != nil {
				return nil, err
			}
		}
		return encode(binary.BigEndian.AppendUint32(append(dst, 0), id), record)
	}
}

// encoderFor returns the id of the schema that a topic's records are written with, and an encoder for it. Its errors blame no record.
func (c *coding[T]) encoderFor(ctx context.Context, topic string) (uint32, format.Encoder[T], error) {
	subject := c.subject(topic)
	chosen, err := c.written.get(subject, func() (registered, error) {
		if c.latest {
			return c.latestOf(ctx, subject)
		}
		return c.register(ctx, subject, c.format.Language, c.own)
	})
	var encode format.Encoder[T]
	if err == nil {
		err = c.checkLanguage(chosen)
	}
	if err == nil {
		encode, err = c.format.NewEncoder(chosen.schema)
	}
	if stream.BlamesRecord(err) {
		return 0, nil, stream.Fatal(fmt.Errorf("write topic %s by subject %s: %w", topic, subject, err))
	}
	return chosen.id, encode, err
}
