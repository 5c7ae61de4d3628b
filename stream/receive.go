package stream

import (
	"errors"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// receiver gives the batches of one input to a handler that has no key.
type receiver[T any] struct {
	op     *task.Operator
	codec  *codec.Codec[T]
	group  func(T) uint16 // nil unless the input is routed by key
	handle func(T)

	// A batch that is interrupted stays unpacked.
	unpacked *network.Delivery
	records  []T
}

func newReceiver[T any](op *task.Operator, group func(T) uint16, handle func(T)) *receiver[T] {
	return &receiver[T]{op: op, codec: codecOf[T](), group: group, handle: handle}
}

func (r *receiver[T]) Handle(d *network.Delivery) {
	records, times := r.unpack(d)
	t := r.op.Task
	for stamp := t.Clock.Record; d.Next < len(records); {
		if d.Timed {
			stamp = times.At(d.Next)
		}
		t.Clock.Record = stamp
		r.handle(records[d.Next])
		if d.Next++; t.Interrupted() {
			return
		}
	}
}

func (r *receiver[T]) unpack(d *network.Delivery) ([]T, network.Times) {
	data, times := d.Unpack()
	if r.codec.Flat() {
		records, err := codec.ViewFlat[T](data, d.Records)
		if err != nil {
			r.op.Fail(err)
		}
		return records, times
	}
	if r.unpacked != d {
		if d.Records < len(r.records) {
			clear(r.records[d.Records:])
		}
		r.unpacked, r.records = d, slices.Grow(r.records[:0], d.Records)[:d.Records]
		if err := r.codec.DecodeBatch(data, r.records); err != nil {
			r.op.Fail(err)
		}
	}
	return r.records, times
}

func (r *receiver[T]) Save(d *network.Delivery, to *weirpb.InFlight) error {
	records, times := r.unpack(d)
	to.Schema = r.codec.Schema().String()
	for i := d.Next; i < len(records); i++ {
		encoded, err := r.codec.Append(nil, &records[i])
		if err != nil {
			return err
		}
		if to.Records = append(to.Records, encoded); d.Timed {
			to.Times = append(to.Times, times.At(i))
		}
	}
	return nil
}

func (r *receiver[T]) Load(saved *weirpb.InFlight) (*network.Delivery, error) {
	timed := len(saved.Times) > 0
	if r.group == nil || timed && len(saved.Times) != len(saved.Records) {
		return nil, errors.New("they do not fit the operator's input")
	}
	decode, err := decoderFrom(saved.Schema, r.codec)
	if err != nil {
		return nil, err
	}
	d := &network.Delivery{Inlet: network.Inlet{Timed: timed, Keyed: true}}
	var times network.Times
	packer := sender[T]{op: r.op, codec: r.codec}
	for i, encoded := range saved.Records {
		record, err := decode(encoded)
		if err != nil {
			return nil, err
		}
		if !r.op.Groups().Contains(r.group(record)) {
			continue
		}
		if d.Records++; r.codec.Flat() {
			d.Data = codec.AppendFlat(d.Data, record)
		} else {
			d.Data = packer.encode(d.Data, record)
		}
		if timed {
			times = times.Append(saved.Times[i])
		}
	}
	d.Data = append(d.Data, times...)
	return d, nil
}

// decoderFrom returns a decoder for values that were stored under a schema, which may be an older one.
func decoderFrom[T any](stored string, c *codec.Codec[T]) (func([]byte) (T, error), error) {
	conversion, err := conversionFrom(stored, c)
	if err != nil {
		return nil, err
	}
	return func(encoded []byte) (value T, err error) {
		if !conversion.Identical() {
			if encoded, err = conversion.Append(nil, encoded); err != nil {
				return value, err
			}
		}
		err = c.Decode(encoded, &value)
		return value, err
	}, nil
}

func conversionFrom[T any](stored string, c *codec.Codec[T]) (*codec.Conversion, error) {
	schema, err := codec.ParseSchema(stored)
	if err != nil {
		return nil, err
	}
	return codec.NewConversion(schema, c.Schema())
}
