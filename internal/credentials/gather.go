package credentials

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	grpccredentials "google.golang.org/grpc/credentials"
)

// writeBuffer is the most that a client gathers for one write to its socket.
const writeBuffer = 256 << 10

// gatheringTLS is TLS whose clients make one system call for each write. Package tls makes one
// for every 16 KiB, and each wakes the reader, which costs more than the encryption does.
type gatheringTLS struct {
	grpccredentials.TransportCredentials
}

func (g gatheringTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, grpccredentials.AuthInfo, error) {
	socket := &gatheringSocket{Conn: raw}
	encrypted, info, err := g.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err != nil {
		return nil, nil, err
	}
	return announcingConn{encrypted, socket}, info, nil
}

func (g gatheringTLS) Clone() grpccredentials.TransportCredentials {
	return gatheringTLS{g.TransportCredentials.Clone()}
}

// announcingConn is a TLS connection that tells its socket how much is to come. One goroutine at a time may write to it.
type announcingConn struct {
	net.Conn
	socket *gatheringSocket
}

func (c announcingConn) Write(p []byte) (int, error) {
	c.socket.awaited.Store(int64(len(p)))
	defer c.socket.awaited.Store(0)
	return c.Conn.Write(p)
}

// gatheringSocket holds TLS records back until the awaited number of bytes has come. Encrypted data is
// longer than it was, so nothing is left behind. Package tls makes only one call of Write at a time.
type gatheringSocket struct {
	net.Conn
	awaited atomic.Int64
	// held is nil while nothing is held.
	held *[]byte
}

var heldBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *gatheringSocket) Write(record []byte) (int, error) {
	more := s.awaited.Add(-int64(len(record))) > 0
	if s.held == nil {
		if !more {
			return s.Conn.Write(record)
		}
		s.held = heldBuffers.Get().(*[]byte)
	}
	*s.held = append(*s.held, record...)
	if more {
		return len(record), nil
	}
	_, err := s.Conn.Write(*s.held)
	*s.held = (*s.held)[:0]
	heldBuffers.Put(s.held)
	s.held = nil
	if err != nil {
		return 0, err
	}
	return len(record), nil
}
