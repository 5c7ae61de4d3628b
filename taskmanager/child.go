package taskmanager

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// exitGrace is how long a worker has to close its operators before it is killed.
	exitGrace = 2 * time.Second
	// maxPipeSize is the most that a worker can leave behind in a pipe.
	maxPipeSize = 1 << 20
)

// child is a running worker, and the daemon's ends of its descriptors 1 to 4.
type child struct {
	cmd                    *exec.Cmd
	commands               *os.File
	stdout, stderr, events *outlet
}

// spawn starts a worker. The calling thread must last until wait returns, since Linux kills the worker when
// that thread ends.
func spawn(template *exec.Cmd) (*child, error) {
	var r, w [4]*os.File
	var err error
	for i := 0; i < len(r) && err == nil; i++ {
		r[i], w[i], err = os.Pipe()
	}
	c := &child{stdout: &outlet{pipe: r[0]}, stderr: &outlet{pipe: r[1]}, commands: w[2], events: &outlet{pipe: r[3]}}
	theirs := []*os.File{w[0], w[1], r[2], w[3]}
	if err == nil {
		c.cmd, err = startWith(template, theirs)
	}
	for _, end := range theirs {
		end.Close()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func startWith(template *exec.Cmd, descriptors []*os.File) (cmd *exec.Cmd, err error) {
	// While another worker is between fork and exec, it may hold a binary just downloaded open for writing.
	for range 100 {
		cmd = &exec.Cmd{
			Path: template.Path, Args: template.Args, Env: template.Env, Dir: template.Dir,
			Stdout: descriptors[0], Stderr: descriptors[1], ExtraFiles: descriptors[2:], SysProcAttr: workerAttributes(),
		}
		err = cmd.Start()
		if !errors.Is(err, syscall.ETXTBSY) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	return cmd, err
}

// wait waits for the worker to exit, and returns how it did. When ctx ends, wait closes the pipe of commands,
// which tells the worker to exit, and kills it after exitGrace.
func (c *child) wait(ctx context.Context) string {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = c.cmd.Wait() // The outcome is read from ProcessState.
	}()
	select {
	case <-exited:
	case <-ctx.Done():
	}
	c.commands.Close()
	select {
	case <-exited:
	case <-time.After(exitGrace):
	}
	c.kill()
	<-exited
	for _, o := range []*outlet{c.stdout, c.stderr, c.events} {
		o.drain()
	}
	return c.cmd.ProcessState.String()
}

// kill ends the worker at once, and the programs that it started.
func (c *child) kill() { _ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) }

// wasKilled reports whether SIGKILL ended a worker that has been waited for.
func (c *child) wasKilled() bool {
	status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return ok && status.Signal() == syscall.SIGKILL
}

func (c *child) close() {
	for _, end := range []*os.File{c.stdout.pipe, c.stderr.pipe, c.commands, c.events.pipe} {
		end.Close()
	}
}

// outlet reads a pipe from a worker. It yields all that the worker wrote, however
// slowly it is read, and then ends, even if a program that escaped the worker's
// process group holds the pipe open.
type outlet struct {
	pipe     *os.File
	draining atomic.Bool
	drained  int
}

// drain tells the outlet that the worker has exited. From then on, a read that waits for exitGrace ends the
// stream.
func (o *outlet) drain() {
	o.draining.Store(true)
	_ = o.pipe.SetReadDeadline(time.Now().Add(exitGrace))
}

func (o *outlet) Read(p []byte) (int, error) {
	draining := o.draining.Load()
	if draining {
		o.drain()
	}
	n, err := o.pipe.Read(p)
	if draining {
		o.drained += n
	}
	if errors.Is(err, os.ErrDeadlineExceeded) || o.drained > maxPipeSize {
		err = io.EOF
	}
	return n, err
}
