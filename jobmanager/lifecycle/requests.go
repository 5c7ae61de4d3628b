package lifecycle

import (
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/restart"
)

// Each request either changes a record, or is refused with a gRPC status for the user. [Cluster.Ticket]
// tells when the change is durable. A patience of nil means [DefaultPatience].

const (
	maxJobs = 1000
	// maxSkipBytes limits the positions that one job skips, taken together.
	maxSkipBytes = 64 << 10
)

// ErrBusy means that a request should be made again after the next event.
var ErrBusy = errors.New("busy")

func (c *Cluster) find(name string) (*job, error) {
	if i, ok := c.search(name); ok && c.jobs[i].record != nil {
		return c.jobs[i], nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no job named %q: `weir jobs` lists them", name)
}

// findIdle returns a job whose record can be changed now.
func (c *Cluster) findIdle(name string) (*job, error) {
	j, err := c.find(name)
	switch {
	case err != nil:
		return nil, err
	case j.writing:
		return nil, ErrBusy
	case j.record.Deleting:
		return nil, status.Errorf(codes.FailedPrecondition, "job %q is being deleted", name)
	}
	return j, nil
}

// findFree is findIdle for a request that cannot overlap an operation.
func (c *Cluster) findFree(name string) (*job, error) {
	j, err := c.findIdle(name)
	if err == nil && j.record.Operation != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "job %q is busy (%s): try again when that is done", name, j.operation())
	}
	return j, err
}

func (j *job) wrongState(advice string) error {
	return status.Errorf(codes.FailedPrecondition, "job %q is %v: %s", j.name, j.state(), advice)
}

// CheckName says whether a new job could take a name.
func (c *Cluster) CheckName(name string, fromSnapshot bool) error {
	i, taken := c.search(name)
	if !taken {
		if len(c.jobs) >= maxJobs {
			return status.Errorf(codes.ResourceExhausted, "the cluster has %d jobs, which is the limit: delete some that have ended", maxJobs)
		}
		return nil
	}
	switch j := c.jobs[i]; {
	case j.writing || j.record.Deleting:
		return ErrBusy
	case Active(j.record) || j.record.Operation != nil:
		return status.Errorf(codes.AlreadyExists, "the name %q is in use by a job that is %v: pass another --name, or use `weir upgrade`", name, j.state())
	case !fromSnapshot:
		return status.Errorf(codes.AlreadyExists, "the name %q is in use by a job that is %v: pass another --name, or `weir delete %s` first", name, j.state(), name)
	}
	return nil
}

// Submit adds a pending job, unless the same request has added it already.
func (c *Cluster) Submit(record *weirpb.JobRecord) error {
	if r := c.Record(record.Name); r.GetRequest() == record.Request {
		return nil
	}
	if err := c.CheckName(record.Name, record.Origin != nil); err != nil {
		return err
	}
	j, err := c.find(record.Name)
	if err != nil {
		j = c.addJob(record.Name)
	} else {
		record = proto.CloneOf(record)
		record.Replaced = proto.CloneOf(j.record)
		forgetReplaced(record.Replaced)
	}
	j.put(record)
	return nil
}

// Withdraw undoes the submission of a run that failed before its first checkpoint.
func (c *Cluster) Withdraw(name, run string) error {
	if r := c.Record(name); r.GetRun() != run || r.Deleting || r.State != weirpb.JobState_FAILED || newest(r) != nil {
		return nil
	}
	j, err := c.findFree(name)
	if err == nil {
		j.update(func(r *weirpb.JobRecord) { r.Deleting = true })
	}
	return err
}

// Delete removes a job that has ended.
func (c *Cluster) Delete(name string) error {
	if c.Record(name).GetDeleting() {
		return nil
	}
	j, err := c.findFree(name)
	if err != nil {
		return err
	}
	if Active(j.record) {
		return j.wrongState("stop or cancel it first")
	}
	if j.record.State == weirpb.JobState_FAILED && !j.quiet() {
		return j.wrongState("its last checkpoint may hold output that is not committed: resume it, or give that output up with `weir cancel " + name + "` first")
	}
	doomed := proto.CloneOf(j.record)
	doomed.Deleting = true
	forgetReplaced(doomed)
	doomUnfinished(doomed)
	for _, other := range c.jobs {
		needs := func(run string) bool { return c.startsFrom(other.record, name, run) }
		if other != j && other.record.GetState() != weirpb.JobState_FINISHED && (needs(doomed.Run) || slices.ContainsFunc(doomed.FormerRuns, needs)) {
			return status.Errorf(codes.FailedPrecondition, "job %q starts from a checkpoint of %q, and has none of its own yet", other.name, name)
		}
	}
	j.put(doomed)
	return nil
}

// Cancel ends a job without a last checkpoint, or gives up one that has failed.
func (c *Cluster) Cancel(name string) error {
	j, err := c.findIdle(name)
	switch {
	case err != nil:
		return err
	case Active(j.record) || j.record.State == weirpb.JobState_FAILED:
		j.update(func(r *weirpb.JobRecord) { end(r, weirpb.JobState_CANCELED, c.now(), "the job was canceled") })
	case j.record.Operation != nil:
		j.update(func(r *weirpb.JobRecord) { conclude(r, &weirpb.Outcome{Error: "it was canceled"}) })
	}
	return nil
}

// Resume runs an ended job again. It skips these positions, and those of earlier calls.
func (c *Cluster) Resume(name, id string, skip []string) error {
	if c.Record(name).GetResumeRequest() == id {
		return nil
	}
	j, err := c.findFree(name)
	if err != nil {
		return err
	}
	if Active(j.record) || j.finished() {
		return j.wrongState("only a job that failed, or was stopped or canceled before its end, can be resumed")
	}
	if err := restart.CheckSkip(j.record, skip); err != nil {
		return status.Errorf(codes.InvalidArgument, "%v: `weir status %s` shows the one to skip, if there is one", err, name)
	}
	skip = slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.record.Skip, skip))))
	if proto.Size(&weirpb.JobRecord{Skip: skip}) > maxSkipBytes {
		return status.Errorf(codes.ResourceExhausted, "the positions to skip are over the limit of %d KiB: give the job a dead-letter stream", maxSkipBytes>>10)
	}
	j.abandon(auditing, marking)
	j.update(func(r *weirpb.JobRecord) {
		revive(r)
		r.Skip, r.ResumeRequest = skip, id
	})
	return nil
}

// finished reports whether a job has drained, and committed all of it.
func (j *job) finished() bool {
	origin := j.record.Origin
	return j.quiet() && (isFinal(newest(j.record)) || origin.GetEnded() && origin.Committed)
}

// Rescale sets a job's parallelism, and turns its autoscaling off. Unless standby is nil, it also says whether
// the job is to keep one.
func (c *Cluster) Rescale(name string, parallelism uint32, standby *bool, patience *durationpb.Duration) error {
	return c.requestRescale(name, parallelism, nil, standby, patience)
}

func (c *Cluster) requestRescale(name string, parallelism uint32, limits *weirpb.ParallelismRange, standby *bool, patience *durationpb.Duration) error {
	j, err := c.findFree(name)
	if err != nil {
		return err
	}
	if j.finished() {
		return j.wrongState("it has nothing left to do")
	}
	spec := &weirpb.JobSpec{Program: j.record.Spec.Program, Parallelism: parallelism}
	if err := j.checkGrowth(spec); err != nil {
		return err
	}
	j.policy = nil
	j.rescale(parallelism, limits, standby, patience)
	return nil
}

// rescale starts a rescale, for a user or for the job's policy.
func (j *job) rescale(parallelism uint32, limits *weirpb.ParallelismRange, standby *bool, patience *durationpb.Duration) {
	j.update(func(r *weirpb.JobRecord) {
		r.Spec.Parallelism, r.Spec.Autoscale, r.Spec.ParallelismInherited, r.Patience = parallelism, limits, false, patience
		if standby != nil {
			r.Spec.Standby = *standby
		}
	})
}

func (j *job) checkGrowth(next *weirpb.JobSpec) error {
	r := j.record
	if r.State != weirpb.JobState_RUNNING || next.Parallelism <= r.Spec.Parallelism && next.Program.Platform == r.Spec.Program.Platform {
		return nil
	}
	if err := j.cluster.checkRoom(j, next); err != nil {
		return status.Errorf(codes.FailedPrecondition, "job %q stays as it is for lack of %v", j.name, err)
	}
	return nil
}

// Knows reports whether a job has accepted the operation with this id.
func Knows(r *weirpb.JobRecord, id string) bool {
	return r.GetOperation().GetId() == id || OutcomeOf(r, id) != nil
}

// Savepoint starts a savepoint, at which the job stops if the barrier is STOP or FINAL. downloadTo is as in the request.
func (c *Cluster) Savepoint(name, id string, to *weirpb.Location, downloadTo string, barrier weirpb.Barrier_Kind, patience *durationpb.Duration) error {
	if Knows(c.Record(name), id) {
		return nil
	}
	j, err := c.findFree(name)
	if err != nil {
		return err
	}
	s, last := &weirpb.Operation_Savepoint{To: to, DownloadTo: downloadTo, Barrier: barrier}, newest(j.record)
	switch state := j.record.State; {
	case state == weirpb.JobState_PENDING && j.attempt == nil:
		return j.wrongState("it has not started; `weir cancel` ends it")
	case !Active(j.record) && barrier != weirpb.Barrier_ALIGNED:
		return j.wrongState("it has ended already")
	case state == weirpb.JobState_FAILED || state == weirpb.JobState_CANCELED:
		return j.wrongState("resume it first, or pass its last checkpoint to --from")
	case j.record.Origin.GetEnded():
		return j.wrongState("it only commits the last output of the job that it started from, and has no state")
	case !Active(j.record) || isFinal(last):
		s.Pinned = last
	}
	j.update(func(r *weirpb.JobRecord) {
		r.Patience = patience
		r.Operation = &weirpb.Operation{Id: id, Step: &weirpb.Operation_Savepoint_{Savepoint: s}}
	})
	return nil
}

// CheckUpgrade says whether a job could be upgraded now, but for its state.
func (c *Cluster) CheckUpgrade(name string, next *weirpb.JobSpec) error {
	j, err := c.findFree(name)
	if err != nil {
		return err
	}
	if j.finished() {
		return j.wrongState("it has nothing left to do")
	}
	return j.checkGrowth(next)
}

// Upgrade starts the switch to another version, which must have its plan.
func (c *Cluster) Upgrade(name, id string, next *weirpb.JobSpec, patience *durationpb.Duration) error {
	if Knows(c.Record(name), id) {
		return nil
	}
	if err := c.CheckUpgrade(name, next); err != nil {
		return err
	}
	j, _ := c.find(name)
	if !Active(j.record) {
		j.abandon(auditing, marking)
	}
	j.update(func(r *weirpb.JobRecord) {
		r.Patience = patience
		r.Operation = &weirpb.Operation{Id: id, Step: &weirpb.Operation_Upgrade_{Upgrade: &weirpb.Operation_Upgrade{Next: j.catchUpWithAutoscaling(next)}}}
	})
	return nil
}
