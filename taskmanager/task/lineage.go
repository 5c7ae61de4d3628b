package task

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

// ancestry is where the event time of an operator's output comes from.
type ancestry struct {
	task uint32
	// sources holds their ids, sorted.
	sources []string
	// follows says that each subtask hears from every subtask of those sources.
	follows bool
}

func ancestriesOf(plan *weirpb.Plan) map[string]ancestry {
	all := map[string]ancestry{}
	for _, operator := range plan.Operators {
		a := ancestry{task: operator.Task, follows: true}
		for _, e := range plan.Edges {
			if from := all[e.From]; e.To == operator.Id && e.Timed {
				a.sources = append(a.sources, from.sources...)
				a.follows = a.follows && (from.follows || e.Routing != weirpb.Edge_FORWARD)
			}
		}
		if a.sources == nil { // If it has event time, that starts here.
			a.sources, a.follows = []string{operator.Id}, false
		}
		slices.Sort(a.sources)
		a.sources = slices.Compact(a.sources)
		all[operator.Id] = a
	}
	return all
}

// lineages describes the channels of the task's gate, which are in the order of the plan's edges.
func (t *Task) lineages() (lineages []network.Lineage) {
	all := ancestriesOf(t.Graph.Plan)
	var origins [][]string
	for _, e := range t.Graph.Plan.Edges {
		from := all[e.From]
		if int(all[e.To].task) != t.Number || int(from.task) == t.Number {
			continue
		}
		origin := slices.IndexFunc(origins, func(sources []string) bool { return slices.Equal(sources, from.sources) })
		if origin < 0 {
			origin, origins = len(origins), append(origins, from.sources)
		}
		channels := t.Parallelism
		if e.Routing == weirpb.Edge_FORWARD {
			channels = 1
		}
		lineages = append(lineages, slices.Repeat([]network.Lineage{{Origin: origin, Follows: from.follows}}, channels)...)
	}
	return lineages
}
