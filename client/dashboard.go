package client

import (
	"context"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Dashboard returns where the leader serves HTTP, with tokens for it.
func (c *Client) Dashboard(ctx context.Context) (*weirpb.Dashboard, error) {
	return call(ctx, c, func(l *leader) (*weirpb.Dashboard, error) { return l.GetDashboard(ctx, &weirpb.GetDashboardRequest{}) })
}

// LogTails returns the end of what a job's workers wrote on each TaskManager.
func (c *Client) LogTails(ctx context.Context, name string) ([]*weirpb.LogsResponse_Log, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.LogsResponse, error) { return l.Logs(ctx, &weirpb.LogsRequest{Name: name}) })
	return response.GetLogs(), err
}
