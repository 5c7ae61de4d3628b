package jobmanager

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// checkNoOpenFiles refuses the deletion of an ended job whose last checkpoint covers output that is still in open files.
func (s *Server) checkNoOpenFiles(ctx context.Context, r *weirpb.JobRecord) error {
	endedEarly := r.State == weirpb.JobState_FAILED || r.State == weirpb.JobState_CANCELED
	if !endedEarly || r.Deleting || len(r.Retained) == 0 || !slices.ContainsFunc(r.Spec.GetPlan().GetOperators(), keepsFilesOpen) {
		return nil
	}
	last := &weirpb.Deploy_Restore{Location: &weirpb.Location{Folder: lifecycle.Folder(r.Name, r.Run)}, Manifest: r.Retained[len(r.Retained)-1].Manifest}
	var count int
	err := briefly(ctx, func(ctx context.Context) error {
		_, snap, err := s.readSnapshot(ctx, last)
		if err == nil {
			count = leftovers.OpenFiles(snap)
		}
		return err
	})
	discard := fmt.Sprintf("give that output up with `weir delete %s --discard-output`", r.Name)
	switch {
	case err != nil:
		return status.Errorf(codes.FailedPrecondition, "job %q may have output in open files, and its last checkpoint cannot be read (%v): try again, or %s", r.Name, err, discard)
	case count > 0:
		return status.Errorf(codes.FailedPrecondition, "job %q has unpublished output in open files (%d): publish it with `weir resume %[1]s` and `weir stop %[1]s`, or %[3]s", r.Name, count, discard)
	}
	return nil
}

func keepsFilesOpen(o *weirpb.Operator) bool {
	return slices.ContainsFunc(o.States, func(state *weirpb.State) bool { return state.Name == leftovers.OpenFilesState })
}
