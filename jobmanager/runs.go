package jobmanager

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// If etcd was lost or restored from a backup, storage may have runs that etcd does not know. This file
// finds them.

func (s *Server) jobURL(name string) string { return s.urlOf(&weirpb.Location{Folder: name}) }

// storedRuns returns the newest completed checkpoint, or zero, of each run that storage has under a job's name.
func (s *Server) storedRuns(ctx context.Context, job string) (map[string]uint64, error) {
	names, err := checkpoint.Names(ctx, storage.Sub(s.storage, job))
	runs := make(map[string]uint64)
	for _, name := range names {
		if run, file, ok := strings.Cut(name, "/"); ok && run != savepointsFolder {
			runs[run] = max(runs[run], checkpoint.NewestMark([]string{file}))
		}
	}
	return runs, err
}

// earlierRuns returns the other runs that storage has under a new job's name.
func (s *Server) earlierRuns(ctx context.Context, r *weirpb.JobRecord) ([]string, error) {
	var runs map[string]uint64
	err := briefly(ctx, func(ctx context.Context) (err error) {
		runs, err = s.storedRuns(ctx, r.Name)
		return err
	})
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "checkpoint storage %s cannot be listed: %v", s.config.Storage, err)
	}
	delete(runs, r.Run)
	return slices.Sorted(maps.Keys(runs)), nil
}

// hasLaterRun reports whether a run that was submitted after r has completed a checkpoint.
func hasLaterRun(r *weirpb.JobRecord, runs map[string]uint64) bool {
	for run, marked := range runs {
		if marked > 0 && run != r.Run && !slices.Contains(r.EarlierRuns, run) {
			return true
		}
	}
	return false
}

// startsBehindStorage reports whether a new job's name has a checkpoint that is newer than what the job starts from.
func (s *Server) startsBehindStorage(ctx context.Context, r *weirpb.JobRecord) (bool, error) {
	runs, err := s.storedRuns(ctx, r.Name)
	maps.DeleteFunc(runs, func(_ string, marked uint64) bool { return marked == 0 })
	if err != nil || len(runs) == 0 || r.Origin == nil {
		return len(runs) > 0, err
	}
	newest, err := s.locate(ctx, &weirpb.Location{Folder: r.Name})
	if err != nil {
		return false, err
	}
	_, stored, err := s.readSnapshot(ctx, newest)
	if err != nil {
		return false, err
	}
	_, origin, err := s.readSnapshot(ctx, r.Origin)
	return err == nil && stored.Manifest.Taken.AsTime().After(origin.Manifest.Taken.AsTime()), err
}
