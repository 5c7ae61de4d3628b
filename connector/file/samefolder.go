package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirstream/weir/stream"
)

// A local path can be another folder on each host. Receipts show whether it is, before any output is written.

// open checks the output folder, and leaves the subtask's first receipt there. Dir is the folder as the job names it.
func (w *writer) open(ctx context.Context, dir string) error {
	if w.earlier.Final && w.earlier.Folder != "" {
		return nil // The attempt only repeats the last commits.
	}
	if err := w.checkEarlier(ctx, dir); err != nil {
		return err
	}
	err := w.files.touch(ctx, w.batchOf(w.s.Index()).receipt(0))
	if err == nil {
		w.opened = true
		w.folder, err = w.files.folderStamp(w.root)
	}
	if err != nil {
		return fmt.Errorf("cannot write to the output folder %s: %w", w.root, err)
	}
	return nil
}

// checkEarlier makes sure that this host sees the folder of the attempt that took the last checkpoint.
// That has a receipt of that attempt or a later one, for as long as the run can go on.
func (w *writer) checkEarlier(ctx context.Context, dir string) error {
	folder := w.earlier.Folder
	if folder == "" || strings.HasPrefix(folder, s3Scheme) || folder != w.root && w.earlier.Upgraded {
		return nil
	}
	// The same relative path leads elsewhere on a host that lacks the folder in which the job was submitted.
	if filepath.IsLocal(dir) && strings.HasSuffix(folder, "/"+filepath.Clean(dir)) {
		folder = w.root
	}
	for range 2 { // One listing can miss a receipt that a paused worker replaces meanwhile.
		names, err := disk{}.names(ctx, folder, "."+w.prefix)
		if err != nil || slices.ContainsFunc(names, func(name string) bool {
			attempt, ours := attemptOf(name[1+len(w.prefix):])
			return ours && attempt >= w.earlier.Attempt
		}) {
			return err
		}
	}
	return stream.OnThisHost(w.s.SkipOrFail(stream.Reject{
		Position: fmt.Sprintf("%s@attempt-%d", w.earlier.Folder, w.earlier.Attempt),
		Reason: fmt.Sprintf("on this host, %s is not the folder that has the job's earlier output, or its hidden receipts were deleted. "+
			"Bring back the host that has the folder, or use a shared file system or s3://. Skip this to write the rest of the output here", folder),
	}))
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
