package stateread

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

// CallerStream is the caller's end of a stream. One goroutine may send while another receives.
type CallerStream interface {
	Send(*weirpb.ReadCall) error
	Recv() (*weirpb.ReadReply, error)
}

var errClosed = status.Error(codes.Unavailable, "the stream of reads was closed")

// A Caller makes many calls at once over one long stream, which costs far less than an HTTP or gRPC call for each.
// It opens the stream for its first call, and another for the first call after a break. [Serve] is the other end.
// It is safe for concurrent use.
type Caller struct {
	open      func(context.Context) (CallerStream, error)
	ctx       context.Context
	cancel    context.CancelFunc
	receivers sync.WaitGroup

	mu     sync.Mutex
	link   *link // nil while there is no stream
	lastID uint64
}

// A link is one stream, with the calls that wait for a reply on it.
type link struct {
	// idle holds the stream while nobody sends on it.
	idle chan CallerStream
	// broken is closed once err says why the stream has ended.
	broken chan struct{}
	err    error

	// The Caller's lock guards these. The next call tells the other end of the abandoned ones.
	waiting   map[uint64]chan *weirpb.ReadReply
	abandoned []uint64
}

// NewCaller returns a caller whose streams come from open. A stream must end when the context that it was opened with does.
func NewCaller(open func(context.Context) (CallerStream, error)) *Caller {
	c := &Caller{open: open}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close fails the calls under way, and all later ones.
func (c *Caller) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.receivers.Wait()
}

// A Call has been sent. Its owner must call Wait or Abandon.
type Call struct {
	caller *Caller
	link   *link
	id     uint64
	reply  chan *weirpb.ReadReply
}

// Start numbers a call and sends it.
func (c *Caller) Start(ctx context.Context, message *weirpb.ReadCall) (Call, error) {
	l, err := c.currentLink()
	if err != nil {
		return Call{}, err
	}
	var stream CallerStream
	select {
	case stream = <-l.idle:
	case <-l.broken:
		return Call{}, l.err
	case <-ctx.Done():
		return Call{}, status.FromContextError(ctx.Err()).Err()
	}
	defer func() { l.idle <- stream }()

	c.mu.Lock()
	c.lastID++
	call := Call{c, l, c.lastID, make(chan *weirpb.ReadReply, 1)}
	l.waiting[call.id] = call.reply
	message.Id, message.Abandoned, l.abandoned = call.id, l.abandoned, nil
	c.mu.Unlock()
	_ = stream.Send(message) // If it fails, so does Recv, which says why.
	return call, nil
}

// Wait returns the call's reply. The error has a gRPC code, unless it is the stream's own.
func (call Call) Wait(ctx context.Context) (*weirpb.ReadReply, error) {
	select {
	case reply := <-call.reply:
		return reply, status.Error(codes.Code(reply.Code), reply.Message)
	case <-call.link.broken:
		return nil, call.link.err
	case <-ctx.Done():
		call.Abandon()
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// Abandon lets the other end drop the call. It does nothing once the reply has come.
func (call Call) Abandon() {
	call.caller.mu.Lock()
	defer call.caller.mu.Unlock()
	if l := call.link; l.waiting[call.id] != nil {
		delete(l.waiting, call.id)
		l.abandoned = append(l.abandoned, call.id)
	}
}

func (c *Caller) currentLink() (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil, errClosed
	}
	if c.link == nil {
		l := &link{idle: make(chan CallerStream, 1), broken: make(chan struct{}), waiting: map[uint64]chan *weirpb.ReadReply{}}
		c.link = l
		c.receivers.Go(func() { c.run(l) })
	}
	return c.link, nil
}

func (c *Caller) run(l *link) {
	l.err = c.receive(l)
	if c.ctx.Err() != nil || errors.Is(l.err, io.EOF) {
		l.err = errClosed
	}
	c.mu.Lock()
	c.link = nil
	c.mu.Unlock()
	close(l.broken)
}

// receive opens a link's stream, and hands each reply to its call until the stream breaks.
func (c *Caller) receive(l *link) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	stream, err := c.open(ctx)
	if err != nil {
		return err
	}
	l.idle <- stream
	for {
		reply, err := stream.Recv()
		if err != nil {
			return err
		}
		c.mu.Lock()
		waiter := l.waiting[reply.Id]
		delete(l.waiting, reply.Id)
		c.mu.Unlock()
		if waiter != nil {
			waiter <- reply
		}
	}
}
