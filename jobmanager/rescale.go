package jobmanager

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// Rescale changes a job's parallelism, or the range in which it autoscales.
func (s *Server) Rescale(ctx context.Context, request *weirpb.RescaleRequest) (job *weirpb.JobStatus, err error) {
	name, n := request.Name, request.Parallelism
	limits, err := rangeOf(n, request.MaxParallelism)
	if err := cmp.Or(err, checkParallelism(n), checkPatience(request.Patience)); err != nil {
		return nil, err
	}
	l, before, err := s.recordOf(ctx, name)
	if err != nil {
		return nil, err
	}
	err = l.change(ctx, func(c *lifecycle.Cluster) (err error) {
		if limits == nil {
			return c.Rescale(name, n, request.Standby, request.Patience)
		}
		n, err = c.Autoscale(name, limits, request.Standby, request.Patience)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Package lifecycle limits the wait for the old attempt to stop. This limit is for the start of the new
	// one.
	patience, headway := cmp.Or(request.Patience.AsDuration(), lifecycle.DefaultPatience), time.Now()
	err = l.wait(ctx, func(c *lifecycle.Cluster) (done bool, err error) {
		job, err = l.status(c, name)
		if err != nil {
			return false, err
		}
		if job.OperationWait != nil || job.FailuresSinceCheckpoint == 0 && slices.ContainsFunc(job.Workers, startsUp) {
			headway = time.Now()
		}
		switch r := c.Record(name); {
		case job.State == weirpb.JobState_FAILED && lifecycle.Active(before):
			return false, status.Errorf(codes.Aborted, "job %q failed: %s", name, lastFailure(job).GetMessage())
		case r.Spec.Parallelism != n && lifecycle.RescaleUndone(before, r):
			return false, status.Errorf(codes.Aborted, "job %q stays at parallelism %d, since it could neither stop nor go on from its last checkpoint at %d: %s",
				name, r.Spec.Parallelism, n, lastFailure(job).GetMessage())
		case r.Spec.Parallelism != n:
			return false, status.Errorf(codes.Aborted, "job %q was given another parallelism meanwhile", name)
		case r.Operation.GetTrial().GetRescale():
			return false, nil
		case job.Ended != nil || c.Unplaced(name) || job.State == weirpb.JobState_RUNNING && job.Parallelism == n:
			return true, nil
		case time.Since(headway) > patience:
			return false, status.Errorf(codes.Aborted, "job %q has the parallelism %d now, but has not started in %v: `weir why %[1]s` says what it waits for", name, n, patience)
		}
		return false, nil
	})
	return job, err
}

// startsUp reports whether a worker has yet to get its binary, or is restoring its state.
func startsUp(w *weirpb.WorkerStatus) bool {
	return w.Pid == 0 || slices.ContainsFunc(w.Stats.GetTasks(), func(t *weirpb.Stats_Task) bool { return t.Headway != nil })
}
