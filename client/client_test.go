package client

import (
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

// election is a cluster whose leader hands over in the middle of the first savepoint.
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
	if c.requests = append(c.requests, request.Id); len(c.requests) == 1 {
		c.leader++
		return nil, status.Error(codes.Unavailable, "deposed")
	}
	return &weirpb.SavepointResponse{Url: c.addresses[c.index]}, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRequestFollowsTheLeaderAndKeepsItsID(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials.pem")
	member := must(credentials.LoadOrCreate(file))
	e := &election{leader: 1}
	for i := range 3 {
		listener, server := must(net.Listen("tcp", "127.0.0.1:0")), member.NewServer()
		e.addresses = append(e.addresses, listener.Addr().String())
		weirpb.RegisterJobManagerServer(server, candidate{election: e, index: i})
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
	}
	c := must(New(e.addresses[:1], file))
	defer c.Close()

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
