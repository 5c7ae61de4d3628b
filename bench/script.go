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
)

// A script is a Python program that keeps a Flink cluster running. It takes requests and gives replies, one on each line.
type script struct {
	name     string
	requests io.Writer
	replies  *bufio.Reader
	stderr   bytes.Buffer
	// stop ends the program and its cluster, and waits for that. It may be called again, and from any goroutine.
	stop func()
}

func startScript(path string, args ...string) (*script, error) {
	s, cmd := &script{name: filepath.Base(path)}, exec.Command("python3", append([]string{path}, args...)...)
	// In a group of its own it misses Ctrl-C, which would look like a failed run.
	cmd.Stderr, cmd.SysProcAttr = &s.stderr, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.requests, s.replies = stdin, bufio.NewReader(stdout)
	s.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	return s, cmd.Start()
}

// ask sends a request, and waits for its reply.
func (s *script) ask(request string) ([]byte, error) {
	// If the program has ended, the read fails too.
	_, _ = fmt.Fprintln(s.requests, request)
	return s.reply()
}

func (s *script) reply() ([]byte, error) {
	line, err := s.replies.ReadBytes('\n')
	if err != nil {
		s.stop()
		return nil, fmt.Errorf("%s ended with no reply:\n%s", s.name, lastOutput(&s.stderr))
	}
	return line, nil
}
