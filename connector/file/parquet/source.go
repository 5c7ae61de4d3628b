package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	pq "github.com/parquet-go/parquet-go"
	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// Source reads each row of the Parquet files at path as the struct T. It reads only the columns that T has fields for.
// Subtasks share the row groups of a file by the 16 MiB in which each starts, unless [file.InOrder] or [file.Watch] is given.
//
// A file that is damaged, or whose schema does not fit T, fails the job. The first and the last 32 files by name are
// compared with T before any record is read, and each other file before any of its own. A row is rejected if a field cannot hold its value.
//
// A position holds a hash of the file's footer, which has the size and the statistics of each column. So a file that is
// replaced is noticed, unless all of those are the same. Damage within a page is found for certain only if the page has a checksum,
// as those from [Sink] do. A page may have 512 MiB.
func Source[T any](path string, options ...file.Option) stream.Source[T, file.Position] {
	return file.NewSource(path, newSourceFormat[T], options...)
}

func newSourceFormat[T any]() (file.SourceFormat[T], error) {
	t := reflect.TypeFor[T]()
	if err := checkRecordType(t); err != nil {
		return nil, err
	}
	if mistakes := checkReadable(t, place{}); len(mistakes) > 0 {
		return nil, fmt.Errorf("%v cannot be read from Parquet:\n%w", t, errors.Join(mistakes...))
	}
	return openTable[T], nil
}

// table is one open file, for one goroutine.
type table[T any] struct {
	assembler
	file *pq.File
	fill fill
	row  file.Row[T]
}

func openTable[T any](in file.Input) (_ file.Table[T], err error) {
	defer catchDamage(&err)
	t := &table[T]{}
	t.file, err = openFile(in, in.Size(), pq.ReadBufferSize(in.ReadAhead))
	if err != nil {
		return file.Table[T]{}, err
	}
	t.fill = t.valueOf(reflect.TypeFor[T](), t.file.Root(), place{})
	if len(t.mistakes) > 0 {
		return file.Table[T]{}, fmt.Errorf("%w %v:\n%w", file.ErrMisfit, reflect.TypeFor[T](), errors.Join(t.mistakes...))
	}
	blocks, err := blocksOf(t.file)
	if err != nil {
		return file.Table[T]{}, err
	}
	fingerprint, err := hashFooter(in)
	return file.Table[T]{Blocks: blocks, Fingerprint: fingerprint, Read: t.read}, err
}

// catchDamage is deferred around the library, which can panic on a damaged file.
func catchDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func blocksOf(f *pq.File) (blocks []file.Block, _ error) {
	var rows int64
	for i, group := range f.Metadata().RowGroups {
		start := group.Columns[0].MetaData.DataPageOffset
		if start < 0 || start >= f.Size() || group.NumRows < 0 {
			return nil, fmt.Errorf("row group %d has %d rows at byte %d", i, group.NumRows, start)
		}
		blocks, rows = append(blocks, file.Block{Offset: start, Rows: group.NumRows}), rows+group.NumRows
	}
	if rows != f.NumRows() {
		return nil, fmt.Errorf("its row groups have %d rows, and its footer counts %d", rows, f.NumRows())
	}
	return blocks, nil
}

// hashFooter reads the footer of a file that is known to have one. The footer's length and four magic bytes follow it.
func hashFooter(in file.Input) (uint64, error) {
	var length [4]byte
	end := in.Size() - 8
	if _, err := in.ReadAt(length[:], end); err != nil {
		return 0, err
	}
	footer := make([]byte, binary.LittleEndian.Uint32(length[:]))
	_, err := in.ReadAt(footer, end-int64(len(footer)))
	return xxh3.Hash(footer), err
}

func (t *table[T]) read(block int, skip int64, take func(*file.Row[T]) error) error {
	group := t.file.RowGroups()[block]
	for _, c := range t.cursors {
		chunk := group.ColumnChunks()[c.column.Index()].(*pq.FileColumnChunk)
		c.open(guardedChunk{chunk, guardPages(t.file, &t.file.Metadata().RowGroups[block].Columns[c.column.Index()].MetaData)})
		defer c.close()
		for range skip {
			c.skipValue(0)
			if t.damage != nil {
				return t.damage
			}
		}
	}
	record := reflect.ValueOf(&t.row.Record).Elem()
	for range group.NumRows() - skip {
		t.row, t.fault, t.bytes = file.Row[T]{}, nil, 0
		t.fill(record)
		if t.damage != nil {
			return t.damage
		}
		t.row.Fault, t.row.Bytes = t.fault, t.bytes
		if err := take(&t.row); err != nil {
			return err
		}
	}
	for _, c := range t.cursors {
		if c.more() {
			c.fail(errors.New("it has more values than its row group has rows"))
		}
	}
	return t.damage
}
