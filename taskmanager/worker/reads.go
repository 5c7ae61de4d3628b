package worker

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/stateread"
	"github.com/weirstream/weir/taskmanager/task"
)

// stateServer passes the JobManager's reads of keyed state to the tasks.
type stateServer struct {
	weirpb.UnimplementedWorkerStateServer
	// attempt is set once the worker is deployed.
	attempt atomic.Pointer[Attempt]
}

func (s *stateServer) register(server grpc.ServiceRegistrar) {
	weirpb.RegisterWorkerStateServer(server, s)
}

// ReadKeys implements the WorkerState service.
func (s *stateServer) ReadKeys(stream weirpb.WorkerState_ReadKeysServer) error {
	return stateread.Serve(stream.Context(), stream, func(ctx context.Context, call *weirpb.ReadCall) (*weirpb.ReadReply, error) {
		a := s.attempt.Load()
		if a == nil || call.GetKeys() == nil {
			return nil, task.ErrNotServing
		}
		answer, err := a.Read(ctx, call.GetKeys())
		return &weirpb.ReadReply{Keys: answer.GetKeys()}, err
	})
}

// serving is what a worker answers reads from.
type serving struct {
	run     string
	attempt uint32
	tasks   []*task.Task
}

// Read has the task that a request names answer it. It refuses a request for any other attempt, whose worker
// may once have had this one's address.
func (a *Attempt) Read(ctx context.Context, request *weirpb.ReadKeysRequest) (*weirpb.ReadKeysResponse, error) {
	if s := a.serving.Load(); s != nil && s.run == request.Run && s.attempt == request.Attempt {
		for _, t := range s.tasks {
			if t.Serves(request.Operator, int(request.Subtask)) {
				return t.Read(ctx, request)
			}
		}
	}
	return nil, task.ErrNotServing
}
