package kafka

import (
	"encoding/binary"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// blockDecompressor is franz-go's decompressor, but unpacks a usual lz4 frame block by block, straight into a slice of the pools.
// That spares a copy and the frame's own checksum, and so nearly half of the time. The batch's CRC has covered the same bytes.
type blockDecompressor struct {
	kgo.Decompressor
	pools *fetchPools
	// limit is the most that a batch may decompress to.
	limit int
}

func (d blockDecompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecLz4 {
		room := d.pools.GetDecompressBytes(src, codec)
		if data, ok := unpackLZ4(room, src); ok && len(data) <= d.limit {
			return data, nil
		}
	}
	return d.Decompressor.Decompress(src, codec)
}

// The parts of the lz4 frame format that unpackLZ4 knows.
const (
	lz4Magic = 0x184d2204
	// lz4Flags is version 1 with independent blocks. With lz4Checksum too, four bytes follow the last block.
	lz4Flags    = 0x60
	lz4Checksum = 0x04
	lz4Header   = 7
	// lz4Stored marks the size of a block that is not compressed.
	lz4Stored = 1 << 31
)

// unpackLZ4 appends the contents of one frame to dst. It reports false if the frame is unusual or damaged, or if dst has too little room.
func unpackLZ4(dst, frame []byte) (_ []byte, ok bool) {
	if len(frame) < lz4Header || binary.LittleEndian.Uint32(frame) != lz4Magic || frame[4]&^lz4Checksum != lz4Flags {
		return nil, false
	}
	trailer := 0
	if frame[4]&lz4Checksum != 0 {
		trailer = 4
	}
	for rest := frame[lz4Header:]; len(rest) >= 4; {
		head := binary.LittleEndian.Uint32(rest)
		size, room := int(head&^lz4Stored), dst[len(dst):cap(dst)]
		rest = rest[4:]
		switch {
		case head == 0:
			return dst, len(rest) == trailer
		case size > len(rest), size > len(room):
			return nil, false
		case head&lz4Stored != 0:
			dst = append(dst, rest[:size]...)
		default:
			n, err := lz4.UncompressBlock(rest[:size], room)
			if err != nil {
				return nil, false
			}
			dst = dst[:len(dst)+n]
		}
		rest = rest[size:]
	}
	return nil, false
}
