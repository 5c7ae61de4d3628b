package state

import (
	"bytes"
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
)

// Spec describes a state whose values or elements are of type T.
type Spec[T any] struct {
	Name  string
	Codec *codec.Codec[T]
	// TTL is how long an entry lives after its last write. Zero means for ever.
	TTL time.Duration
	// ByEventTime counts the TTL from the record's timestamp, and ends it by the watermark.
	ByEventTime bool
	// SparesOld keeps the entries that were stored with no TTL until they are deleted. Otherwise their TTL counts
	// from the restore.
	SparesOld  bool
	Migrations []Migration[T]
	// Settings describes whatever gives the values their meaning, such as a window's size. A restore refuses values
	// that were stored under other settings.
	Settings string
}

// Migration turns stored values of an earlier type into T.
type Migration[T any] struct {
	from  *codec.Schema
	apply func(stored []byte) (T, error)
}

// Migrate makes a migration of f. It fails if Old cannot be stored.
func Migrate[Old, T any](f func(Old) (T, error)) (Migration[T], error) {
	c, err := codec.For[Old]()
	if err != nil {
		return Migration[T]{}, err
	}
	return Migration[T]{c.Schema(), func(stored []byte) (next T, err error) {
		var old Old
		if err := c.Decode(stored, &old); err != nil {
			return next, err
		}
		return f(old)
	}}, nil
}

// Through returns the migration with each of its calls made by run.
func (m Migration[T]) Through(run func(call func())) Migration[T] {
	return Migration[T]{m.from, func(stored []byte) (next T, err error) {
		run(func() { next, err = m.apply(stored) })
		return next, err
	}}
}

// Describe returns the state as a plan lists it.
func (s Spec[T]) Describe(kind weirpb.State_Kind) *weirpb.State {
	d := &weirpb.State{Name: s.Name, Kind: kind, ValueSchema: s.Codec.Schema().WithMessages(), Settings: s.Settings}
	if s.TTL > 0 {
		d.TtlMicros, d.TtlByEventTime = max(s.TTL.Microseconds(), 1), s.ByEventTime
	}
	for _, m := range s.Migrations {
		d.MigratesFrom = append(d.MigratesFrom, m.from.String())
	}
	return d
}

// Converter returns a function that appends a value of the stored state in the
// encoding of T, or nil if the bytes need no change.
func (s Spec[T]) Converter(stored *weirpb.State) (func(dst, src []byte) ([]byte, error), error) {
	if err := plan.CheckSettings(stored.GetSettings(), s.Settings); err != nil {
		return nil, fmt.Errorf("state %q: %w, or drop the state", s.Name, err)
	}
	from, err := codec.ParseSchema(stored.GetValueSchema())
	if err != nil {
		return nil, fmt.Errorf("state %q: %w", s.Name, err)
	}
	olds := make([]*codec.Schema, len(s.Migrations))
	for i, m := range s.Migrations {
		olds[i] = m.from
	}
	switch via, conversion, err := codec.Route(from, s.Codec.Schema(), olds); {
	case err != nil:
		return nil, fmt.Errorf("state %q: %w; add a migration, or drop the state", s.Name, err)
	case via != codec.Direct:
		return s.migrator(conversion, s.Migrations[via]), nil
	case conversion.Identical():
		return nil, nil
	default:
		return conversion.Append, nil
	}
}

func (s Spec[T]) migrator(toOld *codec.Conversion, m Migration[T]) func(dst, src []byte) ([]byte, error) {
	return func(dst, src []byte) ([]byte, error) {
		old, err := toOld.Append(nil, src)
		if err != nil {
			return dst, err
		}
		next, err := m.apply(old)
		if err != nil {
			return dst, fmt.Errorf("migrate: %w", err)
		}
		return s.Codec.Append(dst, &next)
	}
}

func (s Spec[T]) declare(t *Table, kind weirpb.State_Kind) declaration {
	d := t.newDeclaration(s.Describe(kind))
	d.converter, d.sparesOld = s.Converter, s.SparesOld
	return d
}

// maxFlatBytes limits a value that is kept as it is, since every row has room for one.
const maxFlatBytes = 256

// flat reports whether a column keeps the values as Go values. Values that have pointers, or are large, are
// kept encoded instead, so that they share no memory with the user's and change only through their handle.
func (s Spec[T]) flat() bool { return s.Codec.Flat() && sizeOf[T]() <= maxFlatBytes }

// A form is how a column keeps values in memory: as they are, or encoded.
type form[C any] struct {
	encode func(dst []byte, c *C) ([]byte, error)
	decode func(src []byte, c *C) error
	// outside returns the bytes that a value refers to. It is nil for flat values.
	outside func(c *C) int
	// touchOutside reads from those bytes, to bring them into the processor's cache. It may be nil.
	touchOutside func(c *C) uint64
}

func flatForm[T any](c *codec.Codec[T]) form[T] { return form[T]{encode: c.Append, decode: c.Decode} }

// bytesForm is for values that are always encoded.
var bytesForm = form[[]byte]{
	encode:  func(dst []byte, c *[]byte) ([]byte, error) { return append(dst, *c...), nil },
	decode:  func(src []byte, c *[]byte) error { *c = bytes.Clone(src); return nil },
	outside: func(c *[]byte) int { return cap(*c) },

	touchOutside: func(c *[]byte) uint64 { return touchBytes(*c) },
}

// touchBytes reads both ends of b, since even a short one may span two cache lines.
func touchBytes(b []byte) uint64 {
	if len(b) == 0 {
		return 0
	}
	return uint64(b[0]) + uint64(b[len(b)-1])
}

func (f *form[C]) weigh(c *C) int {
	if f.outside == nil {
		return 0
	}
	return f.outside(c)
}

// A coder takes a handle's values to and from the encoded form.
type coder[T any] struct {
	codec *codec.Codec[T]
	state *declaration
	buf   []byte
}

func (c *coder[T]) encode(v T) []byte { return c.encodeOver(nil, v) }

// encodeOver writes the encoding over old if that is about the right size, and otherwise into new memory.
func (c *coder[T]) encodeOver(old []byte, v T) []byte {
	buf, err := c.codec.Append(c.buf[:0], &v)
	c.state.check(err)
	if len(buf) > chunkBytes {
		c.buf = nil
		return buf
	}
	c.buf = buf
	if len(buf) <= cap(old) && cap(old) <= 2*len(buf) {
		return append(old[:0], buf...)
	}
	return bytes.Clone(buf)
}

// decode is for bytes that may be written over later.
func (c *coder[T]) decode(encoded []byte) (v T) {
	c.state.check(c.codec.Decode(encoded, &v))
	return v
}

// decodeImmutable is for bytes that never change, such as those of a list's element or a map's entry.
func (c *coder[T]) decodeImmutable(encoded []byte) (v T) {
	c.state.check(c.codec.DecodeImmutable(encoded, &v))
	return v
}
