package file

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/stream"
)

const (
	// flushBytes is how much a file of plain text buffers. All of a subtask's files buffer maxBuffered, or two pieces if that is more.
	flushBytes  = 256 << 10
	maxBuffered = 16 << 20
	// maxOpen files stay open. Any others are opened for each write.
	maxOpen = 32
	// A slow store holds the job back in two ways. A subtask that has maxDraftBytes unfinished ends its largest files, and waits until
	// they are durable. One that has manyDrafts files starts no other until those of the last checkpoint are durable.
	maxDraftBytes = 1 << 30
	manyDrafts    = 4096

	parallelRequests = 8
	closeTimeout     = 2 * time.Second
)

// writer is one subtask of a sink. It writes a hidden draft for each folder. A checkpoint
// ends the drafts that are due and makes them durable, and its commit gives them their names.
// The checkpoint saves the other drafts as far as they have come: see [openFile].
type writer struct {
	s       *stream.Subtask
	files   store
	root    string
	folder  Stamp // of root
	earlier stream.EarlierOutput
	commits *stream.Commits[batch]
	// prefix starts the name of every file of this sink and run.
	prefix  string
	layout  layout
	rolling rolling
	// openFiles is nil unless the sink rolls, and periods is nil unless it marks complete folders.
	openFiles *stream.OperatorList[openFile]
	periods   *periods

	drafts map[string]*draft // by folder
	latest *draft
	ended  []*draft // whole, but not durable yet
	kept   []output // durable, but in no checkpoint yet
	// spare is the empty buffer of an ended draft, for the next one, and packed is the last piece that was packed.
	spare, packed []byte
	// buffered and size count the bytes of the drafts, ended or not: those in memory, and all.
	buffered, size int
	descriptors    int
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

func newWriter(s *stream.Subtask, files store, dir, root string, layout layout, rolling rolling) *writer {
	w := &writer{
		s: s, files: files, root: root, prefix: leftovers.Prefix(s.ID(), s.Run()), earlier: s.OutputFolder(root),
		layout: layout, rolling: rolling, drafts: map[string]*draft{},
		warnings: rate.Sometimes{Interval: time.Minute}, sweepEvery: time.Minute, removalPatience: 30 * time.Second, uploadsLast: 23 * time.Hour,
	}
	w.commits = stream.NewCommits(s, w.commit)
	s.OnOpen(func(ctx context.Context) error { return w.open(ctx, dir) })
	if rolling.age > 0 {
		w.openFiles = stream.NewOperatorList[openFile](s, leftovers.OpenFilesState)
		s.OnOpen(w.recoverAll)
	}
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
	if len(w.drafts) >= manyDrafts && w.drafts[folder] == nil {
		if err := w.awaitLastCheckpoint(); err != nil {
			return err
		}
	}
	d := w.draftIn(folder)
	return w.extend(d, append(d.buffer, line...))
}

// extend takes a draft's buffer with a line appended.
func (w *writer) extend(d *draft, longer []byte) (err error) {
	added := len(longer) - len(d.buffer)
	d.buffer = longer
	w.buffered += added
	w.size += added
	switch {
	case w.size >= maxDraftBytes:
		return w.makeRoom()
	case len(d.buffer) >= w.layout.pieceBytes:
		err = w.flushPiece(d)
	case w.buffered >= max(maxBuffered, 2*w.layout.pieceBytes):
		err = w.flushAll()
	}
	if err != nil || !w.rolling.isFull(d) {
		return err
	}
	return w.endIfFull(d)
}

// awaitLastCheckpoint waits until the files of the last checkpoint are durable.
func (w *writer) awaitLastCheckpoint() error {
	if w.durable == nil {
		return nil
	}
	select {
	case <-w.durable:
		return nil
	case <-w.s.Context().Done():
		return w.s.Context().Err()
	}
}

// makeRoom ends the largest drafts, and makes all the ended ones durable.
func (w *writer) makeRoom() error {
	if err := w.endLargest(maxDraftBytes / 2); err != nil {
		return err
	}
	// The last checkpoint may still be reading a draft that is about to be removed.
	if err := w.awaitLastCheckpoint(); err != nil {
		return err
	}
	return w.keepEnded()(w.s.Context())
}

// keepEnded returns the work that makes the ended drafts durable.
func (w *writer) keepEnded() func(context.Context) error {
	b := w.batchOf(w.s.Index())
	var saves []save
	for _, d := range w.ended {
		w.kept, w.size = append(w.kept, d.output), w.size-int(d.Size)
		keep := w.files.keeper(d.path, b.file(d.output))
		saves = append(saves, save{d.Name, func(ctx context.Context) error {
			return errors.Join(keep(ctx), d.removeSpent())
		}})
	}
	w.ended = nil
	return w.saveAll(saves)
}

// save is a call that makes all or part of a file durable.
type save struct {
	name string
	call func(context.Context) error
}

func (w *writer) saveAll(saves []save) func(context.Context) error {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelRequests)
		for _, one := range saves {
			group.Go(func() error { return w.s.Retry(ctx, "save "+one.name, one.call) })
		}
		if err := group.Wait(); err != nil || len(saves) == 0 {
			return err
		}
		return w.files.syncFolders(map[string]bool{w.root: true})
	}
}

func (w *writer) checkpoint(c stream.Checkpoint) error {
	if !w.checkpointed {
		w.checkpointed = true
		c.Await(w.checkShared)
	}
	if w.periods != nil {
		w.periods.advance(c)
	}
	if err := w.endDue(c); err != nil {
		return err
	}
	c.Await(w.keepEnded())
	b := w.batchOf(w.s.Index())
	b.Files, b.Final, b.Folder, w.kept = w.kept, c.Final(), &w.folder, nil
	if w.periods != nil {
		b.Progress = w.reportProgress(c)
	}
	if len(b.Files) > 0 || b.Final || b.Progress != nil {
		w.batches++
		b.Number = w.batches
		if err := w.commits.Add(c, b); err != nil {
			return err
		}
	}
	if w.openFiles != nil {
		c.Await(w.saveOpenFiles())
	}
	durable := make(chan struct{})
	w.durable = durable
	c.Await(func(context.Context) error { close(durable); return nil })
	return nil
}

// close removes what is in no checkpoint, and so can never be committed.
func (w *writer) close() (err error) {
	for _, d := range w.drafts {
		err = errors.Join(err, d.discard())
	}
	for _, d := range w.ended {
		err = errors.Join(err, d.discard())
	}
	if w.opened && !w.checkpointed {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		err = errors.Join(err, w.files.remove(ctx, w.batchOf(w.s.Index()).receipt(0)))
	}
	return err
}
