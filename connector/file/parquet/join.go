package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	schema "github.com/parquet-go/parquet-go/format"
)

const (
	// rowGroupBytes of pages, before they are compressed, make a row group.
	rowGroupBytes = 64 << 20
	// Each checkpoint ends a piece, so a slow stream makes tiny pages, which compress badly and are slow to read.
	// Pieces that are smaller than smallPieceBytes are merged until they have mergedBytes.
	smallPieceBytes = 64 << 10
	mergedBytes     = 1 << 20
)

// join writes one Parquet file with the rows of all pieces. It takes the schema and the codec from those.
func join(ctx context.Context, file io.Writer, pieces *io.SectionReader) error {
	j := joiner{file: file}
	err := j.write([]byte(magic))
	for offset := int64(0); offset < pieces.Size() && err == nil; {
		var piece *pq.File
		piece, err = openPiece(pieces, offset)
		if err != nil {
			return fmt.Errorf("the piece at byte %d is damaged: %w", offset, err)
		}
		err, offset = errors.Join(ctx.Err(), j.add(piece)), offset+int64(pieceHeaderBytes)+piece.Size()
	}
	if err != nil {
		return err
	}
	return j.close()
}

type joiner struct {
	file    io.Writer
	written int64
	groups  []schema.RowGroup
	buffer  []byte
	// waiting has the pieces of the next row group, and packer the rows of the small pieces that follow them.
	waiting                  []*pq.File
	packer                   *packer
	waitingBytes, smallBytes int64
}

func groupOf(piece *pq.File) *schema.RowGroup { return &piece.Metadata().RowGroups[0] }

func (j *joiner) write(data []byte) error {
	j.written += int64(len(data))
	_, err := j.file.Write(data)
	return err
}

func (j *joiner) add(piece *pq.File) error {
	group := groupOf(piece)
	if j.packer == nil {
		j.packer = newPacker(piece, group.Columns[0].MetaData.Codec)
	}
	if group.TotalByteSize >= smallPieceBytes {
		return errors.Join(j.mergeSmall(), j.queue(piece))
	}
	j.smallBytes += group.TotalByteSize
	if err := j.packer.addRows(piece); err != nil || j.smallBytes < mergedBytes {
		return err
	}
	return j.mergeSmall()
}

// mergeSmall makes one piece of the small ones.
func (j *joiner) mergeSmall() error {
	if j.smallBytes == 0 {
		return nil
	}
	j.smallBytes = 0
	contents, err := j.packer.appendFile(nil)
	if err != nil {
		return err
	}
	merged, err := openFile(bytes.NewReader(contents), int64(len(contents)))
	if err != nil {
		return err
	}
	return j.queue(merged)
}

func (j *joiner) queue(piece *pq.File) error {
	j.waiting, j.waitingBytes = append(j.waiting, piece), j.waitingBytes+groupOf(piece).TotalByteSize
	if j.waitingBytes < rowGroupBytes {
		return nil
	}
	return j.writeRowGroup()
}

// writeRowGroup copies the pages of the waiting pieces, column by column.
func (j *joiner) writeRowGroup() error {
	if len(j.waiting) == 0 {
		return nil
	}
	var group schema.RowGroup
	for _, piece := range j.waiting {
		group.NumRows += piece.NumRows()
	}
	for column := range j.packer.pages {
		chunk, err := j.writeChunk(column)
		if err != nil {
			return err
		}
		addChunk(&group, chunk)
	}
	j.groups, j.waiting, j.waitingBytes = append(j.groups, group), nil, 0
	return nil
}

func (j *joiner) writeChunk(column int) (schema.ColumnMetaData, error) {
	whole := groupOf(j.waiting[0]).Columns[column].MetaData
	whole.DataPageOffset, whole.NumValues, whole.TotalUncompressedSize = j.written, 0, 0
	var parts []schema.ColumnMetaData
	for _, piece := range j.waiting {
		part := groupOf(piece).Columns[column].MetaData
		j.buffer = slices.Grow(j.buffer[:0], int(part.TotalCompressedSize))[:part.TotalCompressedSize]
		if _, err := piece.ReadAt(j.buffer, part.DataPageOffset); err != nil {
			return whole, err
		}
		if err := j.write(j.buffer); err != nil {
			return whole, err
		}
		whole.NumValues += part.NumValues
		whole.TotalUncompressedSize += part.TotalUncompressedSize
		parts = append(parts, part)
	}
	whole.TotalCompressedSize, whole.Statistics = j.written-whole.DataPageOffset, j.packer.pages[column].order.statisticsOf(parts)
	return whole, nil
}

func (j *joiner) close() error {
	if err := errors.Join(j.mergeSmall(), j.writeRowGroup()); err != nil {
		return err
	}
	footer, err := j.packer.appendFooter(nil, j.groups)
	if err != nil {
		return err
	}
	return j.write(footer)
}
