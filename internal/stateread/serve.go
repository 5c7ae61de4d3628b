package stateread

import (
	"context"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

// maxCalls limits the calls that are under way on one stream. It is above the limits of a job and of a subtask,
// so that final reads, which wait long, cannot crowd the others out.
const maxCalls = 4096

var errTooManyCalls = status.Errorf(codes.ResourceExhausted, "%d reads are already under way on the connection: try again later", maxCalls)

// ServerStream is the answering end of a stream. One goroutine may send while another receives.
type ServerStream interface {
	Send(*weirpb.ReadReply) error
	Recv() (*weirpb.ReadCall, error)
}

// A Handler answers one call, and must return soon after its context ends. Its errors have gRPC codes.
type Handler func(context.Context, *weirpb.ReadCall) (*weirpb.ReadReply, error)

// Serve answers each call of a [Caller] on a goroutine of its own. When the stream breaks, it ends those, and returns why.
func Serve(ctx context.Context, stream ServerStream, handle Handler) error {
	s := &server{stream: stream, underWay: map[uint64]context.CancelFunc{}}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		call, err := stream.Recv()
		if err != nil {
			return err
		}
		callCtx, admitted := s.admit(ctx, call)
		if !admitted {
			continue
		}
		handlers.Go(func() {
			reply, err := handle(callCtx, call)
			s.finish(call.Id, reply, err)
		})
	}
}

type server struct {
	// mu is held while a reply is sent. So a caller that does not take its replies gets no further call admitted.
	mu       sync.Mutex
	stream   ServerStream
	underWay map[uint64]context.CancelFunc
}

// admit returns the context of a call, unless it refuses the call.
func (s *server) admit(ctx context.Context, call *weirpb.ReadCall) (_ context.Context, admitted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range call.Abandoned {
		if cancel := s.underWay[id]; cancel != nil {
			cancel()
		}
	}
	if len(s.underWay) >= maxCalls || s.underWay[call.Id] != nil {
		s.send(call.Id, nil, errTooManyCalls)
		return nil, false
	}
	ctx, s.underWay[call.Id] = context.WithCancel(ctx)
	return ctx, true
}

func (s *server) finish(id uint64, reply *weirpb.ReadReply, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(id, reply, err)
	s.underWay[id]()
	delete(s.underWay, id)
}

// send needs the lock.
func (s *server) send(id uint64, reply *weirpb.ReadReply, err error) {
	if err != nil {
		failure := status.Convert(err)
		reply = &weirpb.ReadReply{Code: uint32(failure.Code()), Message: strings.ToValidUTF8(failure.Message(), "?")}
	}
	reply.Id = id
	_ = s.stream.Send(reply) // If it fails, so does Recv.
}
