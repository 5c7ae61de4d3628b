package kafka

import (
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

// A format's Decode and Encode serve many goroutines, and may keep or give away a record's bytes. The formats of this
// package also have private forms of them, which serve one goroutine and so need no allocation for each record.

// decoder fills in a zero value from a record.
type decoder[T any] func(*kgo.Record, *T) error

// encoder is like [Format.Encode], but the record's slices are only good until its next call.
type encoder[T any] func(T, *kgo.Record) error

// private makes the private form of a Decode or an Encode.
type private[F any] struct {
	// of is the function that it stands for.
	of   reflect.Value
	make func() (F, error)
}

// standsFor is false once a job has put a function of its own in the format's field.
// It compares closures by their addresses, which only a reflect.Value shows.
func (p *private[F]) standsFor(field reflect.Value) bool { return p != nil && p.of == field }

// keepsNoBytes reports whether the decoders of a format are known to keep nothing of a record.
func (f Format[T]) keepsNoBytes() bool { return f.decoders.standsFor(reflect.ValueOf(f.Decode)) }

// newDecoder returns a decoder for one goroutine. If the private form cannot be made, Decode reports why.
func (f Format[T]) newDecoder() decoder[T] {
	if f.keepsNoBytes() {
		if decode, err := f.decoders.make(); err == nil {
			return decode
		}
	}
	return func(r *kgo.Record, value *T) (err error) {
		*value, err = f.Decode(r)
		return err
	}
}

// newEncoder returns an encoder for one goroutine. If the private form cannot be made, Encode reports why.
func (f Format[T]) newEncoder() encoder[T] {
	if f.encoders.standsFor(reflect.ValueOf(f.Encode)) {
		if encode, err := f.encoders.make(); err == nil {
			return encode
		}
	}
	return f.Encode
}

// withDecoders gives Decode a private form, which must keep nothing of a record.
func (f Format[T]) withDecoders(newDecoder func() (decoder[T], error)) Format[T] {
	f.decoders = &private[decoder[T]]{reflect.ValueOf(f.Decode), newDecoder}
	return f
}

// withEncoders gives Encode a private form.
func (f Format[T]) withEncoders(newEncoder func() (encoder[T], error)) Format[T] {
	f.encoders = &private[encoder[T]]{reflect.ValueOf(f.Encode), newEncoder}
	return f
}

// decodingWith gives a format a Decode that borrows private decoders. Those must keep nothing of a record.
func (f Format[T]) decodingWith(newDecoder func() (decoder[T], error)) Format[T] {
	decoders := coders[decoder[T], T]{newCode: newDecoder}
	f.Decode = func(r *kgo.Record) (value T, err error) {
		c, err := decoders.take()
		if err != nil {
			return value, err
		}
		err = c.code(r, &c.value)
		value = c.value
		decoders.put(c)
		return value, err
	}
	return f.withDecoders(newDecoder)
}

// encodingWith gives a format an Encode that borrows private encoders.
func (f Format[T]) encodingWith(newEncoder func() (encoder[T], error)) Format[T] {
	encoders := coders[encoder[T], T]{newCode: newEncoder}
	f.Encode = func(value T, r *kgo.Record) error {
		c, err := encoders.take()
		if err != nil {
			return err
		}
		err = c.code(value, r)
		r.Key, r.Value = slices.Clone(r.Key), slices.Clone(r.Value)
		encoders.put(c)
		return err
	}
	return f.withEncoders(newEncoder)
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

// maxKeptBytes is how large a buffer an encoder keeps from one record to the next.
const maxKeptBytes = 1 << 20

// emptied returns a buffer to append to. It is never nil, since an empty key or value is not a missing one.
func emptied(buffer []byte) []byte {
	if buffer == nil || cap(buffer) > maxKeptBytes {
		return []byte{}
	}
	return buffer[:0]
}
