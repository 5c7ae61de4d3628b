package jobmanager

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/stateread"
)

const (
	// A read waits this long for a recovery or a rescale. A final one may also have to wait for a slow checkpoint.
	readPatience      = 30 * time.Second
	finalReadPatience = 5 * time.Minute
	// readPause spaces out the tries at a worker that is gone, until its attempt is known to have ended.
	readPause = 20 * time.Millisecond
)

// ReadState implements the JobManager service. If the job's attempt ends meanwhile, it asks the next one.
func (s *Server) ReadState(ctx context.Context, request *weirpb.ReadStateRequest) (*weirpb.ReadStateResponse, error) {
	if n := len(request.Keys); n < 1 || n > stateread.MaxKeys {
		return nil, status.Errorf(codes.InvalidArgument, "the request has %d keys: give from 1 to %d", n, stateread.MaxKeys)
	}
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	patience := readPatience
	if request.Final {
		patience = finalReadPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	obstacle := "it is not running yet"
	for ctx.Err() == nil {
		r, err := l.routeTo(ctx, request.Job)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return nil, err
		}
		response, err := r.read(ctx, request)
		switch failure := status.Convert(err); failure.Code() {
		case codes.Unimplemented:
			return nil, status.Errorf(codes.FailedPrecondition, "job %q was built with a release that cannot be read live: build it anew, and `weir upgrade` it", request.Job)
		case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded:
			obstacle = failure.Message()
			_ = retry.Sleep(ctx, readPause) // The loop ends with ctx.
		default:
			return response, err
		}
	}
	return nil, status.Errorf(codes.DeadlineExceeded, "job %q did not answer in %v (%s): see `weir why`", request.Job, patience, obstacle)
}

// Leads reports whether this JobManager is the leader.
func (s *Server) Leads() bool { return s.leader.Load() != nil }

// IssueReadToken implements the JobManager service.
func (s *Server) IssueReadToken(ctx context.Context, request *weirpb.IssueReadTokenRequest) (*weirpb.ReadToken, error) {
	_, err := s.leading()
	if err == nil && request.Job != "" {
		_, _, err = s.recordOf(ctx, request.Job)
	}
	if err != nil {
		return nil, err
	}
	if !request.Expires.AsTime().After(time.Now()) {
		return nil, status.Error(codes.InvalidArgument, "the token would have expired already, by the JobManager's clock")
	}
	return &weirpb.ReadToken{Token: s.config.Credentials.ReadToken(credentials.CallerOf(ctx), request.Job, request.Expires.AsTime()), Served: s.config.ServesReads}, nil
}
