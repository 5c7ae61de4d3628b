package file

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// Lines reads each line of the files at path, without its line end.
func Lines(path string, options ...Option) stream.Source[string, Position] {
	return newSource(path, options, func(options []format.Option) (decoder[string], error) {
		return &lineDecoder{}, format.Check(options...)
	})
}

// JSON reads JSON Lines: each line that is not blank is a T, as [format.JSON] reads it.
func JSON[T any](path string, options ...Option) stream.Source[T, Position] {
	return newSource(path, options, func(options []format.Option) (decoder[T], error) {
		decode, err := format.JSON[T](options...).NewDecoder()
		return &jsonDecoder[T]{decodeLine: decode}, err
	})
}

// CSV reads each row as the struct T, as [format.CSVFile] does.
func CSV[T any](path string, options ...Option) stream.Source[T, Position] {
	// A line end may be inside a cell, so a file cannot be entered in the middle.
	return newSource(path, append(slices.Clip(options), InOrder()), func(options []format.Option) (decoder[T], error) {
		file, err := format.NewCSVFile[T](options...)
		return csvDecoder[T]{file}, err
	})
}

// Decimal names the decimal mark of a CSV source's numbers. See [format.Decimal].
func Decimal(mark byte) Option { return formatOption(format.Decimal(mark)) }

// Quoted says whether a CSV source's cells are quoted. See [format.Quoted].
func Quoted(cellsAreQuoted bool) Option { return formatOption(format.Quoted(cellsAreQuoted)) }

// TimeLayout names the layout of a source's times. See [format.TimeLayout].
func TimeLayout(layout string) Option { return formatOption(format.TimeLayout(layout)) }

// TimeZone names the zone of a source's times that give none. See [format.TimeZone].
func TimeZone(zone *time.Location) Option { return formatOption(format.TimeZone(zone)) }

// EpochUnit has numbers read into times as counts of a unit since 1970. See [format.EpochUnit].
func EpochUnit(unit time.Duration) Option { return formatOption(format.EpochUnit(unit)) }

func formatOption(option format.Option) Option {
	return func(c *sourceConfig) { c.formatOptions = append(c.formatOptions, option) }
}

// JSONSink writes each record as a line of JSON, to files in dir that end in
// .jsonl. The bytes are those of [format.JSON], and a record that it refuses is rejected.
func JSONSink[T any](dir string, options ...SinkOption[T]) stream.Sink[T] {
	return newSink(dir, options, func(config sinkConfig[T]) (encoder[T], error) {
		encode, err := format.JSON[T]().NewEncoder()
		return textEncoder(config, ".jsonl", nil, asLines(encode)), err
	})
}

// CSVSink writes each struct as a row, to files in dir that end in .csv and
// start with a header. Columns are named as for [CSV].
//
// Text that a spreadsheet would run as a formula is written with an apostrophe in front.
func CSVSink[T any](dir string, options ...SinkOption[T]) stream.Sink[T] {
	return newSink(dir, options, func(config sinkConfig[T]) (encoder[T], error) {
		var options []format.Option
		if config.verbatim {
			options = append(options, format.Verbatim())
		}
		header, err := format.CSVHeader[T](options...)
		if err != nil {
			return encoder[T]{}, err
		}
		encode, err := format.CSV[T](options...).NewEncoder()
		return textEncoder(config, ".csv", append(header, '\n'), asLines(encode)), err
	})
}

// Verbatim has a CSV sink write text with no guard against formulas, for files that only programs read.
func Verbatim[T any]() SinkOption[T] { return func(c *sinkConfig[T]) { c.verbatim = true } }

// asLines returns a function that appends a record's message and a line end.
func asLines[T any](encode format.Encoder[T]) func([]byte, T) ([]byte, error) {
	current := new(T) // It spares each record a move to the heap.
	return func(dst []byte, record T) ([]byte, error) {
		*current = record
		line, err := encode(dst, current)
		return append(line, '\n'), err
	}
}

// decoder makes records of one file's text. Its other methods are as those of [format.CSVFile].
type decoder[T any] interface {
	// Decode reads the piece that the rest of a chunk starts with, and may fill in a zero record. It leaves the chunk as it is.
	Decode(c *chunk, record *T) (format.Piece, error)
	HasHeader() bool
	End() error
	Mark() format.DecimalMark
	Resume(format.DecimalMark)
}

// headless is part of a decoder whose lines stand alone.
type headless struct{}

func (headless) HasHeader() bool           { return true }
func (headless) End() error                { return nil }
func (headless) Mark() format.DecimalMark  { return 0 }
func (headless) Resume(format.DecimalMark) {}

// Lines share a block of text, which saves most allocations. A line that a job keeps in its state keeps its
// block alive. So a block has room for about eight lines, within these bounds, and a longer line has its own.
const minLineBlock, maxLineBlock = 2 << 10, 32 << 10

type lineDecoder struct {
	headless
	// block is a copy of the file's text from the offset base on. clean says that all of it is good text.
	block string
	base  int64
	clean bool
}

func (d *lineDecoder) Decode(c *chunk, record *string) (format.Piece, error) {
	start, end, next := c.line()
	piece := format.Piece{Bytes: next - c.next, Lines: 1, IsRecord: true}
	if c.base+int64(end) > d.base+int64(len(d.block)) || d.block == "" {
		text := c.text[start:end]
		if len(text) < maxLineBlock/2 {
			size := min(max(9*len(text), minLineBlock), maxLineBlock)
			text = c.text[start:min(start+size, len(c.text))]
			text = text[:max(end-start, lastLineEnd(text))]
		}
		d.block, d.base, d.clean = string(text), c.base+int64(start), format.IsText(text)
	}
	if !d.clean && !format.IsText(c.text[start:end]) {
		return piece, format.ErrNotText
	}
	*record = d.block[c.base+int64(start)-d.base:][:end-start]
	return piece, nil
}

type jsonDecoder[T any] struct {
	headless
	decodeLine format.Decoder[T]
}

func (d *jsonDecoder[T]) Decode(c *chunk, record *T) (format.Piece, error) {
	start, end, next := c.line()
	line, piece := c.text[start:end], format.Piece{Bytes: next - c.next, Lines: 1}
	if len(line) == 0 || line[0] != '{' && len(bytes.TrimSpace(line)) == 0 {
		return piece, nil
	}
	err := d.decodeLine(line, record)
	if err != nil && looksLikeOneDocument(bytes.TrimSpace(line), reflect.TypeFor[T](), err) {
		err = fmt.Errorf("%w. If the file is a JSON array or indented JSON, convert it with jq -c, since one record a line is wanted", err)
	}
	piece.IsRecord = true
	return piece, err
}

// looksLikeOneDocument reports whether a line that was refused may be from a file that is one JSON value.
func looksLikeOneDocument(line []byte, record reflect.Type, refusal error) bool {
	if errors.Is(refusal, format.ErrNotJSON) {
		return string(line) == "{" || line[0] == '[' || bytes.HasSuffix(line, []byte("},"))
	}
	return line[0] == '[' && record.Kind() != reflect.Slice && record.Kind() != reflect.Array
}

type csvDecoder[T any] struct{ format.CSVFile[T] }

func (d csvDecoder[T]) Decode(c *chunk, record *T) (format.Piece, error) {
	return d.Read(c.text[c.next:], c.rest, record)
}
