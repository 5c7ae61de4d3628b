// Package jobtest lets Weir's own tests compile a job, and then run it with package taskmanager/local.
package jobtest

import (
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/task"
)

// Compile builds a job and checks it, without running it.
func Compile(name string, build func(*stream.Job)) (*task.Graph, error) {
	return graph.Compile(name, nil, func(g *graph.Graph) { build((*stream.Job)(g)) })
}
