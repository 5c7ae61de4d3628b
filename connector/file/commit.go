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

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/stream"
)

// batch is the commit of one subtask and checkpoint.
//
// Each subtask keeps one empty, hidden receipt, named after its last committed
// batch. It tells a file that was lost from one that was committed and then
// taken away by its reader. Receipt zero shows that the subtask sees the folder.
type batch struct {
	Root string
	// Writer starts the names of the files, and holds the sink, run, attempt and subtask.
	Writer string
	Number int
	Files  []output
	// Final says that the job ends with this batch, which therefore leaves no receipt.
	Final bool
}

// output is a file to commit. Its name is relative to the root.
type output struct {
	Name string
	Size int64
}

const receiptSuffix = ".receipt"

func (b batch) pending(o output) string { return b.Root + "/." + path.Base(o.Name) + ".pending" }

func (b batch) receipt(number int) string {
	return b.Root + "/." + b.Writer + strconv.Itoa(number) + receiptSuffix
}

// hasReceipt reports whether the batch or a later one was committed in full.
func (b batch) hasReceipt(ctx context.Context, files store) (bool, error) {
	names, err := files.names(ctx, b.Root, "."+b.Writer)
	return slices.ContainsFunc(names, func(name string) bool {
		number, err := strconv.Atoi(strings.TrimSuffix(name[1+len(b.Writer):], receiptSuffix))
		return err == nil && number >= b.Number
	}), err
}

func (w *writer) commit(ctx context.Context, b batch) (err error) {
	files := w.files
	if b.Root != w.root { // an upgrade has changed the folder
		if files, _, err = storeOf(b.Root); err != nil {
			return err
		}
		files = loggedIn(files, w.s)
	}
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for _, o := range b.Files {
		group.Go(func() error {
			err := b.publish(ctx, files, o)
			if errors.Is(err, fs.ErrNotExist) {
				return w.accountFor(ctx, files, b, o)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if !b.Final {
		if err := files.touch(ctx, b.receipt(b.Number)); err != nil {
			return err
		}
	}
	return files.remove(ctx, b.receipt(b.Number-1))
}

func (b batch) publish(ctx context.Context, files store, o output) error {
	pending, err := files.stat(ctx, b.pending(o))
	if err != nil {
		return err
	}
	if pending.stamp.Size != o.Size {
		return fmt.Errorf("%s has %d bytes where %d were written: something else has changed it", pending.name, pending.stamp.Size, o.Size)
	}
	return files.move(ctx, pending, b.Root+"/"+o.Name)
}

// accountFor returns nil if a file that is no longer pending was committed.
func (w *writer) accountFor(ctx context.Context, files store, b batch, o output) error {
	name := b.Root + "/" + o.Name
	if _, err := files.stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if committed, err := b.hasReceipt(ctx, files); committed || err != nil {
		return err
	}
	verdict := "are lost"
	if b.Final {
		// With no receipt, a folder that its reader has emptied looks just like the wrong folder.
		verdict = "are lost, unless a reader took them as the job was finishing, in which case skip this"
	}
	return w.s.SkipOrFail(stream.Reject{Position: name, Reason: fmt.Sprintf(
		"%d bytes of output %s: neither this file nor %s exists. Restore that, or check that this host has the same folder as the one that wrote it",
		o.Size, verdict, b.pending(o))})
}

// checkShared runs in an attempt's first checkpoint, when all subtasks have
// opened and none has committed. It looks for the first receipt of the next subtask.
func (w *writer) checkShared(ctx context.Context) error {
	next := (w.s.Index() + 1) % w.s.Parallelism()
	_, err := w.files.stat(ctx, w.batchOf(next).receipt(0))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the output folder %s is not the same on every host, since subtask %d cannot see what subtask %d wrote there: use a shared file system or s3://",
			w.root, w.s.Index(), next)
	}
	return err
}

// sweep removes the hidden files of this sink's earlier attempts in this run.
func (w *writer) sweep(ctx context.Context, before int) error {
	// An attempt that only repeats the job's final commits takes no checkpoint, and so needs no receipts.
	ending := before < w.s.Attempt()
	if w.s.Index() > 0 && !ending {
		return nil
	}
	names, err := w.files.names(ctx, w.root, "."+w.prefix)
	for i := 0; i < len(names) && err == nil; i++ {
		digits, _, _ := strings.Cut(names[i][1+len(w.prefix):], "-")
		attempt, notOurs := strconv.Atoi(digits)
		if notOurs == nil && (attempt < before || ending && attempt > before && attempt <= w.s.Attempt()) {
			err = w.files.remove(ctx, w.root+"/"+names[i])
		}
	}
	return err
}
