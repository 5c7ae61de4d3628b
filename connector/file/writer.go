package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/stream"
)

const (
	// flushBytes is how much one file buffers, and maxBuffered how much all of a subtask's do.
	flushBytes  = 256 << 10
	maxBuffered = 16 << 20
	// maxOpen files stay open. Any others are opened for each write.
	maxOpen = 32
	// A slow store holds the job back in two ways. A subtask that has maxDraftBytes unfinished ends its files, and waits until
	// they are durable. One that has manyDrafts files starts no other until those of the last checkpoint are durable.
	maxDraftBytes = 1 << 30
	manyDrafts    = 4096

	parallelRequests = 8
	closeTimeout     = 2 * time.Second
)

// writer is one subtask of a sink. It writes a hidden file for each folder and
// checkpoint. The checkpoint makes those durable, and its commit gives them their names.
type writer struct {
	s       *stream.Subtask
	files   store
	root    string
	folder  Stamp // of root
	earlier stream.EarlierOutput
	commits *stream.Commits[batch]
	// prefix starts the name of every file of this sink and run.
	prefix    string
	extension string
	header    []byte

	drafts map[string]*draft // by folder
	latest *draft
	kept   []output // durable, but in no checkpoint yet
	// firstBuffer is empty, and lends its room to each checkpoint's first draft, which is often the only one.
	firstBuffer []byte
	// buffered and size count the drafts' bytes: those in memory, and all.
	buffered, size int
	openFiles      int
	made           int
	batches        int
	// opened says that the subtask has left its first receipt.
	opened, checkpointed bool
	// durable is closed when the files of the last checkpoint are. It is nil before the first.
	durable chan struct{}

	// litter belongs to the goroutine that commits.
	litter   litter
	warnings rate.Sometimes
	// sweepEvery is the time between sweeps, and removalPatience how long the job's end waits for hidden files to be removed.
	sweepEvery, removalPatience time.Duration
	// uploadsLast is how long S3 keeps an incomplete upload for certain. No bucket can be set to drop one within a day.
	uploadsLast time.Duration
}

// draft is a file that is being written.
type draft struct {
	output
	folder string
	path   string
	buffer []byte
	file   *os.File
}

func newWriter(s *stream.Subtask, files store, dir, root, extension string, header []byte) *writer {
	w := &writer{
		s: s, files: files, root: root, prefix: leftovers.Prefix(s.ID(), s.Run()), earlier: s.OutputFolder(root),
		extension: extension, header: header, drafts: map[string]*draft{},
		warnings: rate.Sometimes{Interval: time.Minute}, sweepEvery: time.Minute, removalPatience: 30 * time.Second, uploadsLast: 23 * time.Hour,
	}
	w.commits = stream.NewCommits(s, w.commit)
	s.OnOpen(func(ctx context.Context) error { return w.open(ctx, dir) })
	s.OnCheckpoint(w.checkpoint)
	s.OnSweep(w.sweep)
	s.OnClose(w.close)
	return w
}

// batchOf returns an empty batch of one of this attempt's subtasks.
func (w *writer) batchOf(subtask int) batch {
	return batch{Root: w.root, Writer: fmt.Sprintf("%s%04d-%03d-", w.prefix, w.s.Attempt(), subtask)}
}

func (w *writer) write(folder string, line []byte) error {
	if err := w.awaitRoom(folder); err != nil {
		return err
	}
	d := w.draftIn(folder)
	return w.extend(d, append(d.buffer, line...))
}

// extend takes a draft's buffer with a line appended.
func (w *writer) extend(d *draft, longer []byte) error {
	added := len(longer) - len(d.buffer)
	d.buffer = longer
	w.buffered += added
	w.size += added
	switch {
	case w.size >= maxDraftBytes:
		return w.keepNow()
	case len(d.buffer) >= flushBytes:
		// The system caches a file in larger and cheaper pieces if writes end at round offsets.
		return w.flush(d, len(d.buffer)-int((d.Size+int64(len(d.buffer)))%flushBytes))
	case w.buffered >= maxBuffered:
		return w.flushAll()
	}
	return nil
}

// awaitRoom waits for the last checkpoint's files, if a folder would add to very many drafts.
func (w *writer) awaitRoom(folder string) error {
	if len(w.drafts) < manyDrafts || w.durable == nil || w.drafts[folder] != nil {
		return nil
	}
	select {
	case <-w.durable:
		return nil
	case <-w.s.Context().Done():
		return w.s.Context().Err()
	}
}

func (w *writer) draftIn(folder string) *draft {
	w.latest = w.drafts[folder]
	if w.latest == nil {
		w.made++
		b := w.batchOf(w.s.Index())
		d := &draft{folder: folder}
		if len(w.drafts) == 0 {
			w.firstBuffer = slices.Grow(w.firstBuffer, flushBytes+flushBytes/4)
			d.buffer = w.firstBuffer
		}
		d.buffer = append(d.buffer, w.header...)
		d.Name = path.Join(folder, fmt.Sprintf("%s%08d%s", b.Writer, w.made, w.extension))
		d.path = w.files.draft(b.file(d.output).pending, w.s.ScratchDir())
		w.buffered += len(w.header)
		w.latest, w.drafts[folder] = d, d
	}
	return w.latest
}

// flush writes the first n bytes of a draft's buffer.
func (w *writer) flush(d *draft, n int) (err error) {
	if n == 0 {
		return nil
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
		w.openFiles++
	}
	_, err = d.file.Write(d.buffer[:n])
	d.Size += int64(n)
	w.buffered -= n
	d.buffer = append(d.buffer[:0], d.buffer[n:]...)
	if w.openFiles > maxOpen {
		err = errors.Join(err, d.file.Close())
		d.file, d.buffer = nil, append([]byte(nil), d.buffer...)
		w.openFiles--
	}
	return err
}

func (w *writer) flushAll() error {
	for _, d := range w.drafts {
		if err := w.flush(d, len(d.buffer)); err != nil {
			return err
		}
		d.buffer = nil
	}
	return nil
}

// seal ends all drafts, and returns the work that makes them durable.
func (w *writer) seal() (keep func(context.Context) error, err error) {
	if err := w.flushAll(); err != nil {
		return nil, err
	}
	drafts, b := w.drafts, w.batchOf(w.s.Index())
	for _, d := range drafts {
		if d.file != nil {
			err = errors.Join(err, d.file.Close())
		}
		w.kept = append(w.kept, d.output)
	}
	w.drafts, w.latest, w.size, w.openFiles = map[string]*draft{}, nil, 0, 0
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelRequests)
		for _, d := range drafts {
			group.Go(func() error {
				return w.s.Retry(ctx, "save "+d.Name, w.files.keeper(d.path, b.file(d.output)))
			})
		}
		if err := group.Wait(); err != nil || len(drafts) == 0 {
			return err
		}
		return w.files.syncFolders(map[string]bool{w.root: true})
	}, err
}

func (w *writer) keepNow() error {
	keep, err := w.seal()
	if err != nil {
		return err
	}
	return keep(w.s.Context())
}

func (w *writer) checkpoint(c stream.Checkpoint) error {
	if !w.checkpointed {
		w.checkpointed = true
		c.Await(w.checkShared)
	}
	keep, err := w.seal()
	if err != nil {
		return err
	}
	durable := make(chan struct{})
	w.durable = durable
	c.Await(keep)
	c.Await(func(context.Context) error { close(durable); return nil })
	b := w.batchOf(w.s.Index())
	b.Files, b.Final, b.Folder, w.kept = w.kept, c.Final(), &w.folder, nil
	if len(b.Files) == 0 && !b.Final {
		return nil
	}
	w.batches++
	b.Number = w.batches
	return w.commits.Add(c, b)
}

// close removes what is in no checkpoint, and so can never be committed.
func (w *writer) close() (err error) {
	for _, d := range w.drafts {
		if d.file != nil {
			err = errors.Join(err, d.file.Close())
		}
		err = errors.Join(err, disk{}.remove(context.Background(), d.path))
	}
	if w.opened && !w.checkpointed {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		err = errors.Join(err, w.files.remove(ctx, w.batchOf(w.s.Index()).receipt(0)))
	}
	return err
}
