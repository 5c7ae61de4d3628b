package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// query runs a Nexmark query as SQL, on the cluster that the last one left if that has the right backend.
func (f flink) query(q query) run {
	if f.script == "" {
		return nil
	}
	backend := "hashmap"
	if q.diskMiB > 0 {
		backend = "rocksdb"
	}
	return func(t cluster.T) results.Figures {
		output := t.TempDir()
		printed, err := f.sql.ask(filepath.Join(filepath.Dir(f.script), "nexmark.py"), backend, fmt.Sprintln(q.workload, q.scaled().records, output))
		check(t, err)
		q.verifyFolder(t, output)
		return printedFigures(t, printed, results.Rate, seconds)
	}
}

// sqlCluster keeps at most one nexmark.py running, with its Flink cluster.
type sqlCluster struct {
	// mu guards running, since an interrupted command stops the cluster while a query waits for it.
	mu      sync.Mutex
	running *sqlProcess
}

type sqlProcess struct {
	backend  string
	cmd      *exec.Cmd
	requests io.Writer
	replies  *bufio.Reader
	stderr   bytes.Buffer
}

// ask sends a line and returns the reply. After a failure, the next request gets a new cluster.
func (c *sqlCluster) ask(script, backend, request string) ([]byte, error) {
	p, err := c.start(script, backend)
	if err != nil {
		return nil, err
	}
	// If the process has ended, the read fails too.
	_, _ = io.WriteString(p.requests, request)
	reply, err := p.replies.ReadBytes('\n')
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("nexmark.py ended with no reply:\n%s", lastOutput(&p.stderr))
	}
	return reply, nil
}

func (c *sqlCluster) start(script, backend string) (*sqlProcess, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil && c.running.backend == backend {
		return c.running, nil
	}
	c.stopLocked()
	p := &sqlProcess{backend: backend, cmd: exec.Command("python3", script, backend)}
	// In a group of its own it misses Ctrl-C, which would look like a failed run.
	p.cmd.Stderr, p.cmd.SysProcAttr = &p.stderr, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.requests, p.replies, c.running = stdin, bufio.NewReader(stdout), p
	return p, nil
}

func (c *sqlCluster) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopLocked()
}

func (c *sqlCluster) stopLocked() {
	if c.running != nil {
		_ = c.running.cmd.Process.Signal(syscall.SIGTERM)
		_ = c.running.cmd.Wait()
		c.running = nil
	}
}
