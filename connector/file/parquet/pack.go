package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	schema "github.com/parquet-go/parquet-go/format"
)

// A piece is this header, which ends in its version, a size in eight bytes, and a Parquet file of that size.
// The file has one row group, and one [page] for each column.
const (
	pieceHeader      = "WEIRPQT\x01"
	pieceHeaderBytes = len(pieceHeader) + 8
)

// magic starts and ends a Parquet file.
const magic = "PAR1"

// packer makes pieces. It uses the library's encodings and footer, and fills the pages itself:
// the library's writer is quick only for the types and tags that it knows.
type packer struct {
	pageEncoder
	elements []schema.SchemaElement
	pages    []page
}

// newPacker returns a packer with the schema of a file.
func newPacker(model *pq.File, codec schema.CompressionCodec) *packer {
	p := &packer{pageEncoder: pageEncoder{codec: codec}, elements: model.Metadata().Schema}
	p.addPages(model.Root())
	return p
}

func (p *packer) addPages(node *pq.Column) {
	if node.Leaf() {
		p.pages = append(p.pages, newPage(node))
	}
	for _, child := range node.Columns() {
		p.addPages(child)
	}
}

// emptyFile returns a file with no rows, in which the library has laid out a schema.
func emptyFile(of *pq.Schema) (*pq.File, error) {
	var contents bytes.Buffer
	if err := pq.NewWriter(&contents, of, pq.WriteBufferSize(0)).Close(); err != nil {
		return nil, err
	}
	return openFile(bytes.NewReader(contents.Bytes()), int64(contents.Len()))
}

func openFile(contents io.ReaderAt, size int64, options ...pq.FileOption) (*pq.File, error) {
	return pq.OpenFile(contents, size, append(options, pq.SkipPageIndex(true), pq.SkipBloomFilters(true))...)
}

// pack appends a piece with the rows of some cells.
func (p *packer) pack(dst, cells []byte) ([]byte, error) {
	p.addCells(cells)
	dst = binary.LittleEndian.AppendUint64(append(dst, pieceHeader...), 0)
	longer, err := p.appendFile(dst)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint64(longer[len(dst)-8:], uint64(len(longer)-len(dst)))
	return longer, nil
}

func (p *packer) addCells(cells []byte) {
	for len(cells) > 0 {
		page, at := &p.pages[binary.LittleEndian.Uint16(cells)], levels{cells[2], cells[3]}
		cells = cells[cellHeaderBytes:]
		switch {
		case !page.addLevels(at):
		case page.kind == pq.ByteArray:
			end := 4 + int(binary.LittleEndian.Uint32(cells))
			page.values, cells = append(page.values, cells[:end]...), cells[end:]
		case page.kind == pq.FixedLenByteArray:
			end := 4 + page.width
			page.values, cells = append(page.values, cells[4:end]...), cells[end:]
		default:
			end := len(page.values) + page.width
			page.values, cells = binary.LittleEndian.AppendUint64(page.values, binary.LittleEndian.Uint64(cells))[:end], cells[8:]
		}
	}
}

// addRows adds the rows of a piece.
func (p *packer) addRows(piece *pq.File) error {
	var damage error
	for i, chunk := range piece.RowGroups()[0].ColumnChunks() {
		page := &p.pages[i]
		c := cursor{column: page.leaf, damage: &damage}
		for c.open(chunk); c.more(); {
			value := c.take()
			if !page.addLevels(levels{byte(value.RepetitionLevel()), byte(value.DefinitionLevel())}) {
				continue
			}
			if page.kind == pq.ByteArray {
				page.values = binary.LittleEndian.AppendUint32(page.values, uint32(len(value.ByteArray())))
			}
			page.values = value.AppendBytes(page.values)
		}
		c.close()
	}
	return damage
}

// appendFile appends a Parquet file with the rows that were added.
func (p *packer) appendFile(dst []byte) (_ []byte, err error) {
	start, group := len(dst), schema.RowGroup{NumRows: p.pages[0].rows()}
	dst = append(dst, magic...)
	for i := range p.pages {
		var chunk schema.ColumnMetaData
		dst, chunk, err = p.appendPage(dst, &p.pages[i])
		if err != nil {
			return nil, err
		}
		chunk.DataPageOffset -= int64(start)
		addChunk(&group, chunk)
	}
	return p.appendFooter(dst, []schema.RowGroup{group})
}

func addChunk(group *schema.RowGroup, chunk schema.ColumnMetaData) {
	group.Columns = append(group.Columns, schema.ColumnChunk{MetaData: chunk})
	group.FileOffset = group.Columns[0].MetaData.DataPageOffset
	group.TotalByteSize += chunk.TotalUncompressedSize
	group.TotalCompressedSize += chunk.TotalCompressedSize
}

func (p *packer) appendFooter(dst []byte, groups []schema.RowGroup) ([]byte, error) {
	metadata := schema.FileMetaData{
		Version: 1, Schema: p.elements, RowGroups: groups, CreatedBy: "weir version 1",
		ColumnOrders: slices.Repeat([]schema.ColumnOrder{{Value: &schema.TypeDefinedOrder{}}}, len(p.pages)),
	}
	for i := range groups {
		groups[i].Ordinal = int16(i)
		metadata.NumRows += groups[i].NumRows
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &metadata)
	return append(binary.LittleEndian.AppendUint32(append(dst, footer...), uint32(len(footer))), magic...), err
}

// openPiece opens the piece at an offset.
func openPiece(pieces io.ReaderAt, offset int64) (*pq.File, error) {
	header := make([]byte, pieceHeaderBytes)
	if _, err := pieces.ReadAt(header, offset); err != nil {
		return nil, err
	}
	if string(header[:len(pieceHeader)]) != pieceHeader {
		return nil, errors.New("it is not in a format that this release reads")
	}
	size := int64(binary.LittleEndian.Uint64(header[len(pieceHeader):]))
	return openFile(io.NewSectionReader(pieces, offset+int64(pieceHeaderBytes), size), size)
}
