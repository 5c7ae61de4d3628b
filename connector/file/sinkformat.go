package file

import (
	"context"
	"io"

	"github.com/weirstream/weir/stream"
)

// SinkFormat is how one subtask writes a format that owns a whole file, as Parquet does.
//
// Such a file cannot be read until it is closed, and yet each checkpoint must make the records before it safe. So a sink
// stores records in pieces that stand alone, and makes the file from those when it is due.
type SinkFormat[T any] struct {
	// Extension ends the names of the files, and starts with a dot.
	Extension string
	// Append appends a record in any form that Pack reads. An error rejects the record.
	Append func(dst []byte, record T) ([]byte, error)
	// Pack appends a piece that holds some appended records: about PieceBytes of them, or fewer at a checkpoint.
	Pack       func(dst, records []byte) ([]byte, error)
	PieceBytes int
	// Join writes the file that has the records of some pieces, which follow each other.
	// After a crash, those may be from an earlier version of the job, with another type of record.
	Join func(ctx context.Context, file io.Writer, pieces *io.SectionReader) error
}

// NewSink returns a sink of a format that owns a whole file. It is for packages such as connector/file/parquet.
func NewSink[T any](dir string, newFormat func(Compression) (SinkFormat[T], error), options ...SinkOption[T]) stream.Sink[T] {
	return newSink(dir, options, func(config sinkConfig[T]) (encoder[T], error) {
		f, err := newFormat(config.compression)
		return encoder[T]{layout{extension: f.Extension, pieceBytes: f.PieceBytes, pack: f.Pack, join: f.Join}, f.Append}, err
	})
}
