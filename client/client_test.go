package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

// election is a cluster whose leader hands over in the middle of the first request.
type election struct {
	mu        sync.Mutex
	addresses []string
	leader    int
	requests  []string
}

type candidate struct {
	weirpb.UnimplementedJobManagerServer
	*election
	index int
}

func (c candidate) GetCluster(context.Context, *weirpb.GetClusterRequest) (*weirpb.ClusterStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.index == c.leader {
		return &weirpb.ClusterStatus{Leader: c.addresses[c.leader]}, nil
	}
	refusal, _ := status.New(codes.Unavailable, "standby").WithDetails(&weirpb.NotLeader{Leader: c.addresses[c.leader]})
	return nil, refusal.Err()
}

func (c candidate) Savepoint(_ context.Context, request *weirpb.SavepointRequest) (*weirpb.SavepointResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if request.Name != "job" {
		return nil, status.Error(codes.NotFound, "there is no such job")
	}
	return &weirpb.SavepointResponse{Url: c.addresses[c.index]}, c.accept(request.Id)
}

func (c candidate) Resume(_ context.Context, request *weirpb.ResumeRequest) (*weirpb.JobStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &weirpb.JobStatus{}, c.accept(request.Id)
}

func (c candidate) Delete(context.Context, *weirpb.JobRequest) (*weirpb.DeleteResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return nil, cmp.Or(c.accept(""), status.Error(codes.NotFound, "there is no such job"))
}

func (e *election) accept(id string) error {
	e.requests = append(e.requests, id)
	if len(e.requests) == 1 {
		e.leader++
		return status.Error(codes.Unavailable, "deposed")
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startElection(t *testing.T) (*election, *Client) {
	file := filepath.Join(t.TempDir(), "credentials.pem")
	member := must(credentials.ReadOrCreate(file))
	e := &election{leader: 1}
	for i := range 3 {
		listener, server := must(net.Listen("tcp", "127.0.0.1:0")), member.NewServer(credentials.Rules{}.With(credentials.Cluster, weirpb.JobManager_ServiceDesc))
		e.addresses = append(e.addresses, listener.Addr().String())
		weirpb.RegisterJobManagerServer(server, candidate{election: e, index: i})
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
	}
	c := must(New(e.addresses[:1], file))
	t.Cleanup(func() { _ = c.Close() })
	return e, c
}

func TestResumeKeepsItsID(t *testing.T) {
	e, c := startElection(t)
	if _, err := c.Resume(t.Context(), "job"); err != nil || e.requests[0] == "" || e.requests[0] != e.requests[1] {
		t.Errorf("got %v, after the requests %q", err, e.requests)
	}
}

func TestDeleteSucceedsIfTheLostLeaderDidIt(t *testing.T) {
	_, c := startElection(t)
	if err := c.Delete(t.Context(), "job"); err != nil {
		t.Error(err)
	}
	if err := c.Delete(t.Context(), "job"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a second delete gave %v", err)
	}
}

func TestRequestFollowsTheLeaderAndKeepsItsID(t *testing.T) {
	e, c := startElection(t)
	where, err := c.Savepoint(t.Context(), "job", SavepointOptions{})
	if err != nil || where != e.addresses[2] || len(e.requests) != 2 || e.requests[0] != e.requests[1] {
		t.Errorf("got %q, %v, after the requests %q", where, err, e.requests)
	}
	if _, err := c.Savepoint(t.Context(), "other", SavepointOptions{}); !errors.Is(err, ErrNotFound) || err.Error() != "there is no such job" {
		t.Errorf("a refusal came as %v", err)
	}
}

func TestBuildsForThePlatformWithMostSlots(t *testing.T) {
	got := platforms(&weirpb.ClusterStatus{Taskmanagers: []*weirpb.TaskManagerStatus{
		{Platform: "darwin/arm64", Slots: 3}, {Platform: "linux/amd64", Slots: 2}, {Platform: "linux/amd64", Slots: 2},
	}})
	if !slices.Equal(got, []string{"linux/amd64", "darwin/arm64"}) {
		t.Errorf("got %q", got)
	}
}
