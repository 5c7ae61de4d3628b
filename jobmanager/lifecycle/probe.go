package lifecycle

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

// maxProbes limits the workers that are making plans at one time.
const maxProbes = 8

// ErrNoTaskManager means that no TaskManager is there to make a plan.
var ErrNoTaskManager = errors.New("no TaskManager is connected")

// A Probe is a worker that only makes a plan. It takes no slot.
type Probe struct{ attempt *attempt }

// StartProbe runs a program to get its plan. Close the result when done with it.
func (c *Cluster) StartProbe(program *weirpb.Program) (Probe, error) {
	hosts := c.preferred(program)
	if len(hosts) == 0 {
		return Probe{}, c.whyNoHost(program.Platform)
	}
	if c.probes >= maxProbes {
		return Probe{}, ErrBusy
	}
	c.probes++
	h := slices.MaxFunc(hosts, func(a, b *host) int { return a.heard.Compare(b.heard) })
	return Probe{c.launch(nil, &weirpb.JobSpec{Program: program}, []*host{h})}, nil
}

func (c *Cluster) whyNoHost(platform string) error {
	var others []string
	for _, h := range c.hosts {
		if !h.leaving {
			others = append(others, h.Platform)
		}
	}
	if len(others) == 0 {
		return ErrNoTaskManager
	}
	slices.Sort(others)
	return status.Errorf(codes.FailedPrecondition, "the binary is for %s, but the TaskManagers run %s: build it for them, or submit its package",
		platform, strings.Join(slices.Compact(others), " and "))
}

// Result returns the plan, or the failure that prevented it. Both are nil while the worker is still
// planning.
func (p Probe) Result() (*weirpb.Plan, *weirpb.Failure) {
	switch a := p.attempt; {
	case a.plan != nil:
		return a.plan.Proto, nil
	case a.in(phaseFailed):
		return nil, a.failure.incident.Failure
	}
	return nil, nil
}

// Close stops the worker.
func (p Probe) Close() {
	p.attempt.cluster.probes--
	p.attempt.dismiss()
}
