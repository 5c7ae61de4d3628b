package cluster

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
)

// Main is for a program that uses clusters outside a test. It calls run, cleans
// up, also after Ctrl-C, and exits: with 1 if anything failed.
func Main(run func(T)) {
	p := &program{}
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM)
	select {
	case <-apart(func() { run(p) }):
	case <-interrupt:
		p.interrupted.Store(true)
	}
	for cleanup := p.pop(); cleanup != nil; cleanup = p.pop() {
		<-apart(cleanup)
	}
	if p.Failed() || p.interrupted.Load() {
		os.Exit(1)
	}
	os.Exit(0)
}

// apart runs f on a goroutine that Fatalf may end.
func apart(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

type program struct {
	failed, interrupted atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

func (*program) Helper() {}

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Errorf(format string, args ...any) {
	// What fails because the cluster is being taken down is no news.
	if !p.interrupted.Load() {
		p.failed.Store(true)
		p.Logf(format, args...)
	}
}

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}

func (p *program) Failed() bool { return p.failed.Load() }

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) pop() (f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.cleanups); n > 0 {
		f, p.cleanups = p.cleanups[n-1], p.cleanups[:n-1]
	}
	return f
}

func (p *program) TempDir() string {
	dir, err := os.MkdirTemp("", "weir-")
	if err != nil {
		p.Fatalf("%v", err)
	}
	p.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
