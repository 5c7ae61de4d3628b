// Package graph builds a job's graph as package stream calls it, checks it, and compiles it into a plan and the code that sets its tasks up.
//
// Each operator's set-up function runs once while the graph is built. That is its rehearsal, which shows the
// states and inputs that it declares. The function then runs again in each subtask, and must declare the same.
//
// Jobs do not import this package.
package graph

import (
	"fmt"
	"regexp"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

// Graph is a job under construction.
type Graph struct {
	nodes []*Node // each after those that feed it
	edges []*edge
	swaps Swaps
	// restartPolicy is nil unless the job has set one.
	restartPolicy *weirpb.RestartPolicy

	mistakes []error
	// checks look for the mistakes that only the whole graph shows.
	checks []func()
	// closed is set while no operator may be added: during a set-up function, and after planning.
	closed bool
}

// Node is an operator of the graph.
type Node struct {
	ID string
	// Kind is the API call that made the operator, and Site the file and line of that call.
	Kind, Site string
	// These schemas go into the plan: see [weirpb.Operator].
	KeySchema, CommitSchema, StagedSchema string
	// Timed says that the operator's output has event time.
	Timed bool
	// EventTime is set on a source whose records get timestamps.
	EventTime *eventtime.Settings
	// Delays says that the operator emits a record's result later than it handles the record.
	Delays bool
	// Regroups says that what the operator emits may stem from other records than the current one, whatever their key.
	Regroups bool

	graph        *Graph
	states       []*weirpb.State
	inputs       []*edge
	inputSchemas []string
	loadFirst    []uint32
	task         int
	// setUpAsHead is the operator's set-up if it starts a task.
	setUpAsHead func(*Instance)
	// replaced is the set-up of the source that a test has replaced.
	replaced func(*Instance) any
	// hasFailureStream says that the operator was given FailuresTo.
	hasFailureStream bool
}

// Routing says which subtasks of the next operator get a record.
type Routing = weirpb.Edge_Routing

// The routings that differ from the default, under which a record stays with its subtask.
const (
	Rebalance = weirpb.Edge_REBALANCE
	ByKey     = weirpb.Edge_KEYED
	Broadcast = weirpb.Edge_BROADCAST
)

type edge struct {
	from, to *Node
	number   int
	input    int
	routing  Routing
	timed    bool
}

// chained reports whether the edge is a plain call within one task.
func (e *edge) chained() bool { return e.routing == weirpb.Edge_FORWARD && len(e.to.inputs) == 1 }

// chainedTo returns the operator that calls this one, or nil if this one starts a task.
func (n *Node) chainedTo() *Node {
	if len(n.inputs) == 1 && n.inputs[0].chained() {
		return n.inputs[0].from
	}
	return nil
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

const nameRule = "use 1 to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"

// Add adds an operator that the user has given an id.
func (g *Graph) Add(kind, id string) *Node {
	n := g.AddUnnamed(kind)
	switch i := slices.IndexFunc(g.nodes, func(other *Node) bool { return other.ID == id }); {
	case i >= 0:
		n.Mistakef("the id %q is already used at %s", id, g.nodes[i].Site)
	case !validName.MatchString(id):
		n.Mistakef("%q is no valid id: %s", id, nameRule)
	default:
		n.ID = id
	}
	return n
}

// AddUnnamed adds an operator that keeps no state, so that its id may change with the graph.
func (g *Graph) AddUnnamed(kind string) *Node {
	if g.closed {
		panic(fmt.Sprintf("%s was called inside a set-up function or handler: build all streams outside them", kind))
	}
	n := &Node{graph: g, ID: fmt.Sprintf("%s#%d", kind, len(g.nodes)+1), Kind: kind, Site: CallSite()}
	g.nodes = append(g.nodes, n)
	return n
}

// SetEventTime makes the operator the step that gives timestamps to the records of the source before it.
func (n *Node) SetEventTime(settings *eventtime.Settings) {
	n.Timed = true
	source := n
	for source.chainedTo() != nil && !source.Delays {
		source = source.chainedTo()
	}
	switch {
	case len(source.inputs) > 0:
		n.Mistakef("WithEventTime comes after the %s at %s, which mixes the source's splits: call it sooner after Read", source.Kind, source.Site)
	case source.EventTime != nil:
		n.Mistakef("source %q has event time already", source.ID)
	default:
		source.EventTime = settings
	}
}
