package jobmanager

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// Savepoint writes a savepoint, and stops the job there if asked to.
func (s *Server) Savepoint(ctx context.Context, request *weirpb.SavepointRequest) (*weirpb.SavepointResponse, error) {
	if err := cmp.Or(checkDestination(ctx, request), checkPatience(request.Patience)); err != nil {
		return nil, err
	}
	l, record, err := s.recordOf(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	if !lifecycle.Knows(record, request.Id) {
		to, err := s.destination(ctx, request)
		if err != nil {
			return nil, err
		}
		err = l.change(ctx, func(c *lifecycle.Cluster) error {
			return c.Savepoint(request.Name, request.Id, to, request.DownloadTo, barrierOf(request), request.Patience)
		})
		if err != nil {
			return nil, err
		}
	}
	outcome, err := l.awaitOutcome(ctx, request.Name, request.Id)
	if err != nil {
		return nil, err
	}
	response := &weirpb.SavepointResponse{Url: s.urlOf(outcome.Savepoint), Manifest: outcome.Manifest}
	if outcome.Savepoint.Url == "" {
		response.Folder = outcome.Savepoint.Folder
	}
	return response, nil
}

func barrierOf(request *weirpb.SavepointRequest) weirpb.Barrier_Kind {
	switch {
	case request.Drain:
		return weirpb.Barrier_FINAL
	case request.Stop:
		return weirpb.Barrier_STOP
	}
	return weirpb.Barrier_ALIGNED
}

// destination chooses a savepoint's folder, and checks that it can be written before the job is disturbed.
func (s *Server) destination(ctx context.Context, request *weirpb.SavepointRequest) (*weirpb.Location, error) {
	if err := cmp.Or(checkRequest(request.Id, request.To), checkRequest(request.Id, &weirpb.Location{Folder: request.DownloadTo})); err != nil {
		return nil, err
	}
	parent := &weirpb.Location{Folder: path.Join(request.Name, savepointsFolder)}
	if request.To != nil {
		parent = s.localize(request.To)
	}
	base := lifecycle.SavepointName(request.Name, time.Now(), newID()[:6])
	to := &weirpb.Location{Url: parent.Url, Folder: strings.TrimPrefix(parent.Folder+"/"+base, "/")}
	folder, err := storage.At(to, s.storage)
	if err == nil {
		_, err = writeMarker(ctx, folder, request.Id)
	}
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "no savepoint can be written to %s: %v", s.urlOf(parent), err)
	}
	_ = folder.Delete(ctx, markerName) // A stray marker does no harm.
	return to, nil
}

// awaitOutcome waits for an operation that has been recorded, and fails if it does.
func (l *leader) awaitOutcome(ctx context.Context, name, id string) (outcome *weirpb.Outcome, err error) {
	err = l.wait(ctx, func(c *lifecycle.Cluster) (bool, error) {
		r := c.Record(name)
		if !lifecycle.Knows(r, id) {
			return false, status.Errorf(codes.NotFound, "job %q was deleted meanwhile", name)
		}
		outcome = lifecycle.OutcomeOf(r, id)
		if outcome.GetError() != "" {
			return false, status.Error(codes.Aborted, outcome.Error)
		}
		return outcome != nil, nil
	})
	return outcome, err
}

// Cancel ends a job at once.
func (s *Server) Cancel(ctx context.Context, request *weirpb.JobRequest) (*weirpb.JobStatus, error) {
	return s.changeJob(ctx, request.Name, func(c *lifecycle.Cluster) error { return c.Cancel(request.Name) })
}

// Resume starts a job that has ended.
func (s *Server) Resume(ctx context.Context, request *weirpb.ResumeRequest) (*weirpb.JobStatus, error) {
	if err := checkRequest(request.Id, nil); err != nil {
		return nil, err
	}
	return s.changeJob(ctx, request.Name, func(c *lifecycle.Cluster) error { return c.Resume(request.Name, request.Id, request.Skip) })
}

func (s *Server) changeJob(ctx context.Context, name string, request func(*lifecycle.Cluster) error) (*weirpb.JobStatus, error) {
	l, err := s.leading()
	if err == nil {
		err = l.change(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	return s.GetJob(ctx, &weirpb.JobRequest{Name: name})
}

// Delete removes a job that has ended.
func (s *Server) Delete(ctx context.Context, request *weirpb.JobRequest) (*weirpb.DeleteResponse, error) {
	l, record, err := s.recordOf(ctx, request.Name)
	if err == nil && !request.DiscardOutput {
		err = s.checkNoOpenFiles(ctx, record)
	}
	if err == nil {
		err = l.change(ctx, func(c *lifecycle.Cluster) error { return c.Delete(request.Name) })
	}
	if err == nil {
		err = l.awaitRemoval(ctx, request.Name)
	}
	if err != nil {
		return nil, err
	}
	// The leader is already removing these transfers in the background, but the caller expects them to be gone
	// on return.
	_ = l.transfers.discard(ctx, l.transfers.dropped(record, nil)...)
	return &weirpb.DeleteResponse{}, nil
}
