package jobmanager

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

func dropsOf(spec *weirpb.JobSpec) plan.Drops {
	return plan.Drops{States: spec.DropState, Fields: spec.DropField}
}

// checkRestore says why a version of a job cannot start from a snapshot.
func checkRestore(snap *checkpoint.Snapshot, next *weirpb.JobSpec, committed bool) error {
	return errors.Join(plan.CompareAll(snap.Stored, plan.Compile(next.Plan), dropsOf(next), committed).Err(), checkRewind(next))
}

// A predecessor is the version of a job that an upgrade would replace.
type predecessor struct {
	record *weirpb.JobRecord
	// from is the job's last checkpoint, or nil.
	from *weirpb.Deploy_Restore
	// canStop says that the job is likely to stop at a new checkpoint, with nothing in flight or uncommitted.
	canStop bool
}

// quickBytes is the largest checkpoint that a quick dry run reads. Each upgrade begins with one, and must not
// take the JobManager's time and disk in proportion to the state.
const quickBytes = 64 << 20

func (p predecessor) stateBytes() int64 {
	retained := p.record.Retained
	if len(retained) == 0 {
		return 0
	}
	return retained[len(retained)-1].StateBytes
}

// compare plans the next version, and fills in what it would do to the job's states.
func (l *leader) compare(ctx context.Context, request *weirpb.UpgradeRequest, next *weirpb.JobSpec, response *weirpb.UpgradeResponse) (err error) {
	next.Plan, err = l.plan(ctx, next.Program)
	if err != nil {
		return needTaskManager(err)
	}
	name := request.Job.Name
	var old predecessor
	var release func()
	err = l.ask(ctx, func(c *lifecycle.Cluster) error {
		if err := c.CheckUpgrade(name, next); err != nil {
			return err
		}
		old = predecessor{c.Record(name), c.LastCheckpoint(name), c.CanStop(name, request.Patience.AsDuration())}
		release = c.Borrow(name)
		return nil
	})
	if err != nil {
		return err
	}
	defer l.tell(func(*lifecycle.Cluster) { release() })

	response.Unmeasured = request.DryRun && request.Quick && old.stateBytes() > quickBytes
	snap, sizes, err := l.server.inspect(ctx, old.from, request.DryRun && !response.Unmeasured)
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "the job's last checkpoint cannot be read: %v", err)
	}
	comparison := old.compare(snap, next)
	response.Rewinds = describeRewind(snap, next)
	if refusal := errors.Join(comparison.Err(), checkRewind(next)); refusal != nil {
		response.Refusal = refusal.Error()
	}
	for _, row := range comparison.Rows {
		size := sizes[row.Name()]
		response.States = append(response.States, &weirpb.UpgradeResponse_StateChange{
			Operator: row.Operator, State: row.State, Fate: string(row.Fate), Detail: row.Detail, Entries: size.Entries, Bytes: size.Bytes,
		})
	}
	return nil
}

// compare predicts the result of the check that the upgrade will make when it switches versions. Snap is
// the last checkpoint, or nil.
func (p predecessor) compare(snap *checkpoint.Snapshot, next *weirpb.JobSpec) plan.Comparison {
	drop, nextPlan := dropsOf(next), plan.Compile(next.Plan)
	switch {
	case snap == nil && lifecycle.Active(p.record):
		return plan.Compare(plan.Compile(p.record.Spec.Plan), nextPlan, drop)
	case snap == nil:
		return plan.Compare(plan.Compile(nil), nextPlan, drop)
	case !p.canStop:
		return plan.CompareAll(snap.Stored, nextPlan, drop, p.from.Committed)
	}
	comparison := plan.Compare(plan.Compile(p.record.Spec.Plan), nextPlan, drop)
	for _, row := range plan.ComparePending(snap.Stored, nextPlan, drop, p.from.Committed) {
		if row.Fate == plan.Refused {
			row.Fate, row.Detail = plan.FinishedFirst, "refused if the old version cannot stop: "+row.Detail
			comparison.Rows = append(comparison.Rows, row)
		}
	}
	return comparison
}

// inspect reads a snapshot, if there is one, and measures its states if asked to.
func (s *Server) inspect(ctx context.Context, from *weirpb.Deploy_Restore, measure bool) (snap *checkpoint.Snapshot, sizes map[string]snapshot.Size, err error) {
	if from == nil {
		return nil, nil, nil
	}
	err = briefly(ctx, func(ctx context.Context) error {
		folder, read, err := s.readSnapshot(ctx, from)
		snap = read
		if err == nil && measure {
			sizes, err = snapshot.Sizes(ctx, folder, snap, s.config.Scratch)
		}
		return err
	})
	return snap, sizes, err
}
