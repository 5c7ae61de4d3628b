package file

import (
	"errors"
	"io"
	"slices"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// SourceFormat opens a file of a format that owns a whole file, as Parquet does. It is called from several goroutines.
//
// An error that matches [ErrMisfit] says that the file's records are of another type. Any other says that the file
// is damaged, or is not whole yet.
type SourceFormat[T any] func(Input) (Table[T], error)

// ErrMisfit is part of the error for a file whose schema does not fit the source's type of record.
var ErrMisfit = errors.New("its schema does not fit")

// Input is the contents of a file.
type Input struct {
	*io.SectionReader
	// ReadAhead is how much is worth reading at once.
	ReadAhead int
}

// Table is an open file whose rows are in blocks, each of which can be read alone.
type Table[T any] struct {
	Blocks []Block
	// Fingerprint tells the file from one that has taken its place.
	Fingerprint uint64
	// Read gives take the rows of a block, but for the first few, until take returns an error.
	// The row is good until take returns.
	Read func(block int, skip int64, take func(*Row[T]) error) error
}

// Block is a run of rows that starts at an offset within the file.
type Block struct{ Offset, Rows int64 }

// Row is one row of a [Table].
type Row[T any] struct {
	Record T
	// Bytes is about how much memory the record points to.
	Bytes int
	// Fault rejects the row. Record then has the values that could be read.
	Fault error
}

// NewSource returns a source of a format that owns a whole file. It is for packages such as connector/file/parquet.
// An error from newFormat refuses the job.
func NewSource[T any](path string, newFormat func() (SourceFormat[T], error), options ...Option) stream.Source[T, Position] {
	openTable, err := newFormat()
	checkOptions := func(c *sourceConfig) {
		if c.mode == follow || c.encoding != nil || len(c.formatOptions) > 0 {
			c.err = errors.New("its files are not text: it cannot take Follow, Encoding, or an option about how numbers and times are spelled")
		}
	}
	source := newSource(path, append(slices.Clip(options), checkOptions), func([]format.Option) (decoder[T], error) { return nil, err })
	return func(s *stream.Subtask) stream.Reader[T, Position] {
		r := source(s).(*reader[T])
		r.openTable = openTable
		return r
	}
}
