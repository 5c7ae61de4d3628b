package jobmanager

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

const (
	minSavepointEvery = time.Second
	// A listing reads savepointReaders savepoints at once, and waits describeTimeout for each.
	savepointReaders = 8
	describeTimeout  = 10 * time.Second
)

// retentionOf checks the retention that a request asks for. What it leaves out is taken from base.
func retentionOf(asked, base *weirpb.Retention) (*weirpb.Retention, error) {
	if asked == nil {
		return base, nil
	}
	r := &weirpb.Retention{
		Checkpoints: cmp.Or(asked.Checkpoints, base.GetCheckpoints()), Savepoints: cmp.Or(asked.Savepoints, base.GetSavepoints()),
		SavepointEvery: cmp.Or(asked.SavepointEvery, base.GetSavepointEvery()),
	}
	switch every := r.SavepointEvery.AsDuration(); {
	case r.Checkpoints > lifecycle.MaxKept || r.Savepoints > lifecycle.MaxKept:
		return nil, invalid("--retain and --keep must each be from 1 to %d", lifecycle.MaxKept)
	case every != 0 && every < minSavepointEvery:
		return nil, invalid("--savepoint-every must be at least %v, or 0 for none, not %v", minSavepointEvery, every)
	case every == 0 && asked.Savepoints != 0:
		return nil, invalid("--keep counts scheduled savepoints, so it needs --savepoint-every: for checkpoints, pass --retain")
	}
	return r, nil
}

// exportScheduled writes one scheduled savepoint at a time, since those of many jobs may fall due together.
func (s *Server) exportScheduled(ctx context.Context, from storage.Storage, work lifecycle.Export) error {
	s.scheduledExport.Lock()
	defer s.scheduledExport.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return briefly(ctx, func(ctx context.Context) error {
		_, err := s.export(ctx, from, work)
		return err
	})
}

// discardScheduled deletes scheduled savepoints, given their folders in the cluster's storage.
func (s *Server) discardScheduled(ctx context.Context, folders ...string) (err error) {
	for _, folder := range folders {
		// An export that was abandoned may still be writing to the folder, so wait for it.
		s.scheduledExport.Lock()
		err = errors.Join(err, collector.Purge(ctx, storage.Sub(s.storage, folder)))
		s.scheduledExport.Unlock()
	}
	return err
}

// ListSavepoints lists the savepoints in a job's folder, and those that its record knows of elsewhere.
func (s *Server) ListSavepoints(ctx context.Context, request *weirpb.JobRequest) (*weirpb.ListSavepointsResponse, error) {
	if err := checkName(request.Name); err != nil {
		return nil, err
	}
	_, record, unknown := s.recordOf(ctx, request.Name)
	if unknown != nil && status.Code(unknown) != codes.NotFound {
		return nil, unknown
	}
	candidates, err := s.storedSavepoints(ctx, request.Name)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%s cannot be listed: %v", s.jobURL(request.Name), err)
	}
	if len(candidates) == 0 && unknown != nil {
		return nil, unknown
	}
	// A savepoint is listed from the write that makes the record keep it, until the write that dooms it.
	schedule := record.GetSchedule()
	candidates = slices.DeleteFunc(candidates, func(c *weirpb.SentSavepoint) bool {
		return c.To.Folder == schedule.GetWriting() || slices.Contains(schedule.GetDoomed(), c.To.Folder)
	})
	candidates = slices.Concat(candidates, record.GetReplaced().GetSentSavepoints(), record.GetSentSavepoints())

	found := make([]*weirpb.SavepointStatus, len(candidates))
	var readers errgroup.Group
	readers.SetLimit(savepointReaders)
	for i, candidate := range candidates {
		readers.Go(func() error {
			found[i] = s.describeSavepoint(ctx, candidate)
			return nil
		})
	}
	_ = readers.Wait() // Each reader keeps its own error.
	found = slices.DeleteFunc(found, func(s *weirpb.SavepointStatus) bool { return s == nil })
	slices.SortStableFunc(found, func(a, b *weirpb.SavepointStatus) int { return a.Taken.AsTime().Compare(b.Taken.AsTime()) })
	return &weirpb.ListSavepointsResponse{Savepoints: found}, nil
}

// storedSavepoints returns the places of the complete savepoints in a job's own folder.
func (s *Server) storedSavepoints(ctx context.Context, job string) (all []*weirpb.SentSavepoint, err error) {
	parent := path.Join(job, savepointsFolder)
	var names []string
	err = briefly(ctx, func(ctx context.Context) (err error) {
		names, err = checkpoint.Names(ctx, storage.Sub(s.storage, parent))
		return err
	})
	for _, name := range names {
		if checkpoint.IsMark(name) && path.Dir(name) != "." {
			all = append(all, &weirpb.SentSavepoint{To: &weirpb.Location{Folder: path.Join(parent, path.Dir(name))}})
		}
	}
	return all, err
}

// describeSavepoint returns nil if the savepoint has been deleted.
func (s *Server) describeSavepoint(ctx context.Context, place *weirpb.SentSavepoint) *weirpb.SavepointStatus {
	found := &weirpb.SavepointStatus{Location: s.urlOf(place.To), Taken: place.Taken, Origin: "user"}
	if place.DownloadTo != "" {
		found.Location, found.Downloaded = path.Join(place.DownloadTo, path.Base(place.To.Folder)), true
		return found
	}
	if lifecycle.IsScheduled(place.To.Folder) {
		found.Origin = "schedule"
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	folder, err := storage.At(place.To, s.storage)
	if err == nil {
		err = snapshot.Describe(ctx, folder, found)
	}
	if errors.Is(err, snapshot.ErrNoSavepoint) {
		return nil
	}
	if err != nil {
		found.Problem = err.Error()
	}
	return found
}
