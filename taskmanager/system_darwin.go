package taskmanager

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// workerAttributes gives a worker a process group of its own, which a terminal's
// Ctrl-C does not reach. When its daemon dies, it sees its pipe close and exits.
func workerAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// mountedNoExec reports whether the file system that holds path forbids running programs.
func mountedNoExec(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Flags&unix.MNT_NOEXEC != 0
}

// privateMemory is not measured on macOS, which swaps when memory runs out.
func privateMemory(int) int64 { return 0 }

func rankForOOMKiller(int, bool) {}
