package parquet

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	schema "github.com/parquet-go/parquet-go/format"
)

const (
	maxPageBytes = 512 << 20
	// harmlessPageBytes are allowed whatever the footer says, in case a writer has counted too few.
	harmlessPageBytes = 1 << 20
)

// guardedChunk is a column chunk whose pages are read through a guard.
type guardedChunk struct {
	*pq.FileColumnChunk
	guard *pageGuard
}

func (c guardedChunk) Pages() pq.Pages { return c.PagesFrom(c.guard) }

// pageGuard checks the page headers of a column chunk as the library reads them, since the library allocates whatever a header claims.
type pageGuard struct {
	file io.ReaderAt
	// next is the offset of the first header that is not checked yet, and end is that of the chunk's end.
	next, end int64
	limit     int64
}

func guardPages(file io.ReaderAt, chunk *schema.ColumnMetaData) *pageGuard {
	start := cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)
	return &pageGuard{file, start, start + chunk.TotalCompressedSize, min(max(chunk.TotalUncompressedSize, harmlessPageBytes), maxPageBytes)}
}

// ReadAt must go through the chunk in order, though it may read a part again.
func (g *pageGuard) ReadAt(p []byte, offset int64) (int, error) {
	n, err := g.file.ReadAt(p, offset)
	for read := offset + int64(n); g.next < read; {
		// The file is read again only for a header that goes on after p.
		rest := bufio.NewReaderSize(io.NewSectionReader(g.file, read, g.end-read), 512)
		if err := g.checkHeader(io.MultiReader(bytes.NewReader(p[g.next-offset:n]), rest)); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (g *pageGuard) checkHeader(from io.Reader) error {
	var sizes struct {
		Uncompressed int32 `thrift:"2,required"`
		Compressed   int32 `thrift:"3,required"`
	}
	left := &io.LimitedReader{R: from, N: g.end - g.next}
	if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(left)).Decode(&sizes); err != nil {
		return fmt.Errorf("the page header at byte %d: %w", g.next, err)
	}
	switch stored := int64(sizes.Compressed); {
	case int64(sizes.Uncompressed) > g.limit:
		return fmt.Errorf("the page at byte %d claims %d bytes, and can have at most %d", g.next, sizes.Uncompressed, g.limit)
	case stored < 0 || stored > min(left.N, maxPageBytes):
		return fmt.Errorf("the page at byte %d claims %d stored bytes, and can have at most %d", g.next, stored, min(left.N, maxPageBytes))
	default:
		g.next = g.end - left.N + stored
		return nil
	}
}
