package parquet

import (
	"time"

	schema "github.com/parquet-go/parquet-go/format"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

const (
	rollBytes = 128 << 20
	rollAge   = 15 * time.Minute
	// A piece has about pageBytes for each column, within these bounds. Smaller pieces stay in the processor's cache, and larger pages compress better.
	pageBytes                    = 64 << 10
	minPieceBytes, maxPieceBytes = 512 << 10, 8 << 20
)

// Sink writes each struct as a row, to files in dir that end in .parquet. A file is published when it has 128 MiB or
// is 15 minutes old, unless [file.Roll] says otherwise. Pages are compressed with Snappy, [file.Zstd] or [file.Gzip].
//
// A record is rejected if a column cannot hold its value exactly, or if it has a string that is not UTF-8.
func Sink[T any](dir string, options ...file.SinkOption[T]) stream.Sink[T] {
	return file.NewSink(dir, newSinkFormat[T], append([]file.SinkOption[T]{file.Roll[T](rollBytes, rollAge)}, options...)...)
}

func newSinkFormat[T any](compression file.Compression) (file.SinkFormat[T], error) {
	s, err := newShredder[T]()
	if err != nil {
		return file.SinkFormat[T]{}, err
	}
	model, err := emptyFile(s.schema)
	if err != nil {
		return file.SinkFormat[T]{}, err
	}
	codecs := map[file.Compression]schema.CompressionCodec{file.Usual: schema.Snappy, file.ByGzip: schema.Gzip, file.ByZstd: schema.Zstd}
	return file.SinkFormat[T]{
		Extension: ".parquet", Append: s.append, Join: join,
		Pack: newPacker(model, codecs[compression]).pack, PieceBytes: min(max(s.columns*pageBytes, minPieceBytes), maxPieceBytes),
	}, nil
}
