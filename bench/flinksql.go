package main

import (
	"fmt"
	"path/filepath"
	"sync"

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
		printed, err := f.sql.ask(filepath.Join(filepath.Dir(f.script), "nexmark.py"), backend, fmt.Sprintf("%s %d %s", q.workload, q.scaled().records, output))
		check(t, err)
		q.verifyFolder(t, output)
		return printedFigures(t, printed, results.Rate, seconds)
	}
}

// sqlCluster keeps at most one nexmark.py running, with its Flink cluster.
type sqlCluster struct {
	// mu guards the rest, since an interrupted command stops the cluster while a query waits for it.
	mu      sync.Mutex
	running *script
	backend string
}

// ask sends a request and returns the reply. After a failure, the next request gets a new cluster.
func (c *sqlCluster) ask(path, backend, request string) ([]byte, error) {
	s, err := c.start(path, backend)
	if err != nil {
		return nil, err
	}
	reply, err := s.ask(request)
	if err != nil {
		c.stop()
	}
	return reply, err
}

func (c *sqlCluster) start(path, backend string) (*script, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil && c.backend == backend {
		return c.running, nil
	}
	c.stopLocked()
	s, err := startScript(path, backend)
	if err == nil {
		c.running, c.backend = s, backend
	}
	return s, err
}

func (c *sqlCluster) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopLocked()
}

func (c *sqlCluster) stopLocked() {
	if c.running != nil {
		c.running.stop()
		c.running = nil
	}
}
