package kafka

import (
	"bytes"
	"reflect"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
)

// compressorOf returns the compressor that a client's options name, or nil for none.
// In place of franz-go's own snappy it returns [framedSnappy].
func compressorOf(c *client) kgo.Compressor {
	compressor, _ := c.OptValue(kgo.WithCompressor).(kgo.Compressor)
	builtIn, _ := kgo.DefaultCompressor(kgo.SnappyCompression())
	if reflect.TypeOf(compressor) != reflect.TypeOf(builtIn) {
		return compressor
	}
	if _, codec := compressor.Compress(new(bytes.Buffer), []byte{0}); codec != kgo.CodecSnappy {
		return compressor
	}
	return &framedSnappy{}
}

// framedSnappy writes snappy in blocks of 32 KiB, as Kafka's own producer does. A broker checks
// those in a buffer that it reuses, whereas it copies and unpacks one large block into new memory.
type framedSnappy struct{ buffer []byte }

// Compress returns bytes that are good until its next call.
func (s *framedSnappy) Compress(_ *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	s.buffer = xerial.Encode(s.buffer[:0], src)
	return s.buffer, kgo.CodecSnappy
}
