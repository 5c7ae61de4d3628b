package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/checkpoint/leftovers"
)

// draft is a file that is being written. Bytes are only ever appended to it.
type draft struct {
	output
	folder string
	begun  time.Time
	// path is the local file that has the first Size bytes, and buffer has the records that follow.
	path   string
	buffer []byte
	file   *os.File
	// inPieces says that the file must be joined before it can be read.
	inPieces bool
	// saved is how many bytes checkpoints have saved, in pieces that are named after firstPiece.
	saved      int64
	firstPiece string
	// spent is the local file of pieces that were joined, if no checkpoint holds that file.
	spent string
}

// draftSuffix ends the name of the first piece of a draft, unless that is the pending file itself.
const draftSuffix = ".draft"

func (f pendingFile) draftName() string {
	return strings.TrimSuffix(f.pending, leftovers.PendingSuffix) + draftSuffix
}

func (w *writer) newDraft(folder, extension string, inPieces bool) *draft {
	w.made++
	b := w.batchOf(w.s.Index())
	d := &draft{folder: folder, begun: w.s.Now(), inPieces: inPieces}
	d.Name = path.Join(folder, fmt.Sprintf("%s%08d%s", b.Writer, w.made, extension))
	file := b.file(d.output)
	d.path, d.firstPiece = w.files.draft(file.pending, w.s.ScratchDir()), file.draftName()
	if inPieces {
		d.path = w.files.draft(d.firstPiece, w.s.ScratchDir())
	} else if d.path == file.pending {
		d.firstPiece = file.pending
	}
	return d
}

// draftIn returns a folder's draft, which it starts if there is none.
func (w *writer) draftIn(folder string) *draft {
	if d := w.latest; d != nil && cap(d.buffer) > max(maxKeptBytes, 4*len(d.buffer)) {
		// A buffer that has grown to a whole piece passes on, or each folder would keep one.
		w.spare, d.buffer = d.buffer[:0], slices.Clone(d.buffer)
	}
	w.latest = w.drafts[folder]
	if w.latest == nil {
		d := w.newDraft(folder, w.layout.extension, w.layout.join != nil)
		d.buffer, w.spare = append(w.spare, w.layout.header...), nil
		w.buffered += len(d.buffer)
		w.size += len(d.buffer)
		w.latest, w.drafts[folder] = d, d
	}
	return w.latest
}

// flushPiece writes the buffer of a draft that has buffered enough.
func (w *writer) flushPiece(d *draft) error {
	if w.layout.pack != nil {
		return w.flush(d, len(d.buffer))
	}
	// The system caches a file in larger and cheaper pieces if writes end at round offsets.
	return w.flush(d, len(d.buffer)-int((d.Size+int64(len(d.buffer)))%flushBytes))
}

// flush writes the first n bytes of a draft's buffer.
func (w *writer) flush(d *draft, n int) (err error) {
	if n == 0 {
		return nil
	}
	piece := d.buffer[:n]
	if w.layout.pack != nil {
		w.packed, err = w.layout.pack(w.packed[:0], piece)
		if err != nil {
			return fmt.Errorf("write %s: %w", d.Name, err)
		}
		piece = w.packed
	}
	if d.file == nil {
		// A draft that has vanished must not start again with its beginning missing.
		mode := os.O_WRONLY | os.O_APPEND
		if d.Size == 0 {
			mode |= os.O_CREATE | os.O_EXCL
		}
		d.file, err = os.OpenFile(d.path, mode, 0o666)
		if err != nil {
			return err
		}
		w.descriptors++
	}
	_, err = d.file.Write(piece)
	d.Size += int64(len(piece))
	w.buffered -= n
	w.size += len(piece) - n
	d.buffer = append(d.buffer[:0], d.buffer[n:]...)
	if w.descriptors > maxOpen {
		err = errors.Join(err, w.closeFile(d))
		d.buffer = slices.Clone(d.buffer)
	}
	return err
}

func (w *writer) closeFile(d *draft) error {
	file := d.file
	if file == nil {
		return nil
	}
	d.file = nil
	w.descriptors--
	return file.Close()
}

// flushAll empties all buffers, and frees all but the one that is likely to be filled next.
func (w *writer) flushAll() error {
	for _, d := range w.drafts {
		if err := w.flush(d, len(d.buffer)); err != nil {
			return err
		}
		if d != w.latest {
			d.buffer = nil
		}
	}
	return nil
}

// end makes a draft a whole file. The folder's next record starts another.
func (w *writer) end(d *draft) error {
	if err := errors.Join(w.flush(d, len(d.buffer)), w.closeFile(d)); err != nil {
		return err
	}
	if cap(d.buffer) > cap(w.spare) {
		w.spare = d.buffer
	}
	d.buffer, w.latest = nil, nil
	delete(w.drafts, d.folder)
	return w.finish(d)
}

// finish queues a draft whose bytes are all written for the next checkpoint, having joined its pieces if need be.
func (w *writer) finish(d *draft) (err error) {
	w.ended = append(w.ended, d)
	file := w.batchOf(w.s.Index()).file(d.output)
	d.HasPieces = d.saved > 0 && d.firstPiece != file.pending
	if !d.inPieces {
		return nil
	}
	pieces, before := d.path, d.Size
	if !d.isSaved() {
		d.spent = pieces
	}
	d.path = w.files.draft(file.pending, w.s.ScratchDir())
	d.Size, err = w.join(d.path, pieces, d.Size)
	w.size += int(d.Size - before)
	if err != nil {
		return fmt.Errorf("write %s: %w", d.Name, err)
	}
	return nil
}

// join writes the file that the pieces in another make up, and returns its size.
func (w *writer) join(name, pieces string, size int64) (int64, error) {
	from, err := os.Open(pieces)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	to, err := os.Create(name)
	if err != nil {
		return 0, err
	}
	buffered := bufio.NewWriterSize(to, flushBytes)
	err = errors.Join(w.layout.join(w.s.Context(), buffered, io.NewSectionReader(from, 0, size)), buffered.Flush())
	size, seekErr := to.Seek(0, io.SeekCurrent)
	return size, errors.Join(err, seekErr, to.Close())
}

// isSaved reports whether a checkpoint holds the draft's local file.
func (d *draft) isSaved() bool { return d.saved > 0 && d.path == d.firstPiece }

func (d *draft) removeSpent() error {
	if d.spent == "" {
		return nil
	}
	return disk{}.remove(context.Background(), d.spent)
}

// discard removes the draft's local files, unless a checkpoint holds them.
func (d *draft) discard() (err error) {
	if d.file != nil {
		err = d.file.Close()
	}
	if !d.isSaved() {
		err = errors.Join(err, disk{}.remove(context.Background(), d.path))
	}
	return errors.Join(err, d.removeSpent())
}
