package storage

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// windowSize is how much of a file is handed to the disk at a time.
const windowSize = 8 << 20

// writeBehind returns a writer for a new file that leaves little of it in the page cache. Checkpoints are seldom
// read, and would push out what is. The disk also starts early, so that the sync at the end has little left to do.
func writeBehind(f *os.File) io.Writer { return &windowWriter{file: f} }

// windowWriter starts to write each window to disk when it is full, and then waits for the one before and drops it.
type windowWriter struct {
	file             *os.File
	written, started int64
}

func (w *windowWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.written += int64(n)
	for err == nil && w.written-w.started >= windowSize {
		err = w.advance()
	}
	return n, err
}

func (w *windowWriter) advance() error {
	fd, full, before := int(w.file.Fd()), w.started, w.started-windowSize
	w.started += windowSize
	err := unix.SyncFileRange(fd, full, windowSize, unix.SYNC_FILE_RANGE_WRITE)
	if err == nil && before >= 0 {
		err = unix.SyncFileRange(fd, before, windowSize, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
		_ = unix.Fadvise(fd, before, windowSize, unix.FADV_DONTNEED) // It is only advice.
	}
	// The kernel reports a failed write only once, so the sync at the end would not know of it.
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return &os.PathError{Op: "write", Path: w.file.Name(), Err: err}
	}
	return nil
}
