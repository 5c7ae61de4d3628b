package kafkatest

import (
	"net"
	"sync"
)

// Down cuts every connection to a fake cluster, and each new one, until Up. The
// cluster's clock runs on, so its transactions time out. It may be called from a control function.
func (c *Cluster) Down() { c.gate.set(true) }

// Up ends an outage.
func (c *Cluster) Up() { c.gate.set(false) }

// gate stands before a fake cluster's ports. It keeps them bound, so that no other test can take one.
type gate struct {
	mu     sync.Mutex
	shut   bool
	passed []net.Conn
}

func (g *gate) set(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = shut
	if shut {
		for _, conn := range g.passed {
			conn.Close()
		}
		g.passed = nil
	}
}

func (g *gate) admit(conn net.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.shut {
		g.passed = append(g.passed, conn)
	}
	return !g.shut
}

func (g *gate) listen(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	return gatedListener{listener, g}, err
}

type gatedListener struct {
	net.Listener
	gate *gate
}

func (l gatedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.gate.admit(conn) {
			return conn, err
		}
		conn.Close()
	}
}
