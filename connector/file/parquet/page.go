package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/s2"
	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	schema "github.com/parquet-go/parquet-go/format"
)

// page gathers the next page of a column.
//
// Pages are of version 1 and in the plain encoding, which all readers know. With no dictionary a page stands alone,
// so the pages of many pieces become one row group by being copied.
type page struct {
	leaf *pq.Column
	kind pq.Kind
	// most has the column's highest levels. width is the size of a value, or 0 if each has its length in front.
	most  levels
	width int
	order order

	// count is how many values there are, nulls included. A boolean takes a whole byte of values.
	count                     int
	repeated, defined, values []byte
}

func newPage(leaf *pq.Column) page {
	kind := leaf.Type().Kind()
	widths := map[pq.Kind]int{pq.Boolean: 1, pq.Int32: 4, pq.Float: 4, pq.Int64: 8, pq.Double: 8, pq.FixedLenByteArray: leaf.Type().Length()}
	return page{
		leaf: leaf, kind: kind, width: widths[kind], order: orderOf(leaf.Type()),
		most: levels{byte(leaf.MaxRepetitionLevel()), byte(leaf.MaxDefinitionLevel())},
	}
}

// addLevels starts the next value, and reports whether that is there or is null.
func (p *page) addLevels(at levels) (present bool) {
	p.count++
	if p.most.defined > 0 {
		p.defined = append(p.defined, at.defined)
	}
	if p.most.repeated > 0 {
		p.repeated = append(p.repeated, at.repeated)
	}
	return at.defined == p.most.defined
}

func (p *page) rows() int64 {
	if p.most.repeated == 0 {
		return int64(p.count)
	}
	return int64(bytes.Count(p.repeated, []byte{0}))
}

// pageEncoder has the buffers that a page passes through.
type pageEncoder struct {
	codec                schema.CompressionCodec
	levels, body, packed []byte
}

// appendPage appends a page to a file, as the only one of a column chunk, and empties the page.
func (e *pageEncoder) appendPage(file []byte, p *page) (_ []byte, chunk schema.ColumnMetaData, err error) {
	body, err := e.bodyOf(p)
	if err != nil {
		return nil, chunk, err
	}
	if err := e.compress(body); err != nil {
		return nil, chunk, err
	}
	statistics := schema.Statistics{NullCount: int64(len(p.defined) - bytes.Count(p.defined, []byte{p.most.defined}))}
	header, err := thrift.Marshal(new(thrift.CompactProtocol), &schema.PageHeader{
		Type: schema.DataPage, UncompressedPageSize: int32(len(body)), CompressedPageSize: int32(len(e.packed)), CRC: int32(crc32.ChecksumIEEE(e.packed)),
		DataPageHeader: thrift.New(schema.DataPageHeader{
			NumValues: int32(p.count), Encoding: schema.Plain, DefinitionLevelEncoding: schema.RLE, RepetitionLevelEncoding: schema.RLE, Statistics: statistics,
		}),
	})
	statistics.MinValue, statistics.MaxValue = p.order.bounds(p.values, p.width)
	chunk = schema.ColumnMetaData{
		Type: *p.leaf.Type().PhysicalType(), Encoding: []schema.Encoding{schema.Plain, schema.RLE}, PathInSchema: p.leaf.Path(), Codec: e.codec,
		NumValues: int64(p.count), DataPageOffset: int64(len(file)), Statistics: statistics,
		TotalUncompressedSize: int64(len(header) + len(body)), TotalCompressedSize: int64(len(header) + len(e.packed)),
	}
	p.count, p.repeated, p.defined, p.values = 0, p.repeated[:0], p.defined[:0], p.values[:0]
	return append(append(file, header...), e.packed...), chunk, err
}

// bodyOf returns a page's levels and values, before they are compressed.
func (e *pageEncoder) bodyOf(p *page) ([]byte, error) {
	if p.most.defined == 0 && p.kind != pq.Boolean {
		return p.values, nil
	}
	e.body = e.body[:0]
	if err := cmp.Or(e.appendLevels(p.repeated, p.most.repeated), e.appendLevels(p.defined, p.most.defined)); err != nil {
		return nil, err
	}
	if p.kind != pq.Boolean {
		e.body = append(e.body, p.values...)
		return e.body, nil
	}
	for eight := range slices.Chunk(p.values, 8) {
		var packed byte
		for i, value := range eight {
			packed |= value << i
		}
		e.body = append(e.body, packed)
	}
	return e.body, nil
}

func (e *pageEncoder) appendLevels(all []byte, most byte) (err error) {
	if most == 0 {
		return nil
	}
	e.levels, err = (&rle.Encoding{BitWidth: bits.Len8(most)}).EncodeLevels(e.levels[:0], all)
	e.body = append(binary.LittleEndian.AppendUint32(e.body, uint32(len(e.levels))), e.levels...)
	return err
}

func (e *pageEncoder) compress(body []byte) (err error) {
	if e.codec == schema.Snappy {
		// The library's own codec searches harder, and takes twice as long.
		e.packed = s2.EncodeSnappy(slices.Grow(e.packed[:0], s2.MaxEncodedLen(len(body))), body)
		return nil
	}
	e.packed, err = pq.LookupCompressionCodec(e.codec).Encode(e.packed[:0], body)
	return err
}
