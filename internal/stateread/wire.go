package stateread

import (
	"bufio"
	"encoding/binary"
	"net"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

// WireProtocol is what the Go client asks for in the Upgrade header of an HTTP/1.1 request.
const WireProtocol = "weir-reads/1"

const (
	// Heartbeat is how often a JobManager sends an empty reply.
	Heartbeat = 2 * time.Second
	// Silence is how long a client waits for any reply before it gives a JobManager up.
	Silence = 3 * Heartbeat
	// sendTimeout is how long either end may take to accept a message.
	sendTimeout = 10 * time.Second
	// maxMessageBytes leaves room for what surrounds the largest answer.
	maxMessageBytes = 4 * MaxAnswerBytes
)

// A Wire is a connection between the Go client and a JobManager, after its upgrade from HTTP. Each message
// on it is a protobuf, after its length as a varint. Any goroutine may send, since a message is one write.
type Wire struct {
	Conn net.Conn
	// Reader reads from Conn, and may have read ahead during the upgrade.
	Reader *bufio.Reader
}

// send closes the connection if it fails, since half of the message may be out.
func (w Wire) send(message proto.Message) error {
	size := proto.Size(message)
	frame := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64+size), uint64(size))
	frame, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(frame, message)
	if err == nil {
		_ = w.Conn.SetWriteDeadline(time.Now().Add(sendTimeout)) // If it fails, so does the write.
		_, err = w.Conn.Write(frame)
	}
	if err != nil {
		_ = w.Conn.Close()
	}
	return err
}

// CallerWire is the client's end of a wire.
type CallerWire struct{ Wire }

// Send implements [CallerStream].
func (w CallerWire) Send(call *weirpb.ReadCall) error { return w.send(call) }

// Recv implements [CallerStream].
func (w CallerWire) Recv() (*weirpb.ReadReply, error) {
	reply := &weirpb.ReadReply{}
	_ = w.Conn.SetReadDeadline(time.Now().Add(Silence)) // If it fails, so does the read.
	return reply, protodelim.UnmarshalOptions{MaxSize: maxMessageBytes}.UnmarshalFrom(w.Reader, reply)
}

// ServerWire is the JobManager's end of a wire.
type ServerWire struct{ Wire }

// Send implements [ServerStream].
func (w ServerWire) Send(reply *weirpb.ReadReply) error { return w.send(reply) }

// Recv implements [ServerStream].
func (w ServerWire) Recv() (*weirpb.ReadCall, error) {
	const envelope = 32 + maxCalls*binary.MaxVarintLen64 // the ids
	call := &weirpb.ReadCall{}
	return call, protodelim.UnmarshalOptions{MaxSize: MaxRequestBytes + envelope}.UnmarshalFrom(w.Reader, call)
}
