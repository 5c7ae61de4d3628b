package datadir

import (
	"fmt"
	"sync/atomic"
	"syscall"
)

// The reserve of a disk is maxReserve bytes, or a quarter of a small disk.
const maxReserve = 1 << 30

// Space describes a disk, in bytes.
type Space struct{ Total, Free int64 }

// SpaceOf measures the disk that holds dir.
func SpaceOf(dir string) (Space, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return Space{}, fmt.Errorf("measure the disk under %s: %w", dir, err)
	}
	block := uint64(stat.Bsize)
	return Space{Total: int64(stat.Blocks * block), Free: int64(stat.Bavail * block)}, nil
}

// Reserve returns the room that is kept for running jobs. Files that only save time must leave it free.
func (s Space) Reserve() int64 { return min(s.Total/4, maxReserve) }

var ignoresReserve atomic.Bool

// IgnoreReserve makes [CheckReserve] pass from now on. It is for tests that must not depend on how full the disk is.
func IgnoreReserve() { ignoresReserve.Store(true) }

// CheckReserve returns an error unless the disk that holds dir has more free than its reserve.
func CheckReserve(dir string) error {
	if ignoresReserve.Load() {
		return nil
	}
	space, err := SpaceOf(dir)
	if err == nil && space.Free <= space.Reserve() {
		return fmt.Errorf("the disk under %s has %d MiB free, and %d MiB are kept for running jobs", dir, space.Free>>20, space.Reserve()>>20)
	}
	return err
}
