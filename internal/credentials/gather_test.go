package credentials

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	grpccredentials "google.golang.org/grpc/credentials"
)

type countingConn struct {
	net.Conn
	writes int
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

func TestEachWriteArrivesWholeInFewSystemCalls(t *testing.T) {
	c := generate(t)
	near, far := net.Pipe()
	defer near.Close()
	defer far.Close()
	server := tls.Server(far, &tls.Config{GetCertificate: c.serverCertificate, NextProtos: []string{"h2"}, SessionTicketsDisabled: true})
	go func() { _ = server.Handshake() }() // A failure shows in the client's handshake.
	socket := &countingConn{Conn: near}
	gathering := gatheringTLS{grpccredentials.NewTLS(&tls.Config{InsecureSkipVerify: true})}
	client, _, err := gathering.ClientHandshake(t.Context(), "weir", socket)
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{1, writeBuffer, 16 << 10, 16<<10 + 1, 32 << 10, 100, writeBuffer - 1} {
		sent, got, read := make([]byte, size), make([]byte, size), make(chan error)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			_, err := io.ReadFull(server, got)
			read <- err
		}()
		socket.writes = 0
		if _, err := client.Write(sent); err != nil {
			t.Fatal(err)
		}
		if err := <-read; err != nil || !bytes.Equal(got, sent) || socket.writes > 2 {
			t.Fatalf("%d bytes took %d writes, and arrived whole: %v (%v)", size, socket.writes, bytes.Equal(got, sent), err)
		}
	}
}
