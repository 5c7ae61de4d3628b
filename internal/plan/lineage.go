package plan

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

// ancestry is where the event time of an operator's output comes from.
type ancestry struct {
	// sources holds the ids of the operators at which that time starts, sorted.
	sources []string
	// hearsAll is as in [eventtime.Lineage].
	hearsAll bool
}

// traceLineages gives a lineage to each edge between two tasks.
func (p *Plan) traceLineages() {
	ancestries := map[*Operator]ancestry{}
	for _, o := range p.Operators {
		ancestries[o] = ancestryOf(o, ancestries)
	}
	for _, t := range p.Tasks {
		var origins [][]string
		for _, e := range t.Inputs {
			from := ancestries[e.From]
			origin := slices.IndexFunc(origins, func(sources []string) bool { return slices.Equal(sources, from.sources) })
			if origin < 0 {
				origin, origins = len(origins), append(origins, from.sources)
			}
			e.Lineage = eventtime.Lineage{Origin: origin, HearsAll: from.hearsAll}
		}
	}
}

func ancestryOf(o *Operator, earlier map[*Operator]ancestry) ancestry {
	if !o.Timed() {
		// If the operator's output has event time, that time starts here.
		return ancestry{sources: []string{o.GetId()}}
	}
	a := ancestry{hearsAll: true}
	for _, e := range o.Inputs {
		if from := earlier[e.From]; e.Timed {
			a.sources = append(a.sources, from.sources...)
			a.hearsAll = a.hearsAll && (from.hearsAll || e.Routing != weirpb.Edge_FORWARD)
		}
	}
	slices.Sort(a.sources)
	a.sources = slices.Compact(a.sources)
	return a
}

// ReachedByTime returns the task's own operators, and all the later operators that its timestamps reach.
func (t *Task) ReachedByTime() []*Operator {
	timed := func(edges []*Edge) []*Edge {
		return slices.DeleteFunc(slices.Clone(edges), func(e *Edge) bool { return !e.Timed })
	}
	later := reach(timed(t.Outputs), func(e *Edge) (*Operator, []*Edge) { return e.To, timed(e.To.Outputs) })
	return slices.Concat(t.Operators, later)
}
