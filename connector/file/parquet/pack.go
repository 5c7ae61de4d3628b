package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weirstream/weir/connector/file"
)

// A piece is this header, which ends in its version, a size in eight bytes, and a Parquet file of that size with one row group.
const (
	pieceHeader      = "WEIRPQT\x01"
	pieceHeaderBytes = len(pieceHeader) + 8
)

const (
	// valuesAtOnce are sorted into columns before the library is given them.
	valuesAtOnce = 4096
	// A column stops using its dictionary once that has dictionaryBytes.
	dictionaryBytes = 64 << 10
	pageBytes       = 256 << 10
)

func codecOf(compression file.Compression) compress.Codec {
	return map[file.Compression]compress.Codec{file.Usual: &pq.Snappy, file.ByGzip: &pq.Gzip, file.ByZstd: &pq.Zstd}[compression]
}

// writerOptions keep to the encodings and the version of pages that all readers know.
func writerOptions(schema *pq.Schema, codec compress.Codec) []pq.WriterOption {
	return []pq.WriterOption{
		schema, pq.Compression(codec), pq.DataPageVersion(1), pq.PageBufferSize(pageBytes), pq.WriteBufferSize(0),
		pq.DefaultEncodingFor(pq.ByteArray, &pq.RLEDictionary), pq.DictionaryMaxBytes(dictionaryBytes),
	}
}

// packer makes pieces of cells.
type packer struct {
	schema  *pq.Schema
	columns []column
	codec   compress.Codec
	// writer and values are made for the first piece. values has the values that wait, by column.
	writer *pq.Writer
	values [][]pq.Value
}

func (p *packer) pack(dst, cells []byte) ([]byte, error) {
	piece := bytes.NewBuffer(binary.LittleEndian.AppendUint64(append(dst, pieceHeader...), 0))
	if p.writer == nil {
		p.writer, p.values = pq.NewWriter(piece, writerOptions(p.schema, p.codec)...), make([][]pq.Value, len(p.columns))
	}
	p.writer.Reset(piece)
	var err error
	for len(cells) > 0 && err == nil {
		cells = p.sortIntoColumns(cells)
		for i, column := range p.writer.ColumnWriters() {
			_, columnErr := column.WriteRowValues(p.values[i])
			p.values[i], err = p.values[i][:0], errors.Join(err, columnErr)
		}
	}
	err = errors.Join(err, p.writer.Close())
	longer, start := piece.Bytes(), len(dst)+pieceHeaderBytes
	binary.LittleEndian.PutUint64(longer[start-8:], uint64(len(longer)-start))
	return longer, err
}

// sortIntoColumns takes some whole rows from the cells, and returns the rest.
func (p *packer) sortIntoColumns(cells []byte) []byte {
	for taken := 0; len(cells) > 0; taken++ {
		number, repeated, defined := int(binary.LittleEndian.Uint16(cells)), cells[2], cells[3]
		if taken >= valuesAtOnce && number == 0 && repeated == 0 {
			break
		}
		cells = cells[cellHeaderBytes:]
		var value pq.Value
		switch c := p.columns[number]; {
		case defined < c.defined:
		case c.kind == pq.ByteArray || c.kind == pq.FixedLenByteArray:
			end := 4 + int(binary.LittleEndian.Uint32(cells))
			value, cells = bytesValue(c.kind, cells[4:end]), cells[end:]
		default:
			value, cells = numberValue(c.kind, binary.LittleEndian.Uint64(cells)), cells[8:]
		}
		p.values[number] = append(p.values[number], value.Level(int(repeated), int(defined), number))
	}
	return cells
}

func bytesValue(kind pq.Kind, data []byte) pq.Value {
	if kind == pq.ByteArray {
		return pq.ByteArrayValue(data)
	}
	return pq.FixedLenByteArrayValue(data)
}

func numberValue(kind pq.Kind, bits uint64) pq.Value {
	switch kind {
	case pq.Int64:
		return pq.Int64Value(int64(bits))
	case pq.Double:
		return pq.DoubleValue(math.Float64frombits(bits))
	case pq.Int32:
		return pq.Int32Value(int32(bits))
	case pq.Float:
		return pq.FloatValue(float32(math.Float64frombits(bits)))
	default:
		return pq.BooleanValue(bits != 0)
	}
}
