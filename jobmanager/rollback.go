package jobmanager

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

// shownSplits is how many splits a dry run of a rollback names.
const shownSplits = 100

// A rollback is what a request has learned of a job, and of the checkpoint that it would go back to.
type rollback struct {
	lifecycle.Target
	record *weirpb.JobRecord
	folder storage.Storage
	snap   *checkpoint.Snapshot
}

// Rollback returns a job to an earlier checkpoint, and to the version that took it.
func (s *Server) Rollback(ctx context.Context, request *weirpb.RollbackRequest) (*weirpb.RollbackResponse, error) {
	if err := cmp.Or(checkRequest(request.Id, nil), checkPatience(request.Patience)); err != nil {
		return nil, err
	}
	l, record, err := s.recordOf(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	if !lifecycle.Knows(record, request.Id) {
		r, release, err := l.prepareRollback(ctx, request)
		defer release()
		if err != nil {
			return nil, err
		}
		if request.DryRun {
			return s.previewRollback(ctx, r), nil
		}
		err = l.change(ctx, func(c *lifecycle.Cluster) error {
			if c.Record(request.Name).GetRun() != r.record.Run {
				return status.Errorf(codes.NotFound, "job %q was deleted or replaced meanwhile", request.Name)
			}
			return c.Rollback(request.Name, request.Id, r.Checkpoint.Barrier.Checkpoint, r.snap.Manifest.Plan, request.Patience)
		})
		if err != nil {
			return nil, err
		}
	}
	_, err = l.awaitOutcome(ctx, request.Name, request.Id)
	return &weirpb.RollbackResponse{}, err
}

// prepareRollback checks that the checkpoint and its binary can be read, before the job is disturbed.
// Call release even after an error. Until then, the collector spares the job's last checkpoint.
func (l *leader) prepareRollback(ctx context.Context, request *weirpb.RollbackRequest) (r rollback, release func(), err error) {
	giveBack := func() {}
	release = func() { l.tell(func(*lifecycle.Cluster) { giveBack() }) }
	err = l.ask(ctx, func(c *lifecycle.Cluster) (err error) {
		r.Target, err = c.RollbackTarget(request.Name, request.Checkpoint)
		if err == nil {
			r.record, giveBack = c.Record(request.Name), c.Borrow(request.Name)
		}
		return err
	})
	if err != nil {
		return r, release, err
	}
	from := &weirpb.Deploy_Restore{Location: &weirpb.Location{Folder: lifecycle.Folder(r.record.Name, r.record.Run)}, Manifest: r.Checkpoint.Manifest}
	err = briefly(ctx, func(ctx context.Context) (err error) {
		r.folder, r.snap, err = l.server.readSnapshot(ctx, from)
		if err == nil {
			err = l.server.verify(ctx, r.Spec.Program.Binary)
		}
		return err
	})
	if err != nil {
		err = status.Errorf(codes.FailedPrecondition, "job %q stays as it is, since checkpoint %d or its binary cannot be read: %v",
			request.Name, r.Checkpoint.Barrier.Checkpoint, err)
	}
	return r, release, err
}

// previewRollback says what the job has read and written since the checkpoint.
func (s *Server) previewRollback(ctx context.Context, r rollback) *weirpb.RollbackResponse {
	last := r.record.Retained[len(r.record.Retained)-1]
	preview := &weirpb.RollbackResponse{
		Checkpoint: r.Checkpoint, Last: last, FirstAttempt: r.snap.Manifest.Attempt, LastAttempt: r.record.Attempt,
		Committed: r.Committed, Undoes: r.Undoes, BinarySha256: r.Spec.Program.Binary.Sha256,
	}
	if len(r.Undoes) > 0 {
		preview.FirstAttempt++ // A change ends the attempt.
	}
	// The last checkpoint only adds details. It may be damaged, and that is a good reason to go back.
	lastSnap, _ := checkpoint.ReadSnapshot(ctx, r.folder, last.Manifest)
	preview.Sinks = compareSinks(plan.Compile(r.record.Spec.Plan), lastSnap, r.snap)
	if err := s.addSplits(ctx, r, preview); err != nil {
		preview.Splits, preview.MoreSplits = nil, 0
	}
	return preview
}

// compareSinks lists the sinks of the present plan, and those that only the earlier checkpoint has. last may be nil.
func compareSinks(present *plan.Plan, last, earlier *checkpoint.Snapshot) (sinks []*weirpb.RollbackResponse_Sink) {
	isSink := func(o *plan.Operator) bool { return o != nil && o.Kind == "Write" }
	for _, o := range present.Operators {
		if isSink(o) {
			sinks = append(sinks, &weirpb.RollbackResponse_Sink{
				Operator: o.Id, Present: true, ComesBack: isSink(earlier.Plan.Operator(o.Id)), WritesAtOnce: o.CommitSchema == "", Folder: outputFolder(last, o.Id),
			})
		}
	}
	for _, o := range earlier.Plan.Operators {
		if isSink(o) && !isSink(present.Operator(o.Id)) {
			sinks = append(sinks, &weirpb.RollbackResponse_Sink{Operator: o.Id, ComesBack: true, Folder: outputFolder(earlier, o.Id)})
		}
	}
	return sinks
}

func outputFolder(snap *checkpoint.Snapshot, operator string) string {
	if _, subtasks := snap.Operator(operator); len(subtasks) > 0 {
		return subtasks[0].GetOutputFolder()
	}
	return ""
}

// addSplits adds the splits whose positions have moved between the two checkpoints of a preview.
func (s *Server) addSplits(ctx context.Context, r rollback, preview *weirpb.RollbackResponse) error {
	before, err := snapshot.Open(ctx, r.folder, preview.Checkpoint.Manifest, s.config.Scratch)
	if err != nil {
		return err
	}
	defer before.Close()
	after, err := snapshot.Open(ctx, r.folder, preview.Last.Manifest, s.config.Scratch)
	if err != nil {
		return err
	}
	defer after.Close()
	for _, source := range r.snap.Plan.Operators {
		i := slices.IndexFunc(source.States, func(s *weirpb.State) bool { return s.Kind == weirpb.State_SPLITS })
		if i < 0 {
			continue
		}
		for change, err := range snapshot.Diff(ctx, before, after, plan.StateName(source.Id, source.States[i].Name)) {
			switch {
			case err != nil:
				return err
			case len(preview.Splits) == shownSplits:
				preview.MoreSplits++
			default:
				preview.Splits = append(preview.Splits, &weirpb.RollbackResponse_Split{
					Operator: source.Id, Name: splitName(change.Address), From: string(change.Before), To: string(change.After),
				})
			}
		}
	}
	return nil
}

func splitName(a snapshot.Address) (name string) {
	_ = json.Unmarshal(a.Key, &name) // The key of a split is always a string.
	if a.Index != nil && *a.Index > 0 {
		return fmt.Sprint(name, " #", *a.Index)
	}
	return name
}
