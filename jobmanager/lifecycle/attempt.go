package lifecycle

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
)

// An attempt is one set of workers. They start, make their plans, and wait. Once
// the attempt has a number in the job's record, they are deployed.
type attempt struct {
	cluster   *Cluster
	job       *job // nil if it only makes a plan
	program   *weirpb.Program
	plan      *weirpb.Plan
	placement []*host // by subtask
	workers   []*worker

	numbered    bool
	coordinator *coordinator.Coordinator // nil until deployed
	// store is the manifest that the coordinator waits to hear of.
	store *Store
	// lossyPasses counts the collector's latest passes in a row that found files to be lost.
	lossyPasses int

	failure *failure
	// brokenLinks are the pairs of hosts between which a cut may have caused the failure.
	brokenLinks [][2]*host
	dismissed   bool
}

// launch starts one worker on each host of a placement.
func (c *Cluster) launch(j *job, spec *weirpb.JobSpec, placement []*host) *attempt {
	a := &attempt{cluster: c, job: j, program: spec.Program, plan: spec.Plan, placement: placement}
	for subtask, h := range placement {
		i := slices.IndexFunc(a.workers, func(w *worker) bool { return w.host == h })
		if i < 0 {
			i = len(a.workers)
			a.workers = append(a.workers, &worker{id: c.newID(), index: i, attempt: a, host: h})
			h.workers = append(h.workers, a.workers[i])
		}
		a.workers[i].subtasks = append(a.workers[i].subtasks, uint32(subtask))
	}
	for _, w := range a.workers {
		start := &weirpb.Start{Binary: spec.Program.Binary, Args: spec.Program.Args, Dir: spec.Program.Dir, Subtasks: uint32(len(w.subtasks))}
		start.Load = start.Subtasks + uint32(w.host.load(j))
		if j != nil {
			start.Job, start.Run, start.Attempt = j.name, j.record.Run, j.record.Attempt+1
		}
		c.send(w.host, &weirpb.Order{Worker: w.id, Order: &weirpb.Order_Start{Start: start}})
	}
	return a
}

func (a *attempt) ready() bool {
	return !slices.ContainsFunc(a.workers, func(w *worker) bool { return w.ready == nil })
}

func (a *attempt) running() bool {
	return a != nil && a.failure == nil && a.coordinator != nil && a.coordinator.Running()
}

func (a *attempt) onLeavingHost() bool {
	return slices.ContainsFunc(a.workers, func(w *worker) bool { return w.host.leaving })
}

func (a *attempt) hostIDs() []string {
	ids := make([]string, len(a.placement))
	for i, h := range a.placement {
		ids[i] = h.Id
	}
	return ids
}

// addresses returns the address of each subtask's worker.
func (a *attempt) addresses() []string {
	addresses := make([]string, len(a.placement))
	for _, w := range a.workers {
		for _, subtask := range w.subtasks {
			addresses[subtask] = w.ready.Address
		}
	}
	return addresses
}

func (a *attempt) broadcast(command *weirpb.Command) {
	for _, w := range a.workers {
		a.cluster.send(w.host, &weirpb.Order{Worker: w.id, Order: &weirpb.Order_Command{Command: command}})
	}
}

// dismiss stops the workers. Nothing that they say afterwards counts.
func (a *attempt) dismiss() {
	a.dismissed = true
	for _, w := range a.workers {
		if slices.Contains(w.host.workers, w) {
			a.cluster.send(w.host, &weirpb.Order{Worker: w.id, Order: &weirpb.Order_Stop{Stop: &weirpb.Stop{}}})
		}
	}
}
