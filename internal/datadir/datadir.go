// Package datadir gives a daemon the sole use of its data folder.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// ErrInUse means that a running process has claimed the folder.
var ErrInUse = errors.New("another Weir process is using it: give each its own --data")

// Claim makes a folder if it is missing, and holds it until the result is closed or the process ends.
func Claim(dir string) (io.Closer, error) {
	lock, err := claim(dir)
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}
	return heldLock{lock}, nil
}

type heldLock struct{ file *os.File }

// Close unlocks the file first. A child process that is just being started has a copy of the descriptor, and that would keep the lock.
func (l heldLock) Close() error {
	return errors.Join(syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN), l.file.Close())
}

func claim(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrInUse
		}
		return nil, err
	}
	return lock, nil
}
