package main

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// console is stderr.
var console = newScreen(os.Stderr)

// screen keeps one live line at the foot of a terminal, out of the way of other
// output. It is safe for concurrent use.
type screen struct {
	out io.Writer
	// width is nil unless out is a terminal.
	width func() int

	mu sync.Mutex
	// drawn says that the live line is on the screen, and midLine that other output has left a line
	// unfinished.
	drawn, midLine bool
}

func newScreen(f *os.File) *screen {
	s := &screen{out: f}
	if fd := int(f.Fd()); term.IsTerminal(fd) && os.Getenv("TERM") != "dumb" {
		s.width = func() int {
			width, _, _ := term.GetSize(fd)
			return width
		}
	}
	return s
}

func (s *screen) live() bool { return s.width != nil }

// draw replaces the live line. An empty one removes it.
func (s *screen) draw(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if !s.live() || line == "" || s.midLine {
		return
	}
	runes := []rune(printable(line))
	if width := s.width(); width > 0 {
		runes = runes[:min(len(runes), width-1)]
	}
	fmt.Fprint(s.out, string(runes))
	s.drawn = true
}

func (s *screen) erase() {
	if s.drawn {
		fmt.Fprint(s.out, "\r\x1b[K")
		s.drawn = false
	}
}

// println writes a line that stays.
func (s *screen) println(line string) { fmt.Fprintln(sharer{s, s.out}, printable(line)) }

// share returns a writer to f that takes care of the live line, if both are on a terminal.
func (s *screen) share(f *os.File) io.Writer {
	if !s.live() || !term.IsTerminal(int(f.Fd())) {
		return f
	}
	return sharer{s, f}
}

type sharer struct {
	screen *screen
	to     io.Writer
}

func (w sharer) Write(data []byte) (int, error) {
	w.screen.mu.Lock()
	defer w.screen.mu.Unlock()
	w.screen.erase()
	w.screen.midLine = len(data) > 0 && data[len(data)-1] != '\n'
	return w.to.Write(data)
}
