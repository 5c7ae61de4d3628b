package client

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// ReadState reads keyed state from a running job. A service that only reads should use package reads, which is
// typed and needs no more than a token.
func (c *Client) ReadState(ctx context.Context, request *weirpb.ReadStateRequest) (*weirpb.ReadStateResponse, error) {
	return call(ctx, c, func(l *leader) (*weirpb.ReadStateResponse, error) { return l.ReadState(ctx, request) })
}

// ReadToken returns a token for reading the state of one job, or of every job if the name is empty.
func (c *Client) ReadToken(ctx context.Context, job string, expires time.Time) (*weirpb.ReadToken, error) {
	return call(ctx, c, func(l *leader) (*weirpb.ReadToken, error) {
		return l.IssueReadToken(ctx, &weirpb.IssueReadTokenRequest{Job: job, Expires: timestamppb.New(expires)})
	})
}

// StatusOf returns the JobManager's refusal that is behind an error of this package, if one is.
func StatusOf(err error) (s *status.Status, ok bool) {
	r, ok := errors.AsType[refusal](err)
	return r.status, ok
}
