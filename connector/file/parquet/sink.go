package parquet

import (
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

const (
	rollBytes = 128 << 20
	rollAge   = 15 * time.Minute
	// rowGroupBytes of rows, before they are compressed, make a row group.
	rowGroupBytes = 32 << 20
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
	p := &packer{schema: s.schema, columns: s.columns, codec: codecOf(compression)}
	return file.SinkFormat[T]{Extension: ".parquet", Append: s.append, Pack: p.pack, PieceBytes: rowGroupBytes, Join: join}, nil
}
