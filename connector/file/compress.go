package file

import (
	"bytes"
	"errors"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Compression is what a sink's options say about compression.
type Compression int

// Usual is none for text, and Snappy for Parquet.
const (
	Usual Compression = iota
	ByGzip
	ByZstd
)

// Gzip compresses a sink's files with gzip, and adds .gz to their names. A Parquet sink compresses its pages, and keeps its names.
func Gzip[T any]() SinkOption[T] { return func(c *sinkConfig[T]) { c.compression = ByGzip } }

// Zstd compresses a sink's files with zstd, and adds .zst to their names. A Parquet sink compresses its pages, and keeps its names.
func Zstd[T any]() SinkOption[T] { return func(c *sinkConfig[T]) { c.compression = ByZstd } }

// compressedPieceBytes of text make one gzip member or zstd frame. Both formats allow any
// number of those in a row, so a draft is a whole file wherever a checkpoint finds it.
const compressedPieceBytes = 1 << 20

func textEncoder[T any](config sinkConfig[T], extension string, header []byte, appendRecord func([]byte, T) ([]byte, error)) encoder[T] {
	l := layout{extension: extension, header: header, pieceBytes: flushBytes}
	switch config.compression {
	case Usual:
	case ByGzip:
		l.extension, l.pieceBytes, l.pack = extension+".gz", compressedPieceBytes, gzipPacker()
	case ByZstd:
		l.extension, l.pieceBytes, l.pack = extension+".zst", compressedPieceBytes, packZstd
	}
	return encoder[T]{l, appendRecord}
}

func gzipPacker() func(dst, text []byte) ([]byte, error) {
	packer := gzip.NewWriter(nil)
	return func(dst, text []byte) ([]byte, error) {
		member := bytes.NewBuffer(dst)
		packer.Reset(member)
		_, err := packer.Write(text)
		err = errors.Join(err, packer.Close())
		return member.Bytes(), err
	}
}

func packZstd(dst, text []byte) ([]byte, error) { return zstd.EncodeTo(dst, text), nil }
