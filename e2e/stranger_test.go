package e2e

import (
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestStrangersAndExcessesDisturbNoJob(t *testing.T) {
	t.Parallel()
	c, books := cluster.New(t, cluster.Options{}), ledger.New(t)
	jobManager, worker := c.JobManagers[0].Start().Address, cluster.FreeAddress(t)
	_, port, _ := net.SplitHostPort(worker)
	c.NewTaskManager("--ports", port+"-"+port).Start()
	c.NewTaskManager().Start()
	c.AwaitTaskManagers(2)
	job := submitLedger(t, c, books, "-p", "2")

	noise := make([]byte, 4<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, address := range []string{jobManager, worker} {
		for _, junk := range []string{string(noise), "GET / HTTP/1.1\r\n\r\n"} {
			conn, err := net.Dial("tcp", address)
			check(t, err)
			expectHangUp(t, conn, junk)
		}
		withNoCertificate, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
		check(t, err)
		expectHangUp(t, withNoCertificate, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	}

	foreign := cluster.New(t, cluster.Options{JobManagerAddresses: []string{jobManager}}).NewTaskManager().Start()
	cluster.Eventually(t, "another cluster's TaskManager to say why it cannot join", func() bool {
		return strings.Contains(foreign.Log(), "another cluster's credentials")
	})
	c.AwaitTaskManagers(2)

	sparse := filepath.Join(c.Dir, "sparse")
	writeFile(t, sparse, "")
	check(t, os.Truncate(sparse, weirpb.MaxBinarySize+1))
	c.Run("submit", sparse).Refused(t, 1, "limit", "1024 MiB")
	c.Run("rescale", "ledger", "513").Refused(t, 1, "512")
	c.Run("upgrade", "ledger", ledger1(t), "--", "--dir", strings.Repeat("x", 65<<10)).Refused(t, 1, "64 KiB")

	if after := awaitOutput(t, c, books, "ledger"); after.Attempt != job.Attempt {
		t.Errorf("the job was disturbed: %v", after.Failures)
	}
	finish(c, books, "ledger")
}

// expectHangUp checks that a server answers some bytes with nothing but the end of the connection.
func expectHangUp(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(cluster.Patience)))
	_, _ = io.WriteString(conn, text) // The server may have hung up already.
	const alertSize = 7
	if answer, err := io.ReadAll(conn); len(answer) > alertSize || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s answered %.20q with %q, %v", conn.RemoteAddr(), text, answer, err)
	}
}
