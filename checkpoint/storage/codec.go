package storage

import (
	"encoding/binary"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	weirpb "github.com/weirstream/weir/api/proto"
)

// putDataTag is the protobuf tag of StoragePutRequest.data: field 3, prefixed with its length.
const putDataTag = 3<<3 | 2

// ServerCodec is an option for the server that is passed to [Register]. It makes uploads cheaper, and changes no message.
func ServerCodec() grpc.ServerOption {
	return grpc.ForceServerCodecV2(chunkCodec{encoding.GetCodecV2(protocodec.Name)})
}

// chunkCodec reads a chunk of an upload into the buffer that its message has, where protobuf
// would copy it twice and allocate a new one. It leaves all else to gRPC's own codec.
type chunkCodec struct{ encoding.CodecV2 }

func (c chunkCodec) Unmarshal(wire mem.BufferSlice, message any) error {
	request, ok := message.(*weirpb.StoragePutRequest)
	if !ok {
		return c.CodecV2.Unmarshal(wire, message)
	}
	r := wire.Reader()
	defer r.Close()
	tag, _ := r.ReadByte() // It is zero if the message is empty.
	size, err := binary.ReadUvarint(r)
	if tag != putDataTag || err != nil || size != uint64(r.Remaining()) {
		return c.CodecV2.Unmarshal(wire, message)
	}
	buffer := slices.Grow(request.Data[:0], r.Remaining())[:size]
	request.Reset()
	request.Data = buffer
	_, err = io.ReadFull(r, buffer)
	return err
}
