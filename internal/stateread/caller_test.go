package stateread

import (
	"bufio"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

// connect returns a caller whose streams are wires to a handler. The channel gets the server's end of each.
func connect(t *testing.T, handle Handler) (*Caller, <-chan net.Conn) {
	var servers sync.WaitGroup
	opened := make(chan net.Conn, 10)
	caller := NewCaller(func(ctx context.Context) (CallerStream, error) {
		near, far := net.Pipe()
		context.AfterFunc(ctx, func() { _ = near.Close() })
		opened <- far
		servers.Go(func() { _ = Serve(context.Background(), ServerWire{Wire{far, bufio.NewReader(far)}}, handle) })
		return CallerWire{Wire{near, bufio.NewReader(near)}}, nil
	})
	t.Cleanup(func() {
		caller.Close()
		servers.Wait()
	})
	return caller, opened
}

// echo answers with the name of the call's state, after as many milliseconds as that says. It refuses any other name.
func echo(ctx context.Context, call *weirpb.ReadCall) (*weirpb.ReadReply, error) {
	name := call.GetState().GetState()
	delay, err := strconv.Atoi(name)
	if err != nil {
		return nil, status.Error(codes.NotFound, name+" \xff")
	}
	select {
	case <-time.After(time.Duration(delay) * time.Millisecond):
		return &weirpb.ReadReply{Keys: []*weirpb.KeyState{{Key: []byte(name)}}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func start(t *testing.T, caller *Caller, state string) Call {
	call, err := caller.Start(t.Context(), &weirpb.ReadCall{Request: &weirpb.ReadCall_State{State: &weirpb.ReadStateRequest{State: state}}})
	if err != nil {
		t.Error(err)
	}
	return call
}

func wantEcho(t *testing.T, caller *Caller, state string) {
	if reply, err := start(t, caller, state).Wait(t.Context()); err != nil || string(reply.Keys[0].Key) != state {
		t.Errorf("the call for %s got %v, %v", state, reply, err)
	}
}

func TestCallsShareAStreamAndEachGetsItsOwnReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, opened := connect(t, echo)
		var calls sync.WaitGroup
		for i := range 100 {
			calls.Go(func() { wantEcho(t, caller, strconv.Itoa(100-i)) })
		}
		if _, err := start(t, caller, "other").Wait(t.Context()); status.Code(err) != codes.NotFound || status.Convert(err).Message() != "other ?" {
			t.Errorf("a refusal came as %v", err)
		}
		calls.Wait()
		if len(opened) != 1 {
			t.Errorf("%d streams were opened", len(opened))
		}
	})
}

func TestABrokenOrSilentStreamFailsItsCallsAndIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, opened := connect(t, echo)
		call := start(t, caller, "1000")
		_ = (<-opened).Close()
		if _, err := call.Wait(t.Context()); err == nil {
			t.Error("a call has outlived its stream")
		}
		_, err := start(t, caller, "60000").Wait(t.Context())
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
			t.Errorf("a call to a silent server got %v", err)
		}
		wantEcho(t, caller, "1")
	})
}

func TestAStreamLimitsItsCallsAndAbandonedOnesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, _ := connect(t, echo)
		var last Call
		for range maxCalls {
			last = start(t, caller, "60000")
		}
		if _, err := start(t, caller, "1").Wait(t.Context()); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("a call past the limit got %v", err)
		}
		last.Abandon()
		start(t, caller, "other") // It brings the news.
		synctest.Wait()
		wantEcho(t, caller, "1")
	})
}
