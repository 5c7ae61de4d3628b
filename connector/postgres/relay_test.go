//go:build connectors

package postgres_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
)

// relay stands between a sink and the server. It can interfere once, with the first message that holds some text.
type relay struct {
	trap      string
	interfere func(message []byte, client, server net.Conn)
	sprung    atomic.Bool
	// sends counts how often a sink spoke after the server had, which is its round trips.
	sends atomic.Int64
}

// through makes the rig's sinks connect through a relay.
func (r *rig) through(relay *relay) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	target, err := url.Parse(r.URL)
	r.must(err)
	address := target.Host
	target.Host = listener.Addr().String()
	r.table.URL = target.String()

	var running sync.WaitGroup
	r.Cleanup(func() {
		r.crash()
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { relay.serve(client, address) })
		}
	})
}

func (r *relay) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var answered atomic.Bool
	var answering sync.WaitGroup
	defer answering.Wait()
	defer server.Close()
	answering.Go(func() {
		defer client.Close()
		_, _ = io.Copy(client, io.TeeReader(server, noting{&answered}))
	})
	for buffer := make([]byte, 1<<20); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if answered.Swap(false) {
			r.sends.Add(1)
		}
		if r.trap != "" && bytes.Contains(buffer[:n], []byte(r.trap)) && !r.sprung.Swap(true) {
			r.interfere(buffer[:n], client, server)
		} else if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// noting is a writer that only notes that it was written to.
type noting struct{ written *atomic.Bool }

func (n noting) Write(p []byte) (int, error) {
	n.written.Store(true)
	return len(p), nil
}
