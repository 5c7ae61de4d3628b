package lifecycle

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/autoscale"
)

// A job autoscales if its spec has a range. Only the range is in the record. Each step is an ordinary
// rescale, so any leader finishes it.

// Within returns the parallelism in a range that is nearest to n. With no range, that is n.
func Within(limits *weirpb.ParallelismRange, n uint32) uint32 {
	if limits == nil {
		return n
	}
	return min(max(n, limits.Min), limits.Max)
}

// Autoscale lets a job's parallelism follow its load, within a range. It returns the parallelism that the job starts with.
func (c *Cluster) Autoscale(name string, limits *weirpb.ParallelismRange, standby *bool, patience *durationpb.Duration) (uint32, error) {
	n := Within(limits, c.Record(name).GetSpec().GetParallelism())
	return n, c.requestRescale(name, n, limits, standby, patience)
}

// autoscale shows the job to its policy when that is due, and starts the rescale that the policy asks for.
// It does nothing while an operation or a move is under way.
func (j *job) autoscale() bool {
	c, r := j.cluster, j.record
	limits, trial := r.Spec.GetAutoscale(), r.Operation.GetTrial()
	if limits == nil || !Active(r) || trial != nil && !trial.Rescale {
		j.policy = nil // What it has learned may not hold for the next version or range.
		return true
	}
	if j.policy == nil {
		j.policy = autoscale.New(limits, cmp.Or(c.config.AutoscaleInterval, autoscale.DefaultInterval))
	}
	if !j.attempt.in(phaseRunning) {
		j.policy.Interrupt()
		return true
	}
	if !j.policy.Due(c.now()) || j.operation() != "" {
		return true
	}
	status, _ := c.Status(j.name)
	free := c.roomFor(j, r.Spec.Program.Platform).free
	if n := uint32(j.policy.Observe(status, min(free, j.freeSlots(j.usable(r.Spec))))); n != r.Spec.Parallelism {
		j.rescale(n, limits, nil, nil)
	}
	return true
}

func (j *job) autoscaleReason() string {
	if j.policy == nil {
		return ""
	}
	return j.policy.Reason()
}

// catchUpWithAutoscaling returns the next version of a job with the parallelism that the job has now, if
// that version autoscales. The job may have taken a step since the upgrade was prepared.
func (j *job) catchUpWithAutoscaling(next *weirpb.JobSpec) *weirpb.JobSpec {
	if next.Autoscale == nil {
		return next
	}
	next = proto.CloneOf(next)
	next.Parallelism = Within(next.Autoscale, j.record.Spec.Parallelism)
	return next
}
