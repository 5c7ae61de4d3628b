package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/stream"
)

// parallelPieces is how many pieces a subtask fetches at once. A file has a small one for each checkpoint.
const parallelPieces = 32

// openFile is a draft that goes on after a checkpoint. Snapshots hold it, so its fields may be added to, and never changed.
//
// The checkpoint makes the first Size bytes of the draft durable. A local draft is synced where it is. In S3 each
// checkpoint adds a hidden object, a piece, with the bytes that are new. The commit of the whole file removes the pieces.
//
// An attempt that restores an open file never writes to it, since a paused worker may still do so. It copies the Size
// bytes to a draft of its own, and ends that at once. So the copy is published by the attempt's first checkpoint,
// as any other file would be, and an attempt that completes no checkpoint publishes nothing. The sweep that
// follows that checkpoint removes the old pieces.
type openFile struct {
	// Root and Writer are as in [batch]. Batches is how many batches the writer had made.
	Root, Writer string
	Batches      int
	// Name is the name that the file was to have, relative to the root.
	Name string
	Size int64
	// FirstPiece is the full name of the piece at offset zero.
	FirstPiece string
	// InPieces says that the bytes must be joined: see [SinkFormat].
	InPieces bool
}

func pieceAt(firstPiece string, offset int64) string {
	if offset == 0 {
		return firstPiece
	}
	return fmt.Sprint(firstPiece, "-", offset)
}

// saveOpenFiles puts the drafts into the subtask's state, and returns the work that makes their new bytes durable.
func (w *writer) saveOpenFiles() func(context.Context) error {
	b := w.batchOf(w.s.Index())
	var saves []save
	w.openFiles.Items = nil
	for _, d := range w.drafts {
		w.openFiles.Items = append(w.openFiles.Items, openFile{b.Root, b.Writer, w.batches, d.Name, d.Size, d.firstPiece, d.inPieces})
		local, piece, from, to := d.path, pieceAt(d.firstPiece, d.saved), d.saved, d.Size
		if to > from {
			saves = append(saves, save{d.Name, func(ctx context.Context) error { return w.files.savePiece(ctx, local, piece, from, to) }})
		}
		d.saved = d.Size
	}
	return w.saveAll(saves)
}

// recoverAll makes a whole file of each restored open file.
func (w *writer) recoverAll(ctx context.Context) error {
	for len(w.openFiles.Items) > 0 {
		if err := w.recoverFile(ctx, w.openFiles.Items[0]); err != nil {
			return err
		}
		w.openFiles.Items = w.openFiles.Items[1:]
	}
	return nil
}

func (w *writer) recoverFile(ctx context.Context, open openFile) error {
	files, err := w.storeOf(open.Root)
	if err != nil {
		return err
	}
	// Only a job that goes back to an earlier checkpoint finds that the file was published.
	name := open.Root + "/" + open.Name
	if _, err := files.stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	pieces, err := open.findPieces(ctx, files)
	if errors.Is(err, fs.ErrNotExist) {
		return w.accountForOpen(open)
	} else if err != nil {
		return fmt.Errorf("recover %s: %w", name, err)
	}
	if open.Root != w.root && strings.HasPrefix(open.Writer, w.prefix) {
		return stream.Fatal(fmt.Errorf("%s was still open at the checkpoint, and this version of the sink writes to %s: "+
			"resume the version that wrote it, and upgrade the job while it runs", name, w.root))
	}
	folder, base := path.Split(open.Name)
	extension := strings.TrimLeft(base[len(open.Writer):], "0123456789")
	if open.InPieces && (w.layout.join == nil || extension != w.layout.extension) {
		return stream.Fatal(fmt.Errorf("%s was still open at the checkpoint, and this version of the sink writes another format: "+
			"resume the version that wrote it, and upgrade the job while it runs", name))
	}
	d := w.newDraft(strings.TrimSuffix(folder, "/"), extension, open.InPieces)
	if err := copyPieces(ctx, d.path, files, pieces); err != nil {
		return errors.Join(fmt.Errorf("recover %s: %w", name, err), d.discard())
	}
	d.Size = open.Size
	w.size += int(d.Size)
	return w.finish(d)
}

// savedPiece is a piece whose first size bytes belong at an offset of its file.
type savedPiece struct {
	entry
	offset, size int64
}

// findPieces returns the pieces that hold the saved bytes. It fails with [fs.ErrNotExist] if any byte is in none.
func (o openFile) findPieces(ctx context.Context, files store) (pieces []savedPiece, _ error) {
	stamps, err := files.pieces(ctx, o.FirstPiece)
	if err != nil {
		return nil, err
	}
	for offset := int64(0); offset < o.Size; {
		name := pieceAt(o.FirstPiece, offset)
		size := min(stamps[name].Size, o.Size-offset)
		if size == 0 {
			return nil, fs.ErrNotExist
		}
		pieces = append(pieces, savedPiece{entry{name, stamps[name]}, offset, size})
		offset += size
	}
	return pieces, nil
}

// copyPieces streams each piece to its place in a local file.
func copyPieces(ctx context.Context, local string, files store, pieces []savedPiece) error {
	to, err := os.Create(local)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPieces)
	for _, piece := range pieces {
		group.Go(func() error {
			from, err := files.open(ctx, piece.entry, 0)
			if err != nil {
				return err
			}
			defer from.Close()
			_, err = io.CopyN(io.NewOffsetWriter(to, piece.offset), from, piece.size)
			return err
		})
	}
	err = group.Wait()
	if errors.Is(err, errChanged) {
		err = stream.Retryable(err) // A worker of an earlier attempt has just appended to it.
	}
	return errors.Join(err, to.Close())
}

// accountForOpen reports an open file whose pieces are gone. It returns nil if the user gives the file up.
// Nothing proves that its records were published: a later checkpoint may have dropped the sink's state,
// and a later receipt may be for other files.
func (w *writer) accountForOpen(open openFile) error {
	err := w.s.SkipOrFail(stream.Reject{
		Position: open.Root + "/" + open.Name,
		Reason: fmt.Sprintf("%d bytes of output are lost: this file was still open at the checkpoint, and %s is gone or cut short. "+
			"Restore that, or check that this host has the same folder as the one that wrote it. "+
			"If the job went on after that checkpoint, and so has published those records, skip this", open.Size, open.FirstPiece),
	})
	if !strings.HasPrefix(open.Root, s3Scheme) {
		err = stream.OnThisHost(err)
	}
	return err
}

// discardPieces adds the pieces of the batch's files to the litter.
func (c *committing) discardPieces(ctx context.Context) error {
	published := map[string]bool{}
	for _, o := range c.Files {
		if o.HasPieces {
			published[path.Base(c.file(o).draftName())] = true
		}
	}
	if len(published) == 0 {
		return nil
	}
	names, err := c.files.names(ctx, c.Root, "."+c.Writer)
	for _, name := range names {
		if published[strings.TrimRight(name, "-0123456789")] {
			c.litter.add(c.files, c.Root+"/"+name)
		}
	}
	return err
}
