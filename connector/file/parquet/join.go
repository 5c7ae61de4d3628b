package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	pq "github.com/parquet-go/parquet-go"
)

// Each checkpoint ends a row group, so a slow stream makes tiny ones, which compress badly and are slow to read.
// Up to maxMerged pieces in a row that are smaller than smallPieceBytes become one row group. The others are copied as they are.
const (
	smallPieceBytes = 256 << 10
	maxMerged       = 256
)

// join writes one Parquet file with the rows of all pieces. It takes the schema and the codec from those.
func join(ctx context.Context, file io.Writer, pieces *io.SectionReader) error {
	var j joiner
	for offset := int64(0); offset < pieces.Size(); {
		piece, err := openPiece(pieces, offset)
		if err != nil {
			return fmt.Errorf("the piece at byte %d is damaged: %w", offset, err)
		}
		if j.writer == nil {
			j.writer = pq.NewWriter(file, writerOptions(piece.Schema(), pq.LookupCompressionCodec(piece.Metadata().RowGroups[0].Columns[0].MetaData.Codec))...)
		}
		if err := errors.Join(ctx.Err(), j.add(piece)); err != nil {
			return err
		}
		offset += int64(pieceHeaderBytes) + piece.Size()
	}
	return errors.Join(j.merge(), j.writer.Close())
}

func openPiece(pieces io.ReaderAt, offset int64) (*pq.File, error) {
	header := make([]byte, pieceHeaderBytes)
	if _, err := pieces.ReadAt(header, offset); err != nil {
		return nil, err
	}
	if string(header[:len(pieceHeader)]) != pieceHeader {
		return nil, errors.New("it is not in a format that this release reads")
	}
	size := int64(binary.LittleEndian.Uint64(header[len(pieceHeader):]))
	return pq.OpenFile(io.NewSectionReader(pieces, offset+int64(pieceHeaderBytes), size), size)
}

type joiner struct {
	writer *pq.Writer
	// small has the row groups that wait to be merged.
	small []pq.RowGroup
}

func (j *joiner) add(piece *pq.File) error {
	if piece.Size() >= smallPieceBytes || len(j.small) >= maxMerged {
		if err := j.merge(); err != nil {
			return err
		}
	}
	j.small = append(j.small, piece.RowGroups()...)
	if piece.Size() >= smallPieceBytes {
		return j.merge()
	}
	return nil
}

// merge writes the waiting row groups as one. The library copies a single one without decoding it.
func (j *joiner) merge() error {
	groups := j.small
	if len(groups) == 0 {
		return nil
	}
	j.small = nil
	_, err := j.writer.WriteRowGroup(pq.MultiRowGroup(groups...))
	return err
}
