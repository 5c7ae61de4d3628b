package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/stream"
)

// batch is the commit of one subtask and checkpoint. Snapshots hold it, so its fields may be added to, and never changed.
//
// A commit may be repeated after any crash, and a reader may take a file away as soon as it has its name.
// So the commit has four steps:
//
//  1. Check that every pending file is there.
//  2. Write an empty, hidden receipt, named after the batch.
//  3. Give each file its name, by an operation that can succeed only once.
//  4. Remove the subtask's receipt before, and in S3 the pending objects.
//
// A file that is no longer pending was therefore committed if the batch or a later one has a
// receipt, and is lost if not. Receipt zero shows that the subtask sees the folder.
type batch struct {
	Root string
	// Writer starts the names of the files, and holds the sink, run, attempt and subtask.
	Writer string
	Number int
	Files  []output
	// Final says that the job ends with this batch, which therefore removes its own receipt too.
	Final bool
	// Folder tells the root from a folder of the same path on another disk. It is nil in the batches of the first release.
	Folder *Stamp
	// Progress is nil unless the sink marks complete folders, and has something new to say about them.
	Progress *progressReport
}

// output is a file to commit. Its name is relative to the root.
type output struct {
	Name string
	Size int64
	// HasPieces says that earlier checkpoints saved pieces of the file beside the pending one. The commit removes them.
	HasPieces bool
}

// pendingFile is an output with its full names, now and once it is committed.
type pendingFile struct {
	pending, name string
	size          int64
}

func (f pendingFile) checkSize(size int64) error {
	if size != f.size {
		return fmt.Errorf("%s has %d bytes where %d were written: something else has changed it", f.pending, size, f.size)
	}
	return nil
}

const receiptSuffix = ".receipt"

func (b batch) file(o output) pendingFile {
	return pendingFile{b.Root + "/." + path.Base(o.Name) + leftovers.PendingSuffix, b.Root + "/" + o.Name, o.Size}
}

func (b batch) receipt(number int) string {
	return b.Root + "/." + b.Writer + strconv.Itoa(number) + receiptSuffix
}

// receipts returns the numbers of the receipts that the batch's writer has.
func (b batch) receipts(ctx context.Context, files store) (numbers []int, err error) {
	names, err := files.names(ctx, b.Root, "."+b.Writer)
	for _, name := range names {
		if number, err := strconv.Atoi(strings.TrimSuffix(name[1+len(b.Writer):], receiptSuffix)); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// committing is one try at committing a batch.
type committing struct {
	*writer
	batch
	files store
	// publish holds step 3 for each file, or nil if the file is no longer pending. Then absent says why.
	publish []func(context.Context) error
	absent  []error
	// receipts are the writer's, as far as they are known.
	receipts []int
	// over says that the job's final commit has been made, and has removed all receipts.
	over bool
}

func (w *writer) commit(ctx context.Context, b batch) error {
	files, err := w.storeOf(b.Root)
	if err != nil {
		return err
	}
	c := &committing{
		writer: w, batch: b, files: files, receipts: []int{b.Number - 1},
		publish: make([]func(context.Context) error, len(b.Files)), absent: make([]error, len(b.Files)),
	}
	for _, step := range []func(context.Context) error{c.prepare, c.writeReceipt, c.publishAll, c.markComplete, c.cleanUp} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// storeOf returns the store of an output folder, which is not the writer's own if an upgrade has changed the folder.
func (w *writer) storeOf(root string) (store, error) {
	if root == w.root {
		return w.files, nil
	}
	files, _, err := storeOf(root)
	return loggedIn(files, w.s), err
}

// eachFile calls f for the batch's files, several at once.
func (c *committing) eachFile(f func(int, pendingFile) error) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, o := range c.Files {
		group.Go(func() error { return f(i, c.file(o)) })
	}
	return group.Wait()
}

func (c *committing) restored() bool { return c.Writer != c.batchOf(c.s.Index()).Writer }

func (c *committing) prepare(ctx context.Context) error {
	err := c.eachFile(func(i int, file pendingFile) (err error) {
		c.publish[i], err = c.files.prepare(ctx, file)
		if errors.Is(err, fs.ErrNotExist) || errors.As(err, new(spentError)) {
			c.absent[i], err = err, nil
		}
		return err
	})
	if err != nil || !c.restored() && errors.Join(c.absent...) == nil {
		return err
	}
	// The receipts are listed after the files, since a paused worker may be making the same commit.
	c.receipts, err = c.batch.receipts(ctx, c.files)
	if err != nil {
		return err
	}
	if len(c.receipts) == 0 && c.earlier.Final && c.Folder != nil {
		folder, err := c.files.folderStamp(c.Root)
		c.over = err == nil && folder.mayBeSameFile(*c.Folder)
	}
	return c.eachFile(func(i int, file pendingFile) (err error) {
		if c.absent[i] != nil {
			c.publish[i], err = c.accountFor(ctx, file, c.absent[i])
		}
		return err
	})
}

// hasReceipt reports whether the batch of that number, or a later one, has a receipt.
func (c *committing) hasReceipt(number int) bool {
	return slices.ContainsFunc(c.receipts, func(n int) bool { return n >= number })
}

// accountFor deals with a file that could not be prepared. It returns nil for one that was committed, or is given up.
func (c *committing) accountFor(ctx context.Context, file pendingFile, why error) (publish func(context.Context) error, err error) {
	spent, hasCopy := errors.AsType[spentError](why)
	mayHaveExpired := hasCopy && time.Since(spent.kept) > c.uploadsLast
	if c.hasReceipt(c.Number+1) || c.hasReceipt(c.Number) && !mayHaveExpired || c.over && !hasCopy {
		return nil, nil
	}
	if _, err := c.files.stat(ctx, file.name); !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	reason := fmt.Sprintf("%d bytes of output are lost: neither this file nor %s exists. "+
		"Restore that, or check that this host has the same folder as the one that wrote it", file.size, file.pending)
	switch {
	case hasCopy && !c.hasReceipt(c.Number):
		return spent.renew(ctx, c.s.ScratchDir())
	case hasCopy:
		reason = fmt.Sprintf("the job stopped while it committed this file, so long ago that S3 may have dropped the upload. "+
			"If a reader has taken the file, skip this. If not, copy %s to this name and resume the job", file.pending)
	case c.Final && c.Folder == nil:
		reason += ". If a reader took the file as the job was finishing, skip this"
	}
	err = c.s.SkipOrFail(stream.Reject{Position: file.name, Reason: reason})
	if !strings.HasPrefix(c.Root, s3Scheme) {
		err = stream.OnThisHost(err)
	}
	return nil, err
}

func (c *committing) writeReceipt(ctx context.Context) error {
	nothingToDo := !slices.ContainsFunc(c.publish, func(publish func(context.Context) error) bool { return publish != nil })
	// A folder with none of the writer's receipts is not marked as the run's, unless it is given a file.
	if c.hasReceipt(c.Number) || len(c.receipts) == 0 && nothingToDo {
		return nil
	}
	c.receipts = append(c.receipts, c.Number)
	return c.files.touch(ctx, c.receipt(c.Number))
}

func (c *committing) publishAll(ctx context.Context) error {
	err := c.eachFile(func(i int, _ pendingFile) error {
		if c.publish[i] == nil {
			return nil
		}
		return c.publish[i](ctx)
	})
	if err != nil {
		return err
	}
	folders := map[string]bool{}
	for _, o := range c.Files {
		for folder := o.Name; folder != "."; {
			folder = path.Dir(folder)
			folders[c.Root+"/"+folder] = true
		}
	}
	return c.files.syncFolders(folders)
}

// cleanUp removes what the commit has made needless. A store that refuses holds up only the job's end, and not for long.
func (c *committing) cleanUp(ctx context.Context) error {
	for _, o := range c.Files {
		c.litter.add(c.files, c.file(o).pending)
	}
	c.warnOf(c.discardPieces(ctx))
	for _, number := range c.receipts {
		if number < c.Number {
			c.litter.add(c.files, c.receipt(number))
		}
	}
	c.warnOf(c.litter.remove(ctx))
	if c.Final {
		c.insist(ctx, c.removeAll)
	}
	return nil
}

// removeAll removes all the hidden files of a writer that has ended, and those of the attempts before this one.
func (c *committing) removeAll(ctx context.Context) error {
	// The last receipt goes last, since without it a repeat of this commit would misread whatever is left.
	last := strconv.Itoa(c.Number) + receiptSuffix
	err := leftovers.Remove(ctx, c.Root, c.Writer, func(rest string) bool { return rest != last })
	if err == nil {
		err = c.files.remove(ctx, c.receipt(c.Number))
	}
	if err != nil || c.restored() {
		return err
	}
	return c.sweepOnce(ctx, c.s.Attempt())
}
