package stream

import (
	"fmt"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// sender packs the records of an edge that leaves its task.
type sender[T any] struct {
	op    *task.Operator
	codec *codec.Codec[T]
	flat  bool
	timed bool
}

// newSender returns the function that routes a record to the edge's outlets.
func newSender[T any](op *task.Operator, r reader[T]) func(T) {
	c := codecOf[T]()
	s := &sender[T]{op: op, codec: c, flat: c.Flat(), timed: r.timed}
	outlets := op.Outlets(r.number)
	switch {
	case len(outlets) == 1:
		return func(record T) { s.put(outlets[0], record) }
	case r.routing == weirpb.Edge_KEYED:
		group := r.group
		return func(record T) { s.put(outlets[keygroup.Owner(group(record), len(outlets))], record) }
	case r.routing == weirpb.Edge_BROADCAST:
		return func(record T) {
			for _, outlet := range outlets {
				s.put(outlet, record)
			}
		}
	}
	next := op.Index
	return func(record T) {
		if next++; next >= len(outlets) {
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
