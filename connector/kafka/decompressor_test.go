package kafka

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestLZ4FramesUnpackAsTheLibraryHasThem(t *testing.T) {
	noise := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	text := append(bytes.Repeat([]byte("some text "), 20<<10), noise...)
	pools := &fetchPools{}
	decompressor := blockDecompressor{kgo.DefaultDecompressor(pools), pools, len(text)}
	for name, c := range map[string]struct {
		option lz4.Option
		usual  bool
	}{
		"one block":            {lz4.BlockSizeOption(lz4.Block4Mb), true},
		"several blocks":       {lz4.BlockSizeOption(lz4.Block64Kb), true},
		"no checksum":          {lz4.ChecksumOption(false), true},
		"checksums for blocks": {lz4.BlockChecksumOption(true), false},
		"a size":               {lz4.SizeOption(uint64(len(text))), false},
	} {
		var packed bytes.Buffer
		w := lz4.NewWriter(&packed)
		if err := w.Apply(c.option); err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write(text); err != nil || w.Close() != nil {
			t.Fatal(name, err)
		}
		frame := packed.Bytes()
		if got, ok := unpackLZ4(make([]byte, 0, len(text)), frame); ok != c.usual || ok && !bytes.Equal(got, text) {
			t.Errorf("%s: unpacked %d bytes of %d, and reported %v", name, len(got), len(text), ok)
		}
		if got, err := decompressor.Decompress(frame, kgo.CodecLz4); err != nil || !bytes.Equal(got, text) {
			t.Errorf("%s: decompressed %d bytes of %d: %v", name, len(got), len(text), err)
		}
		if _, ok := unpackLZ4(make([]byte, 0, len(text)-1), frame); ok {
			t.Errorf("%s: unpacked into too little room", name)
		}
		for _, damaged := range [][]byte{frame[:3], frame[:9], frame[:len(frame)/2], frame[:len(frame)-1], append(frame, frame...)} {
			if _, ok := unpackLZ4(make([]byte, 0, 2*len(text)), damaged); ok {
				t.Errorf("%s: took %d bytes for the frame of %d", name, len(damaged), len(frame))
			}
		}
	}
}
