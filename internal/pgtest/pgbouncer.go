//go:build connectors

package pgtest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const pgbouncerSettings = `[databases]
%[1]s = host=%[2]s port=%[3]s
[pgbouncer]
listen_addr = %[2]s
listen_port = %[4]s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %[1]s.users
pool_mode = %[5]s
default_pool_size = %[6]d
server_round_robin = 1
`

// ThroughPgBouncer starts a PgBouncer with a pool of that mode and size, and returns the database as its clients see it.
func (d *Database) ThroughPgBouncer(mode string, size int) *Database {
	d.t.Helper()
	var err error
	for range 5 {
		address := randomAddress()
		err = d.startPgBouncer(address, mode, size)
		if err == nil {
			return &Database{URL: urlOf("weir", address, d.name), t: d.t, server: d.server, name: d.name}
		}
	}
	d.t.Fatalf("PgBouncer, from Debian's package pgbouncer, did not start: %v", err)
	return nil
}

func (d *Database) startPgBouncer(address, mode string, size int) error {
	host, serverPort, _ := net.SplitHostPort(d.server.address)
	_, port, _ := net.SplitHostPort(address)
	files := filepath.Join(d.server.dir, d.name)
	err := errors.Join(
		os.WriteFile(files+".ini", fmt.Appendf(nil, pgbouncerSettings, d.name, host, serverPort, port, mode, size), 0o644),
		os.WriteFile(files+".users", []byte(`"weir" "`+Password+`"`+"\n"), 0o644))
	if err != nil {
		return err
	}
	cmd := exec.Command("/usr/sbin/pgbouncer", files+".ini")
	cmd.Dir, cmd.SysProcAttr = d.server.dir, &syscall.SysProcAttr{Credential: d.server.owner, Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// Its own log is asked, since whatever answers on its port may be another test's.
	lines, last := bufio.NewScanner(log), ""
	for !strings.Contains(last, "process up") {
		if !lines.Scan() {
			return fmt.Errorf("%w: %s", cmd.Wait(), last)
		}
		last = lines.Text()
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(io.Discard, log)
	}()
	d.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-drained
		_ = cmd.Wait()
	})
	return nil
}
