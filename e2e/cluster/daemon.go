package cluster

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Daemon is a JobManager or a TaskManager. It keeps its folder, address and log across restarts.
type Daemon struct {
	// Name is such as "taskmanager-0".
	Name    string
	DataDir string
	// Address is where a JobManager listens.
	Address string
	// Flags and Prefix take effect at the next Start. Prefix is a command that
	// replaces itself with the daemon, such as "ip netns exec NAME".
	Flags, Prefix []string
	// Executable, if set, is started in place of this source's weir.
	Executable string

	cluster *Cluster
	kind    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

func (c *Cluster) newDaemon(kind string, index int, flags []string) *Daemon {
	name := fmt.Sprintf("%s-%d", kind, index)
	dir := filepath.Join(c.Dir, name)
	return &Daemon{Name: name, DataDir: dir, Flags: flags, cluster: c, kind: kind, logPath: dir + ".log"}
}

// Start starts the daemon, and does not wait for it to join.
func (d *Daemon) Start() *Daemon {
	t := d.cluster.t
	t.Helper()
	if d.Running() {
		t.Fatalf("%s is already running", d.Name)
	}
	log, err := os.OpenFile(d.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer log.Close()
	args := slices.Concat(d.Prefix, []string{cmp.Or(d.Executable, Binary(t, "cmd/weir")), d.kind, "start", "--attached", "--data", d.DataDir}, d.Flags)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr = d.cluster.Dir, d.cluster.env, log, &syscall.SysProcAttr{Setpgid: true}
	// An attached daemon exits when this pipe closes.
	_, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("start %s: %v", d.Name, err)
	}
	exited := make(chan struct{})
	d.cmd, d.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	return d
}

// Running reports whether the daemon has been started and has not exited.
func (d *Daemon) Running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.cmd != nil
	}
}

// PID returns the id of the daemon's latest process.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// ID returns a TaskManager's name in the cluster, which is empty until it has first started.
func (d *Daemon) ID() string {
	id, _ := os.ReadFile(filepath.Join(d.DataDir, "id"))
	return strings.TrimSpace(string(id))
}

// Signal sends a signal to the daemon alone, if it is running.
func (d *Daemon) Signal(signal syscall.Signal) {
	if d.Running() {
		_ = d.cmd.Process.Signal(signal)
	}
}

// Kill sends SIGKILL to the daemon alone, and checks that its workers die with it.
func (d *Daemon) Kill() {
	d.cluster.t.Helper()
	if !d.Running() {
		return
	}
	workers := d.Workers()
	d.Signal(syscall.SIGKILL)
	<-d.exited
	Eventually(d.cluster.t, "the workers of "+d.Name+" to die with it", func() bool { return !slices.ContainsFunc(workers, Alive) })
}

// Wait returns the daemon's exit code, which is -1 after a fatal signal.
func (d *Daemon) Wait() int {
	d.cluster.t.Helper()
	select {
	case <-d.exited:
	case <-time.After(Patience):
		d.cluster.t.Fatalf("%s did not exit in %v", d.Name, Patience)
	}
	return d.cmd.ProcessState.ExitCode()
}

// Log returns all that the daemon has logged.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.logPath)
	return string(text)
}

// Workers returns the process ids of a TaskManager's live workers.
func (d *Daemon) Workers() []int {
	if !d.Running() {
		return nil
	}
	return Children(d.PID())
}

// Children returns the ids of the live processes that a process has started. It needs /proc.
func Children(parent int) []int {
	var children []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, path := range lists {
		list, _ := os.ReadFile(path)
		for field := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(field); err == nil && Alive(pid) {
				children = append(children, pid)
			}
		}
	}
	return children
}

// Alive reports whether a process exists, and is not just waiting to be reaped.
func Alive(pid int) bool {
	return syscall.Kill(pid, 0) == nil && !strings.HasPrefix(procStatus(pid, "State"), "Z")
}

// Memory returns a process's resident memory now, and the most it has had, in bytes. It needs /proc.
func Memory(pid int) (now, peak int64) {
	_, _ = fmt.Sscan(procStatus(pid, "VmRSS"), &now)
	_, _ = fmt.Sscan(procStatus(pid, "VmHWM"), &peak)
	return now << 10, peak << 10
}

func procStatus(pid int, field string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
