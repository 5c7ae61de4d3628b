package jobmanager

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

const (
	// joinGrace is how long a request waits for a first TaskManager, which may be starting just now.
	joinGrace = 2 * time.Second
	// probeTries is how many times planning is tried when the TaskManager, not the job, fails.
	probeTries = 3
	// startPatience is how long Submit waits for a job that is slow to start, such as one with much state to
	// restore.
	startPatience = 30 * time.Second
)

// Submit plans, checks, records and starts a job.
func (s *Server) Submit(ctx context.Context, request *weirpb.SubmitRequest) (*weirpb.JobStatus, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	return l.submit(ctx, request, l.prepare)
}

// A preparer makes the record of a new job, or refuses it.
type preparer func(context.Context, *weirpb.SubmitRequest, *weirpb.JobSpec) (*weirpb.JobRecord, error)

func (l *leader) submit(ctx context.Context, request *weirpb.SubmitRequest, prepare preparer) (*weirpb.JobStatus, error) {
	spec, err := specOf(request, defaultSpec)
	if err != nil {
		return nil, err
	}
	if request.From == nil && (len(spec.DropState) > 0 || len(spec.DropField) > 0 || spec.RewindTime != nil) {
		return nil, invalid("--drop-state, --drop-field and --rewind-time need a snapshot to change: pass --from")
	}
	var record *weirpb.JobRecord
	err = l.ask(ctx, func(c *lifecycle.Cluster) error {
		records := c.Records()
		if i := slices.IndexFunc(records, func(r *weirpb.JobRecord) bool { return r.Request == request.Id }); i >= 0 {
			record = records[i]
		} else if request.Name != "" {
			return cmp.Or(checkName(request.Name), c.CheckName(request.Name, request.From != nil))
		}
		return nil
	})
	if err == nil && record == nil {
		record, err = prepare(ctx, request, spec)
		if err == nil {
			err = l.admit(ctx, record)
		}
	}
	if err != nil {
		return nil, err
	}
	return l.awaitStart(ctx, record.Name, request.Id)
}

// prepare makes the record of a new job, after every check that needs no slot.
func (l *leader) prepare(ctx context.Context, request *weirpb.SubmitRequest, spec *weirpb.JobSpec) (r *weirpb.JobRecord, err error) {
	r = &weirpb.JobRecord{
		Format: recordFormat, Run: newID(), Request: request.Id, Submitted: timestamppb.Now(), State: weirpb.JobState_PENDING, Spec: spec,
	}
	spec.Plan, err = l.plan(ctx, spec.Program)
	if errors.Is(err, lifecycle.ErrNoTaskManager) && request.From == nil {
		err = nil // The job waits for one, and its first attempt makes the plan.
	}
	if err != nil {
		return nil, needTaskManager(err)
	}
	r.Name = cmp.Or(request.Name, spec.Plan.GetName(), request.FallbackName)
	if err := checkName(r.Name); err != nil || request.From == nil {
		return r, err
	}
	var snap *checkpoint.Snapshot
	err = briefly(ctx, func(ctx context.Context) (err error) {
		r.Origin, err = l.server.locate(ctx, request.From)
		if err == nil {
			_, snap, err = l.server.readSnapshot(ctx, r.Origin)
		}
		return err
	})
	if err == nil {
		err = takeSettings(spec, request, snap)
	}
	var bootstraps bool
	if err == nil {
		bootstraps = dropLoadersSources(r, snap)
		r.Origin.Committed = l.committed(ctx, snap.Manifest)
		err = checkRestore(snap, spec, r.Origin.Committed)
	}
	if err == nil && spec.RewindTime == nil && outOfTime(snap.Manifest, spec.Plan, bootstraps) {
		r.Origin.Ended = !r.Origin.Committed && holdsCommits(snap)
		if !r.Origin.Ended {
			err = errOutOfTime
		}
	}
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the job cannot start from that snapshot: %v", err)
	}
	return r, nil
}

// takeSettings fills in each setting that the request leaves out with the snapshot's, if the snapshot has
// it.
func takeSettings(spec *weirpb.JobSpec, request *weirpb.SubmitRequest, snap *checkpoint.Snapshot) error {
	taken, err := specOf(request, &weirpb.JobSpec{
		Parallelism:          cmp.Or(snap.Manifest.Parallelism, spec.Parallelism),
		Backend:              cmp.Or(snapshot.BackendOf(snap), spec.Backend),
		CheckpointInterval:   cmp.Or(snap.Manifest.CheckpointInterval, spec.CheckpointInterval),
		ParallelismInherited: true,
	})
	if err != nil {
		return errors.New(status.Convert(err).Message())
	}
	spec.Parallelism, spec.Backend, spec.CheckpointInterval = taken.Parallelism, taken.Backend, taken.CheckpointInterval
	spec.ParallelismInherited = taken.ParallelismInherited
	return nil
}

// dropLoadersSources reports whether a job starts from the last snapshot of a loader, which is another job that has
// ended. If so, it leaves behind the positions of the loader's own sources. A job of the same name is no loader: it
// may have renamed a source by mistake, and would then read all its input again.
func dropLoadersSources(r *weirpb.JobRecord, snap *checkpoint.Snapshot) bool {
	if snap.Manifest.Barrier.GetKind() != weirpb.Barrier_FINAL || snap.Manifest.Job == r.Name {
		return false
	}
	spent := plan.SpentSources(snap.Stored, plan.Compile(r.Spec.Plan))
	r.Spec.DropState = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Spec.DropState, spent))))
	return len(spent) > 0
}

var errOutOfTime = errors.New("it was taken after event time had run to its end, by `stop --drain` or the end of the input, " +
	"so every new record would be late: pass an earlier snapshot or --rewind-time, or start without --from")

// outOfTime reports whether the next plan would restore a watermark that has run to the end of time, which
// would make every new record late. An operator starts its time afresh if it had no event time, or if it is a
// loader's and time changed none of its state.
func outOfTime(m *weirpb.Manifest, next *weirpb.Plan, bootstraps bool) bool {
	if m.Barrier.GetKind() != weirpb.Barrier_FINAL {
		return false
	}
	stored := plan.Compile(m.Plan)
	return slices.ContainsFunc(plan.Compile(next).Operators, func(o *plan.Operator) bool {
		old := stored.Operator(o.Id)
		return o.Timed() && old != nil && old.Keyed() && (plan.UsesEventTime(old.Operator) || old.Timed() && !bootstraps)
	})
}

func holdsCommits(snap *checkpoint.Snapshot) bool {
	return slices.ContainsFunc(snap.Parts, func(part *weirpb.Part) bool {
		return slices.ContainsFunc(part.Operators, func(o *weirpb.OperatorSnapshot) bool { return len(o.Commits) > 0 })
	})
}

// committed reports whether a job of this cluster is known to have finished a checkpoint's commits.
func (l *leader) committed(ctx context.Context, m *weirpb.Manifest) (known bool) {
	err := l.ask(ctx, func(c *lifecycle.Cluster) error {
		r := c.Record(m.Job)
		known = r != nil && r.Run == m.Run && r.Committed >= m.Barrier.GetCheckpoint()
		return nil
	})
	return err == nil && known
}

func needTaskManager(err error) error {
	if errors.Is(err, lifecycle.ErrNoTaskManager) {
		return status.Error(codes.FailedPrecondition, "no TaskManager is there to check the job against its state: start one with `weir taskmanager start`")
	}
	return err
}

// plan starts a worker that only makes the program's plan, and returns that plan.
func (l *leader) plan(ctx context.Context, program *weirpb.Program) (*weirpb.Plan, error) {
	if err := l.checkUpload(ctx, program.Binary); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		made, failure, err := l.probe(ctx, program)
		switch {
		case failure == nil:
			return made, err
		case failure.Kind == weirpb.Failure_JOB || failure.Kind == weirpb.Failure_FATAL:
			return nil, status.Error(codes.InvalidArgument, failure.Message)
		case try == probeTries:
			return nil, status.Error(codes.FailedPrecondition, failure.Message)
		}
	}
}

func (l *leader) checkUpload(ctx context.Context, binary *weirpb.File) error {
	if binary.Name != l.transfers.holding(binary.Name)+"/"+binaryName {
		return invalid("the binary must be uploaded to a transfer first")
	}
	err := briefly(ctx, func(ctx context.Context) error {
		r, err := checkpoint.OpenFile(ctx, l.server.storage, binary)
		if err != nil {
			return err
		}
		return r.Close()
	})
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "the uploaded binary cannot be read: %v", err)
	}
	return nil
}

func (l *leader) probe(ctx context.Context, program *weirpb.Program) (made *weirpb.Plan, failure *weirpb.Failure, err error) {
	var probe lifecycle.Probe
	deadline := time.Now().Add(joinGrace)
	err = l.ask(ctx, func(c *lifecycle.Cluster) (err error) {
		probe, err = c.StartProbe(program)
		if errors.Is(err, lifecycle.ErrNoTaskManager) && time.Now().Before(deadline) {
			return lifecycle.ErrBusy
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	defer l.tell(func(*lifecycle.Cluster) { probe.Close() })
	err = l.wait(ctx, func(*lifecycle.Cluster) (bool, error) {
		made, failure = probe.Result()
		return made != nil || failure != nil, nil
	})
	return made, failure, err
}

// admit makes the run's folder, and then records the job.
func (l *leader) admit(ctx context.Context, r *weirpb.JobRecord) (err error) {
	folder := storage.Sub(l.server.storage, lifecycle.Folder(r.Name, r.Run))
	r.Marker, err = writeMarker(ctx, folder, r.Run)
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "checkpoint storage %s cannot be written: %v", l.server.config.Storage, err)
	}
	accepted := false
	r.EarlierRuns, err = l.server.earlierRuns(ctx, r)
	if err == nil {
		err = l.changeSharing(ctx, r.Spec.Program, func(c *lifecycle.Cluster) error {
			err := c.Submit(r)
			accepted = err == nil
			return err
		})
	}
	if !accepted {
		_ = collector.Purge(l.ctx, folder) // A stray marker does no harm.
	}
	return err
}

// awaitStart returns once a submitted job has a checkpoint, has ended or has to wait for something. If the
// job fails before its first checkpoint, awaitStart removes it and returns the failure.
func (l *leader) awaitStart(ctx context.Context, name, request string) (s *weirpb.JobStatus, err error) {
	deadline := time.Now().Add(startPatience)
	err = l.wait(ctx, func(c *lifecycle.Cluster) (done bool, err error) {
		if c.Record(name).GetRequest() != request {
			return false, status.Errorf(codes.Aborted, "job %q was deleted as it started", name)
		}
		s, err = l.status(c, name)
		if err != nil {
			return false, err
		}
		retrying := len(s.Troubles) > 0 || lastFailure(s).GetKind() == weirpb.Failure_RETRYABLE
		return s.CheckpointsCompleted > 0 || s.Ended != nil || c.Unplaced(name) || retrying || time.Now().After(deadline), nil
	})
	if err != nil || s.State != weirpb.JobState_FAILED || s.CheckpointsCompleted > 0 {
		return s, err
	}
	if err := l.change(ctx, func(c *lifecycle.Cluster) error { return c.Withdraw(name, s.Run) }); err != nil {
		return nil, err
	}
	return nil, cmp.Or(l.awaitRemoval(ctx, name), status.Error(codes.FailedPrecondition, lastFailure(s).GetMessage()))
}

func (l *leader) awaitRemoval(ctx context.Context, name string) error {
	return l.wait(ctx, func(c *lifecycle.Cluster) (bool, error) { return !c.Record(name).GetDeleting(), nil })
}

func lastFailure(s *weirpb.JobStatus) *weirpb.Failure {
	if len(s.Failures) == 0 {
		return nil
	}
	return s.Failures[len(s.Failures)-1].Failure
}
