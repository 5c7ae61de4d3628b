package file

import "syscall"

// timesOf returns when a file's inode was changed. It gives no time of birth, since macOS moves
// that back when a file is given an older date. APFS does not reuse inodes, so none is needed.
func timesOf(_ string, stat *syscall.Stat_t) (changed, born int64) { return stat.Ctimespec.Nano(), 0 }
