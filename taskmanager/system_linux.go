package taskmanager

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// workerAttributes gives a worker a process group of its own, which a terminal's
// Ctrl-C does not reach, and has the kernel kill it when its daemon dies.
func workerAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// mountedNoExec reports whether the file system that holds path forbids running programs.
func mountedNoExec(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0
}

// privateMemory returns the resident bytes of a process that no file backs, or zero if it has exited.
func privateMemory(pid int) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	var size, resident, shared int64
	_, _ = fmt.Sscan(string(text), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

// rankForOOMKiller has the kernel, when memory runs out, end a worker before its
// daemon, and one that is past its share before the others.
func rankForOOMKiller(pid int, pastShare bool) {
	const highest = 1000
	score := highest
	if !pastShare {
		// Kubernetes, for one, gives the daemon a high score to begin with.
		text, _ := os.ReadFile("/proc/self/oom_score_adj")
		daemon, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		score = max(min(daemon+100, highest-1), daemon)
	}
	// If this is refused, the kernel goes by size alone.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(score)), 0)
}
