package exchange

import (
	"errors"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// receiver gives the batches of one input to a handler that has no keyed state.
type receiver[T any] struct {
	op     *task.Operator
	codec  *codec.Codec[T]
	group  func(T) uint16 // nil unless the input is routed by key
	handle func(T)

	// records holds the decoded records of the batch in unpacked, so that a batch that is interrupted is decoded only once.
	unpacked *network.Delivery
	records  []T
}

// NewInput returns an input for a handler that has no keyed state. group is nil unless the input is routed by key.
func NewInput[T any](op *task.Operator, c *codec.Codec[T], group func(T) uint16, handle func(T)) task.Input {
	return &receiver[T]{op: op, codec: c, group: group, handle: handle}
}

// Handle implements [task.Input].
func (r *receiver[T]) Handle(d *network.Delivery) {
	records, times := r.unpack(d)
	clock, mailbox := r.op.Clock, r.op.Mailbox
	for stamp := clock.Record; d.Next < len(records); {
		if d.Timed {
			stamp = times.At(d.Next)
		}
		clock.Record = stamp
		r.handle(records[d.Next])
		d.Next++
		if mailbox.Interrupted() {
			return
		}
	}
}

func (r *receiver[T]) unpack(d *network.Delivery) ([]T, network.Times) {
	data, times := d.Unpack()
	if r.codec.Flat() {
		records, err := codec.ViewFlat[T](data, d.Records)
		r.op.Check(err)
		return records, times
	}
	if r.unpacked != d {
		if d.Records < len(r.records) {
			clear(r.records[d.Records:])
		}
		r.unpacked, r.records = d, slices.Grow(r.records[:0], d.Records)[:d.Records]
		r.op.Check(r.codec.DecodeBatch(data, r.records))
	}
	return r.records, times
}

// Save implements [task.Input].
func (r *receiver[T]) Save(d *network.Delivery, to *weirpb.InFlight) error {
	records, times := r.unpack(d)
	to.Schema = r.codec.Schema().String()
	for i := d.Next; i < len(records); i++ {
		encoded, err := r.codec.Append(nil, &records[i])
		if err != nil {
			return err
		}
		to.Records = append(to.Records, encoded)
		if d.Timed {
			to.Times = append(to.Times, times.At(i))
		}
	}
	return nil
}

// Restore implements [task.Input].
func (r *receiver[T]) Restore(saved *weirpb.InFlight) (*network.Delivery, error) {
	timed := len(saved.Times) > 0
	if r.group == nil || timed && len(saved.Times) != len(saved.Records) {
		return nil, errors.New("they do not fit the operator's input")
	}
	decode, err := r.codec.DecoderFrom(saved.Schema)
	if err != nil {
		return nil, err
	}
	d := &network.Delivery{}
	d.Timed, d.Keyed = timed, true
	var times network.Times
	packer, groups := sender[T]{op: r.op, codec: r.codec}, r.op.Place.Groups()
	for i, encoded := range saved.Records {
		record, err := decode(encoded)
		if err != nil {
			return nil, err
		}
		if !groups.Contains(groupOrFirst(r.group, record)) {
			continue
		}
		d.Records++
		if r.codec.Flat() {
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
