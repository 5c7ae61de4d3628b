package taskmanager

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// workerAttributes gives a worker a process group of its own, which a terminal's
// Ctrl-C does not reach. When its daemon dies, it sees its pipe close and exits.
func workerAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// machineMemory returns the memory of the machine.
func machineMemory() (int64, error) {
	total, err := unix.SysctlUint64("hw.memsize")
	return int64(total), err
}
