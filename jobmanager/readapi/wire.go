package readapi

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/stateread"
)

// serveWire upgrades a request's connection to a wire, and answers its calls.
// It checks the request's token again at each heartbeat, and hangs up if admits no longer takes it.
func serveWire(ctx context.Context, w http.ResponseWriter, r *http.Request, issuer credentials.Caller, admits func() bool, read Read) {
	if r.ProtoMajor != 1 || r.Header.Get("Upgrade") != stateread.WireProtocol {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "send the request by POST", http.StatusMethodNotAllowed)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(transferTimeout)) // If it fails, so does the write.
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+stateread.WireProtocol+"\r\n\r\n"); err != nil {
		return
	}
	wire := stateread.ServerWire{Wire: stateread.Wire{Conn: conn, Reader: buffered.Reader}}

	var heart sync.WaitGroup
	defer heart.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	heart.Go(func() {
		defer conn.Close()
		for retry.Sleep(ctx, stateread.Heartbeat) == nil && admits() {
			_ = wire.Send(&weirpb.ReadReply{}) // If it fails, Serve returns.
		}
	})
	// Serve fails only when the client has left, or has sent what no client does.
	_ = stateread.Serve(ctx, wire, func(ctx context.Context, call *weirpb.ReadCall) (*weirpb.ReadReply, error) {
		request := call.GetState()
		if request == nil {
			return nil, status.Error(codes.InvalidArgument, "the call names no state")
		}
		request.Job = r.PathValue("job") // The token was checked for this job, whatever the call says.
		response, err := read(ctx, issuer, request)
		return &weirpb.ReadReply{Keys: response.GetKeys(), Types: response.GetTypes()}, err
	})
}
