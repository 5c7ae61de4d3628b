package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/describe"
	"github.com/weirstream/weir/stream"
)

const (
	// maxTableBatch rows are emitted at once, or fewer if they have maxReadBytes.
	maxTableBatch = 1024
	// checkedFiles are compared with the type of record when a source starts: half are its first files by name, and half its last.
	checkedFiles = 64
)

// randomFile is an open file that can be read at any offset.
type randomFile interface {
	io.ReaderAt
	io.Closer
	// readAhead returns how much is worth reading at once.
	readAhead() int
}

// tableFile remembers the store's error, so that a store's failure is not taken for a damaged file.
type tableFile struct {
	randomFile
	err error
}

func (f *tableFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.randomFile.ReadAt(p, offset)
	f.err = cmp.Or(f.err, err)
	return n, err
}

// damageError is the error of a table that cannot be opened. It matches [io.ErrUnexpectedEOF], since such a file may yet become whole.
type damageError struct{ error }

func (damageError) Is(target error) bool { return target == io.ErrUnexpectedEOF }

// withTable calls use while a file is open.
func (r *reader[T]) withTable(ctx context.Context, file entry, use func(Table[T]) error) error {
	opened, err := r.files.openRandom(ctx, file)
	if err != nil {
		return err
	}
	defer opened.Close()
	f := &tableFile{randomFile: opened}
	table, err := r.openTable(Input{io.NewSectionReader(f, 0, file.stamp.Size), f.readAhead()})
	switch {
	case err == nil:
		err = use(table)
	case errors.Is(err, ErrMisfit):
		err = unreadableError{err}
	default:
		err = unreadableError{damageError{fmt.Errorf("it is damaged or incomplete: %w", err)}}
	}
	if err != nil && f.err != nil {
		return f.err
	}
	return err
}

// List implements [stream.Reader].
func (r *reader[T]) List(ctx context.Context, listing *stream.Listing[Position]) error {
	if err := r.lister.List(ctx, listing); err != nil || r.openTable == nil || !listing.First {
		return err
	}
	return r.checkSchemas(ctx)
}

// checkSchemas finds a file that does not fit before any record is read. Other faults wait until the file is read.
func (r *reader[T]) checkSchemas(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(r.seen.byName))
	if len(names) > checkedFiles {
		names = slices.Delete(names, checkedFiles/2, len(names)-checkedFiles/2)
	}
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	misfits := make([]error, len(names))
	for i, name := range names {
		p := &pass[T]{reader: r, at: startOf(r.seen.byName[name].entry, 0, wholeFile)}
		group.Go(func() error {
			err := r.withTable(ctx, p.at.file(), func(Table[T]) error { return nil })
			if unreadable, ok := errors.AsType[unreadableError](err); ok && errors.Is(unreadable.error, ErrMisfit) {
				misfits[i] = p.skipOrFail("%v", err)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), cmp.Or(misfits...))
}

// readTable emits the rows of the blocks that start within the split, from its saved position on.
func (p *pass[T]) readTable(ctx context.Context, table Table[T]) error {
	if p.at.Tail != 0 && p.at.Tail != table.Fingerprint {
		return errMismatch
	}
	p.at.Tail, p.at.Unverified = table.Fingerprint, false
	var first int64
	for i, block := range table.Blocks {
		isOwn := (block.Offset > p.at.From || p.at.From == 0) && block.Offset < p.at.Until
		if isOwn && p.at.Lines < first+block.Rows {
			p.at.Lines, p.at.Offset, p.at.Summed = max(p.at.Lines, first), block.Offset, block.Offset
			p.at.Done, p.at.Returned = false, false
			if err := p.readBlock(ctx, table, i, p.at.Lines-first); err != nil {
				return err
			}
		}
		first += block.Rows
	}
	return nil
}

func (p *pass[T]) readBlock(ctx context.Context, table Table[T], block int, skip int64) error {
	// A block's first record goes alone, since it may be all that the subtask wants for now.
	batch, size := 1, 0
	var stopped error
	err := table.Read(block, skip, func(row *Row[T]) error {
		if row.Fault != nil {
			stopped = p.rejectRow(ctx, row)
			return stopped
		}
		p.records, size = append(p.records, row.Record), size+row.Bytes
		if len(p.records) >= batch || size >= maxReadBytes {
			stopped, batch, size = p.emitRows(ctx), min(p.batchSize(), maxTableBatch), 0
		}
		return stopped
	})
	if stopped != nil {
		return stopped
	}
	if err != nil {
		err = unreadableError{fmt.Errorf("it is damaged after row %d: %w", p.at.Lines+int64(len(p.records)), err)}
	}
	// The records before a fault are good, and stay so if the user skips the rest of the file.
	return cmp.Or(p.emitRows(ctx), err)
}

func (p *pass[T]) emitRows(ctx context.Context) error {
	return p.emitWith(ctx, func(i int) Position {
		at := p.at
		at.Lines += int64(i + 1)
		return at
	})
}

func (p *pass[T]) rejectRow(ctx context.Context, row *Row[T]) error {
	if err := p.emitRows(ctx); err != nil {
		return err
	}
	p.at.Lines++
	where, err := p.locate(ctx, p.name, p.at, p.at.Lines)
	if err != nil {
		return err
	}
	return p.reject(row.reject(where))
}

func (r *Row[T]) reject(position string) stream.Reject {
	return stream.Reject{Position: position, Reason: r.Fault.Error(), Data: []byte(describe.Value(r.Record))}
}

// decodeTable is Decode for a format that owns a whole file.
func (r *reader[T]) decodeTable(raw []byte, emit func(T), reject func(stream.Reject)) error {
	table, err := r.openTable(Input{io.NewSectionReader(bytes.NewReader(raw), 0, int64(len(raw))), readBytes})
	for i := 0; err == nil && i < len(table.Blocks); i++ {
		err = table.Read(i, 0, func(row *Row[T]) error {
			if row.Fault != nil {
				reject(row.reject(""))
			} else {
				emit(row.Record)
			}
			return nil
		})
	}
	return err
}
