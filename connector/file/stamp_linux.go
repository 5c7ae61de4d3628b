package file

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timesOf returns when a file's inode was changed and when it was made. The second is zero
// if the file system does not keep it, or if the path has come to name another file.
func timesOf(path string, stat *syscall.Stat_t) (changed, born int64) {
	var more unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &more)
	if err == nil && more.Mask&unix.STATX_BTIME != 0 && more.Ino == stat.Ino {
		born = time.Unix(more.Btime.Sec, int64(more.Btime.Nsec)).UnixNano()
	}
	return stat.Ctim.Nano(), born
}
