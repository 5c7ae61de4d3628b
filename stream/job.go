package stream

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Job is a graph under construction.
type Job struct {
	nodes []*node // each after those that feed it
	edges []*edge
	swaps map[string]Swap

	mistakes []error
	// checks look for the mistakes that only the whole graph shows.
	checks []func()
	// loadingFirst holds the operators that wait for a broadcast table.
	loadingFirst []*node
	// closed is set while no operator may be added: during a set-up function, and after planning.
	closed bool
}

// node is an operator of the graph.
type node struct {
	job            *Job
	id, kind, site string
	keySchema      string
	states         []*weirpb.State
	inputs         []*edge
	// These describe what a checkpoint may hold beside the states: see [weirpb.Operator].
	inputSchemas               []string
	commitSchema, stagedSchema string
	// timed says that the operator's output has event time.
	timed bool
	// delays says that the operator emits a record's result later than it handles the record.
	delays bool
	// regroups says that what the operator emits may stem from other records than the current one, whatever their key.
	regroups bool
	// eventTime, on a source, is how its records get their timestamps.
	eventTime *eventTime

	task int
	// head sets the operator up as the head of a chain.
	head func(*chain)
}

type edge struct {
	from, to *node
	number   int
	input    int
	routing  weirpb.Edge_Routing
	timed    bool
}

// chained reports whether the operator runs in the task of the one that feeds it.
func (n *node) chained() bool { return len(n.inputs) == 1 && n.inputs[0].chained() }

// chained reports whether the edge is a plain call.
func (e *edge) chained() bool { return e.routing == weirpb.Edge_FORWARD && len(e.to.inputs) == 1 }

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

const nameRule = "use 1 to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"

// add adds an operator that the user has given an id.
func (j *Job) add(kind, id string) *node {
	n := j.addUnnamed(kind)
	if i := slices.IndexFunc(j.nodes, func(other *node) bool { return other.id == id }); i >= 0 {
		n.mistakef("the id %q is already used at %s", id, j.nodes[i].site)
	} else if !validName.MatchString(id) {
		n.mistakef("%q is no valid id: %s", id, nameRule)
	} else {
		n.id = id
	}
	return n
}

// addUnnamed adds an operator that holds no state, so that its id may change with the graph.
func (j *Job) addUnnamed(kind string) *node {
	if j.closed {
		panic(fmt.Sprintf("%s was called inside a set-up function or handler: build all streams outside them", kind))
	}
	n := &node{job: j, id: fmt.Sprintf("%s#%d", kind, len(j.nodes)+1), kind: kind, site: callSite()}
	j.nodes = append(j.nodes, n)
	return n
}

func (n *node) mistakef(format string, args ...any) {
	n.job.mistake(n.site, fmt.Errorf(format, args...))
}

func (j *Job) mistake(site string, err error) {
	err = fmt.Errorf("%s: %w", site, err)
	if !slices.ContainsFunc(j.mistakes, func(other error) bool { return other.Error() == err.Error() }) {
		j.mistakes = append(j.mistakes, err)
	}
}

// err returns all the mistakes together.
func (j *Job) err() error {
	if len(j.mistakes) > 1 {
		return fmt.Errorf("the job has %d mistakes:\n%w", len(j.mistakes), errors.Join(j.mistakes...))
	}
	return errors.Join(j.mistakes...)
}

// ownFrame reports whether a frame is this package's or a connector's, or lies between it
// and a set-up function of its own. An inlined closure has its caller's name, so the file decides.
func ownFrame(frame runtime.Frame) bool {
	_, here, _, _ := runtime.Caller(0)
	dir, own := filepath.Dir(frame.File), filepath.Dir(here)
	return (dir == own || filepath.Dir(dir) == filepath.Join(own, "..", "connector")) && !strings.HasSuffix(frame.File, "_test.go") ||
		strings.HasPrefix(frame.Function, "github.com/weirstream/weir/taskmanager/task.")
}

// callSite returns the file and line where the user called into this package.
func callSite() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		if !more || !ownFrame(frame) {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}
