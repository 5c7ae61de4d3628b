package main

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// A run measures one engine once, on a cluster of its own.
type run func(cluster.T) results.Figures

// A row has no run for an engine that it leaves out.
type row struct {
	name                      string
	weir, flink, tuned, forSt run
}

// try makes the row's runs back to back. One that fails gives no figures and fails the command, but the rest go on.
func (r row) try(t cluster.T) results.Trial {
	trial := results.Trial{Row: r.name, Began: time.Now(), Runs: map[results.Engine]results.Figures{}}
	engines := []results.Engine{results.Weir, results.Flink, results.Tuned, results.ForSt}
	for i, measure := range []run{r.weir, r.flink, r.tuned, r.forSt} {
		if measure == nil {
			continue
		}
		var figures results.Figures
		if failure := within(t, func(t cluster.T) { figures = measure(t) }); failure != "" {
			t.Errorf("%-20s %-12s FAILED: %s", r.name, engines[i], failure)
			summary, _, _ := strings.Cut(failure, "\n")
			trial.Failures = append(trial.Failures, fmt.Sprintf("%s: %s", engines[i], summary))
			continue
		}
		trial.Runs[engines[i]] = figures
		var line []string
		for _, name := range slices.Sorted(maps.Keys(figures)) {
			line = append(line, name+" "+results.Number(figures[name]))
		}
		t.Logf("%-20s %-12s %s", r.name, engines[i], strings.Join(line, ", "))
	}
	if weir, flink := trial.Runs[results.Weir][results.Rate], trial.Runs[results.Flink][results.Rate]; weir > 0 && flink > 0 {
		t.Logf("%-20s %-12s %s×", r.name, "ratio", results.Number(weir/flink))
	}
	return trial
}

// within calls f as a subtest would be called: it cleans up after f, and returns f's failures.
func within(parent cluster.T, f func(cluster.T)) (failure string) {
	s := &scope{T: parent}
	var interrupted atomic.Bool
	closeOnce := sync.OnceFunc(s.close)
	parent.Cleanup(func() {
		interrupted.Store(true)
		closeOnce()
	})
	apart(func() { f(s) })
	closeOnce()
	if interrupted.Load() {
		runtime.Goexit()
	}
	return strings.Join(s.failures, "\n")
}

// apart runs f on a goroutine that Fatalf may end.
func apart(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

type scope struct {
	cluster.T

	mu       sync.Mutex
	failures []string
	cleanups []func()
}

func (s *scope) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func (s *scope) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.failures) > 0
}

func (s *scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (s *scope) TempDir() string {
	dir := s.T.TempDir()
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *scope) close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		apart(cleanup)
	}
}
