package graph

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Mistake notes a reason to refuse the job, which was found at a file and line. Planning goes on, so that the user sees all mistakes at once.
func (g *Graph) Mistake(site string, err error) { g.Refuse(fmt.Errorf("%s: %w", site, err)) }

// Refuse is Mistake for one that has no place in the code.
func (g *Graph) Refuse(err error) {
	if !slices.ContainsFunc(g.mistakes, func(other error) bool { return other.Error() == err.Error() }) {
		g.mistakes = append(g.mistakes, err)
	}
}

// Mistakef notes a mistake in the call that made the operator.
func (n *Node) Mistakef(format string, args ...any) {
	n.graph.Mistake(n.Site, fmt.Errorf(format, args...))
}

// err returns all the mistakes together.
func (g *Graph) err() error {
	if len(g.mistakes) > 1 {
		return fmt.Errorf("the job has %d mistakes:\n%w", len(g.mistakes), errors.Join(g.mistakes...))
	}
	return errors.Join(g.mistakes...)
}

// CallSite returns the file and line where the user's code called into Weir.
func CallSite() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		if !more || !inWeir(frame.File) {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}

// inWeir reports whether a source file is part of the API, the runtime or a connector.
// An inlined closure has its caller's name, so the file decides and not the function.
func inWeir(file string) bool {
	_, here, _, _ := runtime.Caller(0)
	root := path.Dir(path.Dir(path.Dir(here)))
	under := func(folder string) bool { return strings.HasPrefix(file, path.Join(root, folder)+"/") }
	return slices.ContainsFunc([]string{"stream", "taskmanager", "connector"}, under) && !strings.HasSuffix(file, "_test.go")
}
