package graph

import (
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// SetRestartPolicy gives the plan a restart policy.
func (g *Graph) SetRestartPolicy(attempts int, within time.Duration) {
	g.restartPolicy = &weirpb.RestartPolicy{Attempts: uint32(attempts), WithinMicros: within.Microseconds()}
}

// HasFailureStream says that the operator has a stream for failures. check runs once all its inputs are declared, and may refuse the job.
func (i *Instance) HasFailureStream(check func() error) {
	if !i.Rehearsing() {
		return
	}
	i.Node.hasFailureStream = true
	i.Node.graph.checks = append(i.Node.graph.checks, func() {
		if err := check(); err != nil {
			i.Refuse(err)
		}
	})
}
