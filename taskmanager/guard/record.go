package guard

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/describe"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	// positionMark stands between the operator and the hash. No operator's id has one.
	positionMark = "@"
	// shownBytes limits a record or a reason that goes to etcd or to the log.
	shownBytes = 600
	// errorBytes limits the error in a failure's message, which is cut at 4 KiB and must have room for the record.
	errorBytes = 2 << 10
)

func (g *Guard[T]) positionOf(hash uint64) string {
	return fmt.Sprintf("%s%s%016x", g.config.Owner.Id, positionMark, hash)
}

func (g *Guard[T]) hashOf(record T) uint64 { return xxh3.Hash(g.encode(nil, record)) }

func (g *Guard[T]) encode(dst []byte, record T) []byte {
	return g.config.Encode(append(append(dst, g.config.Name...), 0), record)
}

// encoderOf returns a function whose bytes are the same in every process: both
// the codec and package describe follow pointers, and sort the keys of maps.
func encoderOf[T any]() func([]byte, T) []byte {
	c, noCodec := codec.For[T]()
	return func(dst []byte, record T) (encoded []byte) {
		err := noCodec
		if err == nil {
			err = task.Protect(func() (err error) { // The codec may call the user's marshalers.
				encoded, err = c.Append(dst, &record)
				return err
			})
		}
		if err != nil {
			return append(dst, describe.Whole(record)...)
		}
		return encoded
	}
}

// Describe returns a record as messages show it.
func Describe[T any](record T) string {
	shown := string(describe.Record(record))
	if shown == "{}" { // JSON leaves out the fields that are not exported.
		shown = fmt.Sprintf("%+v", record)
	}
	return "the record " + shown
}

// Describe returns a record in the guard's words, cut to a length that fits a message. Any goroutine may call it, unless the guard has a Group.
func (g *Guard[T]) Describe(record T) (words string) {
	err := task.Protect(func() error { // It may call the user's marshalers.
		words = g.config.Describe(record)
		return nil
	})
	if err != nil {
		words = "the record " + describe.Value(record)
	}
	return clip(words)
}

func clip(text string) string { return task.Clip(text, shownBytes) }

// clippedError is an error whose text is cut to errorBytes.
type clippedError struct{ error }

func (e clippedError) Error() string { return task.Clip(e.error.Error(), errorBytes) }
func (e clippedError) Unwrap() error { return e.error }
