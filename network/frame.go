package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

const (
	// MaxRecordBytes is the size of the largest record that an edge carries.
	MaxRecordBytes = 256 << 20

	// dataTag is the protobuf tag of Frame.data: field 1, prefixed with its length.
	dataTag = 1<<3 | 2
)

// frame is a weirpb.Frame whose data is in a recycled buffer. Protobuf would
// allocate a new one for each.
type frame struct {
	data []byte
	rest weirpb.Frame
}

// frameCodec writes and reads a frame as valid protobuf, data first. It leaves
// other messages to gRPC's own codec.
type frameCodec struct{ encoding.CodecV2 }

func newFrameCodec() frameCodec { return frameCodec{encoding.GetCodecV2(protocodec.Name)} }

// wireBuffers lends gRPC the buffers of frames on their way out.
type wireBuffers struct{}

func (wireBuffers) Get(length int) *[]byte {
	buffer := newBuffer(length)[:length]
	return &buffer
}

func (wireBuffers) Put(buffer *[]byte) { recycle(*buffer) }

func (c frameCodec) Marshal(message any) (mem.BufferSlice, error) {
	f, ok := message.(*frame)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	wire := newBuffer(1 + binary.MaxVarintLen32 + len(f.data) + proto.Size(&f.rest))
	wire = binary.AppendUvarint(append(wire, dataTag), uint64(len(f.data)))
	wire, err := proto.MarshalOptions{}.MarshalAppend(append(wire, f.data...), &f.rest)
	return mem.BufferSlice{mem.NewBuffer(&wire, wireBuffers{})}, err
}

func (c frameCodec) Unmarshal(wire mem.BufferSlice, message any) error {
	f, ok := message.(*frame)
	if !ok {
		return c.CodecV2.Unmarshal(wire, message)
	}
	r := wire.Reader()
	defer r.Close()
	if tag, err := r.ReadByte(); err != nil || tag != dataTag {
		return errors.New("a frame does not start with its data")
	}
	size, err := binary.ReadUvarint(r)
	if err != nil || size > uint64(r.Remaining()) {
		return errors.New("a frame is shorter than its data")
	}
	f.data = newBuffer(int(size))[:size]
	if _, err := io.ReadFull(r, f.data); err != nil {
		return err
	}
	rest := make([]byte, r.Remaining())
	if _, err := io.ReadFull(r, rest); err != nil {
		return err
	}
	return proto.Unmarshal(rest, &f.rest)
}

// splitBatch sends a batch as one frame or, if it is large, as several, so that
// other channels get their turn on the stream.
func splitBatch(id *weirpb.Channel, batch Batch, send func(*frame) error) error {
	data := batch.Data
	for len(data) > bufferSize {
		if err := send(&frame{data: data[:maxBatchBytes], rest: weirpb.Frame{Channel: id, More: true}}); err != nil {
			return err
		}
		data = data[maxBatchBytes:]
	}
	return send(&frame{data: data, rest: weirpb.Frame{
		Channel:   id,
		Records:   uint32(batch.Records),
		Combined:  batch.Combined,
		Watermark: batch.Progress.Watermark,
		Activity:  uint32(batch.Progress.Activity),
		Loaded:    batch.Progress.Loaded,
		Barrier:   batch.Barrier,
	}})
}

// assembler puts the frames of one channel together again.
type assembler struct{ pieces []byte }

// add takes a frame, and reports whether it completes a batch.
func (a *assembler) add(f *frame) (Batch, bool, error) {
	data := f.data
	if f.rest.GetMore() || a.pieces != nil {
		if len(a.pieces)+len(data) > MaxRecordBytes+bufferSize {
			return Batch{}, false, fmt.Errorf("a batch is larger than %d MiB", MaxRecordBytes>>20)
		}
		a.pieces = append(a.pieces, data...)
		recycle(data)
		if f.rest.GetMore() {
			return Batch{}, false, nil
		}
		data, a.pieces = a.pieces, nil
	}
	if f.rest.GetRecords() > maxBatchRecords || f.rest.GetActivity() > uint32(eventtime.Ended) {
		return Batch{}, false, errors.New("a frame's header is out of range")
	}
	return Batch{
		Data:     data,
		Records:  int(f.rest.GetRecords()),
		Combined: f.rest.GetCombined(),
		Progress: eventtime.Progress{Watermark: f.rest.GetWatermark(), Activity: eventtime.Activity(f.rest.GetActivity()), Loaded: f.rest.GetLoaded()},
		Barrier:  f.rest.GetBarrier(),
	}, true, nil
}
