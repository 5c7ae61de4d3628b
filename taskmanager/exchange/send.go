// Package exchange has the typed ends of the channels between tasks.
//
// A sender routes each record and packs it into a batch, and an input unpacks the batch for a handler.
// Package network moves the batches in between, and knows only bytes. Everything here runs on a task's
// loop for every record, which is why it is made of closures over concrete types.
package exchange

import (
	"fmt"

	"github.com/zeebo/xxh3"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// sender packs the records of an edge that leaves its task.
type sender[T any] struct {
	op    *task.Operator
	codec *codec.Codec[T]
	// flat says that T has no pointers, so a record is copied as it lies in memory.
	flat  bool
	timed bool
}

// NewSender returns the function that sends a record along an edge. group gives a record's key group, on a keyed edge.
// hasStream says that the operator at the other end has a stream for failures.
func NewSender[T any](op *task.Operator, edge *plan.Edge, c *codec.Codec[T], group func(T) uint16, hasStream bool) func(T) {
	s := &sender[T]{op: op, codec: c, flat: c.Flat(), timed: edge.Timed}
	outlets := op.Outlets(edge.Number)
	switch {
	case len(outlets) == 1:
		return func(record T) { s.put(outlets[0], record) }
	case edge.Routing == weirpb.Edge_KEYED:
		return keyedSender(s, edge, group, hasStream)
	case edge.Routing == weirpb.Edge_BROADCAST:
		return func(record T) {
			for _, outlet := range outlets {
				s.put(outlet, record)
			}
		}
	}
	return dealer(s, outlets)
}

// dealer returns the function that sends each record to the next outlet in turn.
func dealer[T any](s *sender[T], outlets []*network.Outlet) func(T) {
	next, suspects := s.op.Place.Index, s.op.Suspects
	var encoded []byte
	return func(record T) {
		if suspects.DealsByHash() {
			encoded = s.encode(encoded[:0], record)
			s.put(outlets[xxh3.Hash(encoded)%uint64(len(outlets))], record)
			return
		}
		next++
		if next >= len(outlets) {
			next = 0
		}
		s.put(outlets[next], record)
	}
}

func (s *sender[T]) put(outlet *network.Outlet, record T) {
	if s.flat {
		outlet.Data = codec.AppendFlat(outlet.Data, record)
	} else {
		outlet.Data = s.encode(outlet.Data, record)
	}
	if s.timed {
		outlet.Times = outlet.Times.Append(s.op.Clock.Record)
	}
	if outlet.Added() {
		s.op.Send(outlet)
	}
}

func (s *sender[T]) encode(dst []byte, record T) []byte {
	packed, err := s.codec.Append(dst, &record)
	if size := len(packed) - len(dst); size > network.MaxRecordBytes {
		err = fmt.Errorf("a record of %d MiB is over the limit of %d MiB", size>>20, network.MaxRecordBytes>>20)
	}
	if err != nil {
		s.op.Fail(err)
	}
	return packed
}

// Copier returns a function that makes a deep copy of a record, or nil if a plain assignment is one.
func Copier[T any](op *task.Operator, c *codec.Codec[T]) func(T) T {
	if c.Plain() {
		return nil
	}
	var encoded []byte
	return func(record T) (clone T) {
		var err error
		encoded, err = c.Append(encoded[:0], &record)
		op.Check(err)
		op.Check(c.Decode(encoded, &clone))
		return clone
	}
}
