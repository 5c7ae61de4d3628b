package taskmanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

const (
	diskCheckInterval = time.Second
	// diskCheckBytes is less than any job needs for a checkpoint.
	diskCheckBytes = 64 << 10
	// A disk that leaves a check unanswered for diskPatience counts as failing.
	diskPatience = 30 * time.Second
)

// checkDisk writes a small file in dir, which it makes if need be, and removes the file again.
func checkDisk(dir string) error {
	path := filepath.Join(dir, "disk-check")
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = os.WriteFile(path, make([]byte, diskCheckBytes), 0o600)
		_ = os.Remove(path)
	}
	return unwritable(err)
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("its data folder cannot be written (free or mend the disk): %w", err)
}

// diskWatch knows whether the data folder can be written. Asking it never waits for the disk.
type diskWatch struct {
	dir      string
	patience time.Duration
	failure  atomic.Pointer[error]
}

// run checks the disk again and again, until ctx ends.
func (w *diskWatch) run(ctx context.Context) {
	for ctx.Err() == nil {
		result := make(chan error, 1)
		go func() { result <- checkDisk(w.dir) }()
		w.await(ctx, result)
		select {
		case <-time.After(diskCheckInterval):
		case <-ctx.Done():
		}
	}
}

// await records the result of a check, or a failure if the check takes too long. A check that hangs cannot be
// interrupted, so await abandons it when ctx ends.
func (w *diskWatch) await(ctx context.Context, result <-chan error) {
	var giveUp <-chan struct{}
	for overdue := time.After(w.patience); ; {
		select {
		case err := <-result:
			w.failure.Store(&err)
			return
		case <-overdue:
			err := unwritable(errors.New("a write to " + w.dir + " has hung for " + w.patience.String()))
			w.failure.Store(&err)
			giveUp = ctx.Done()
		case <-giveUp:
			return
		}
	}
}

// trouble says why the latest check failed, and is empty if it passed.
func (w *diskWatch) trouble() string {
	if err := w.failure.Load(); err != nil && *err != nil {
		return validText((*err).Error())
	}
	return ""
}
