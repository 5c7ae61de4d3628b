package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

const (
	attemptHeader = "weir-attempt"
	senderHeader  = "weir-sender"

	connectTimeout = 5 * time.Second

	// Credit is the flow control, so gRPC's own windows are set wide.
	streamWindow = 16 << 20
	socketBuffer = 256 << 10
)

// WorkerRules says who may make each call on a worker's port. Only JobManagers read state there.
var WorkerRules = credentials.Rules{}.With(credentials.Daemon, weirpb.Exchange_ServiceDesc).With(credentials.Cluster, weirpb.WorkerState_ServiceDesc)

// ChannelID names a channel within an attempt.
type ChannelID struct{ Edge, From, To int }

func (id ChannelID) proto() *weirpb.Channel {
	return &weirpb.Channel{Edge: uint32(id.Edge), From: uint32(id.From), To: uint32(id.To)}
}

func channelID(c *weirpb.Channel) ChannelID {
	return ChannelID{int(c.GetEdge()), int(c.GetFrom()), int(c.GetTo())}
}

// A LinkError says that the link to another worker has broken.
type LinkError struct {
	// Peer is the other worker's address.
	Peer string
	// Unreachable says that the link never opened.
	Unreachable bool
	message     string
}

func (e *LinkError) Error() string { return e.message }

// Mesh carries one worker's channels to and from the other workers of one
// attempt. There is one stream for each direction between two workers. It never
// reconnects, since batches may have been lost: a broken stream ends the attempt.
//
// Declare the channels with Import and Export, then call Connect.
type Mesh struct {
	weirpb.UnimplementedExchangeServer

	credentials *credentials.Credentials
	address     string
	server      *grpc.Server
	goroutines  sync.WaitGroup

	imports map[string]*importer // by the peer's address
	exports map[string]*exporter

	// Streams from peers that were deployed first wait until Connect closes this.
	connected chan struct{}
	attempt   string
	broken    func(*LinkError)
}

// Listen serves the other workers, which reach the listener at address. The port also serves any
// other services that are given.
func Listen(listener net.Listener, address string, creds *credentials.Credentials, services ...func(grpc.ServiceRegistrar)) *Mesh {
	m := &Mesh{
		credentials: creds,
		address:     address,
		imports:     map[string]*importer{},
		exports:     map[string]*exporter{},
		connected:   make(chan struct{}),
		server: creds.NewServer(WorkerRules,
			grpc.ForceServerCodecV2(newFrameCodec()),
			grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(streamWindow),
			grpc.ReadBufferSize(socketBuffer), grpc.WaitForHandlers(true)),
	}
	weirpb.RegisterExchangeServer(m.server, m)
	for _, register := range services {
		register(m.server)
	}
	m.goroutines.Go(func() { _ = m.server.Serve(listener) }) // Peers report a listener that fails.
	return m
}

// Address returns where the other workers reach this one.
func (m *Mesh) Address() string { return m.address }

// Import declares a channel from the worker at peer into a gate.
func (m *Mesh) Import(peer string, id ChannelID, to *Gate, channel int) {
	if m.imports[peer] == nil {
		m.imports[peer] = &importer{channels: map[ChannelID]*imported{}}
	}
	m.imports[peer].add(id, to, channel)
}

// Export declares a channel from an outlet to the worker at peer.
func (m *Mesh) Export(peer string, id ChannelID, from *Outlet) {
	if m.exports[peer] == nil {
		m.exports[peer] = &exporter{outlets: map[ChannelID]*Outlet{}}
	}
	m.exports[peer].add(id, from)
}

// Connect opens the streams, which last until ctx ends. If one breaks, now or
// later, it calls broken, from any goroutine.
func (m *Mesh) Connect(ctx context.Context, attempt string, broken func(*LinkError)) {
	m.attempt, m.broken = attempt, broken
	close(m.connected)

	ctx = metadata.AppendToOutgoingContext(ctx, attemptHeader, attempt, senderHeader, m.address)
	var opening sync.WaitGroup
	for peer, e := range m.exports {
		opening.Add(1)
		opened := sync.OnceFunc(opening.Done)
		m.goroutines.Go(func() {
			defer opened()
			err := m.export(ctx, peer, e, opened)
			broken(&LinkError{Peer: peer, Unreachable: e.stream == nil, message: fmt.Sprintf("lost the link to the worker at %s: %v", peer, err)})
		})
	}
	opening.Wait()
}

// export opens a stream to a peer, and reads its credit until the stream breaks.
func (m *Mesh) export(ctx context.Context, peer string, e *exporter, opened func()) error {
	conn, err := m.credentials.DialWorker(peer, grpc.WithWriteBufferSize(socketBuffer), grpc.WithDisableRetry())
	if err != nil {
		return err
	}
	defer conn.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(connectTimeout, cancel)
	stream, err := weirpb.NewExchangeClient(conn).Send(ctx, grpc.ForceCodecV2(newFrameCodec()))
	if !timeout.Stop() {
		return fmt.Errorf("no answer in %v", connectTimeout)
	}
	if err == nil {
		e.stream = stream
		opened()
		err = e.readCredit()
	}
	return errors.New(status.Convert(err).Message())
}

// Send implements the Exchange service.
func (m *Mesh) Send(stream weirpb.Exchange_SendServer) error {
	select {
	case <-m.connected:
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
	header, _ := metadata.FromIncomingContext(stream.Context())
	attempt, sender := header.Get(attemptHeader), header.Get(senderHeader)
	if len(attempt) != 1 || attempt[0] != m.attempt || len(sender) != 1 {
		return status.Error(codes.FailedPrecondition, "that worker belongs to another attempt")
	}
	i := m.imports[sender[0]]
	if i == nil || !i.attach(stream) {
		return status.Error(codes.FailedPrecondition, "that worker expects no such stream")
	}
	err := i.readFrames()
	m.broken(&LinkError{Peer: sender[0], message: fmt.Sprintf("lost the link from the worker at %s: %s", sender[0], status.Convert(err).Message())})
	return err
}

// Close stops serving and waits for the streams. The context given to Connect must have ended.
func (m *Mesh) Close() {
	m.server.Stop()
	m.goroutines.Wait()
}
