package lifecycle

import (
	"github.com/weirstream/weir/internal/plan"
)

// A Route says where a job's keyed state is to be read.
type Route struct {
	Run     string
	Attempt uint32
	Plan    *plan.Plan
	// Workers has the address of each subtask's worker.
	Workers []string
}

// Route returns the way to the workers of a job's running attempt. It never leads to a successor, whose state is
// not yet the job's. While an active job has no running attempt, the error is [ErrBusy].
func (c *Cluster) Route(name string) (Route, error) {
	j, err := c.find(name)
	switch {
	case err != nil:
		return Route{}, err
	case !Active(j.record):
		return Route{}, j.wrongState("only a running job can be read, but `weir state get` reads its last checkpoint")
	case !j.attempt.in(phaseRunning):
		return Route{}, ErrBusy
	}
	return Route{Run: j.record.Run, Attempt: j.record.Attempt, Plan: j.attempt.plan, Workers: j.attempt.addresses()}, nil
}

// Leads reports whether a route is still that of a job's running attempt.
func (c *Cluster) Leads(name string, r Route) bool {
	j, err := c.find(name)
	return err == nil && j.attempt.in(phaseRunning) && j.record.Run == r.Run && j.record.Attempt == r.Attempt
}
