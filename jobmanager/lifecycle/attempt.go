package lifecycle

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/internal/plan"
)

// An attempt is one set of workers for a job, from their start to their end.
// Its [phase] says how far it has come.
type attempt struct {
	cluster *Cluster
	// job is nil for a [Probe].
	job     *job
	program *weirpb.Program
	// plan is the job's recorded plan. If the job has none yet, it is nil until a worker reports one.
	plan *plan.Plan
	// placement holds the TaskManager of each subtask.
	placement []*host
	workers   []*worker

	// phase changes only through [attempt.enter].
	phase phase

	// coordinator runs the checkpoints. It is set when the attempt enters phaseRestoring.
	coordinator *coordinator.Coordinator
	// store is the work of writing the manifest of the checkpoint in flight.
	// It is set from the last acknowledgement until the checkpoint is complete.
	store *Store
	// lossyPasses counts how many passes of the collector in a row have found lost files.
	lossyPasses int

	// following is set if the attempt began as a successor whose workers were to be followers.
	following *following

	// failure is the best known cause of the failure. It is set when the attempt enters phaseFailed.
	failure *failure
	// brokenLinks holds the pairs of TaskManagers whose workers reported a broken link between them.
	brokenLinks [][2]*host
}

// newAttempt returns an attempt with one worker for each host of a placement. The hosts know nothing of it yet.
func (c *Cluster) newAttempt(j *job, spec *weirpb.JobSpec, placement []*host) *attempt {
	a := &attempt{cluster: c, job: j, program: spec.Program, placement: placement}
	if spec.Plan != nil {
		a.plan = plan.Compile(spec.Plan)
	}
	for subtask, h := range placement {
		i := slices.IndexFunc(a.workers, func(w *worker) bool { return w.host == h })
		if i < 0 {
			i = len(a.workers)
			a.workers = append(a.workers, &worker{id: c.newID(), index: i, attempt: a, host: h})
		}
		a.workers[i].subtasks = append(a.workers[i].subtasks, uint32(subtask))
	}
	return a
}

// launch starts one worker on each host of a placement.
func (c *Cluster) launch(j *job, spec *weirpb.JobSpec, placement []*host) *attempt {
	a := c.newAttempt(j, spec, placement)
	for _, w := range a.workers {
		w.host.workers = append(w.host.workers, w)
		start := &weirpb.Start{Binary: spec.Program.Binary, Args: spec.Program.Args, Dir: spec.Program.Dir, Subtasks: uint32(len(w.subtasks))}
		start.HostSubtasks = start.Subtasks + uint32(w.host.slotsUsed(j))
		if j != nil {
			start.Job, start.Run, start.Attempt = j.name, LocalName(j.record), j.record.Attempt+1
		}
		c.send(w.host, &weirpb.Order{Worker: w.id, Order: &weirpb.Order_Start{Start: start}})
	}
	return a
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
	a.enter(phaseDismissed)
	for _, w := range a.workers {
		if slices.Contains(w.host.workers, w) {
			a.cluster.send(w.host, &weirpb.Order{Worker: w.id, Order: &weirpb.Order_Stop{Stop: &weirpb.Stop{}}})
		}
	}
}
